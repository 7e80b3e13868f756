"""Thirty simulated hourly cells, where the truth is known. Two healthy weeks come first, to learn from."""

from dataclasses import dataclass
from datetime import date

from benchmarks.triage.runs import run_network
from ml.series.grid import Grid
from ml.simulation import Fault, simulate
from pipelines.config.days import day_number
from pipelines.lake.records import Incident

GRID = Grid(3600)
_FIRST = day_number(date(2025, 9, 1))
_DAYS = range(_FIRST, _FIRST + 35)
_WATCHED = _DAYS[14:]
_SITES = 10

# The kind, the cells by number (three a site), the first hour, how many hours, the strength, and the share taken over.
# Sites are business, residential and rural in turn, and five make a region.
_CASES = (
    ("outage", (0, 1, 2), 10, 3, 1.0, 0.0),
    ("sleeping", (9,), 11, 4, 1.0, 0.0),
    ("outage", (3,), 18, 4, 1.0, 0.5),
    ("access_failures", (18,), 10, 3, 0.5, 0.0),
    ("outage", (12, 13, 14), 20, 1, 0.7, 0.0),
    ("drops", (21,), 17, 4, 0.5, 0.0),
    ("outage", tuple(range(15, 30)), 13, 2, 1.0, 0.0),
    ("handover_failures", (1,), 9, 5, 0.8, 0.0),
    ("congestion", (4,), 18, 4, 0.7, 0.0),
    ("outage", (10,), 9, 6, 1.0, 0.3),
    ("interference", (19,), 12, 4, 0.6, 0.0),
    ("transport", (27, 28, 29), 10, 4, 0.9, 0.0),
    ("demand", (13,), 11, 4, 0.8, 0.0),
    ("silent", (6, 7, 8), 15, 3, 1.0, 0.0),
    ("outage", (22,), 19, 2, 0.5, 0.0),
    ("no_volume", (5,), 12, 4, 1.0, 0.0),
    ("outage", (25,), 11, 5, 1.0, 0.0),
)


@dataclass(frozen=True)
class Case:
    fault: Fault
    incidents: list[Incident]
    """Those with an alarm on its sites meanwhile. One fault should be one incident."""

    @property
    def is_outage(self):
        return self.fault.cause.endswith("_down")

    @property
    def is_right(self):
        """Demand hurts nobody, so it is no incident."""
        return [incident.cause for incident in self.incidents] == [self.fault.cause] * (self.fault.cause != "demand")

    @property
    def lost_traffic(self):
        return sum(incident.lost_traffic or 0 for incident in self.incidents)

    @property
    def error(self):
        return self.lost_traffic / self.fault.lost_traffic - 1


@dataclass(frozen=True)
class Lasting:
    in_alarm: dict[str, float]
    """By fault: the share of its bins in the third week."""
    night_alarms: int
    """On cells that are switched off every night from the first day on, and on their siblings, in those hours."""


def judge_causes(folder, seed, with_model):
    """A fault a day."""
    network = _healthy(seed)
    for day, (kind, cells, hour, hours, strength, taken_over) in zip(_WATCHED, _CASES, strict=False):
        start = day * GRID.per_day + hour
        nes = [network.nes[cell] for cell in cells]
        network = network.with_fault(kind, nes, range(start, start + hours), strength, taken_over)
    listed = run_network(folder, network, _WATCHED[0], with_model)
    return [Case(f, listed.incidents_on(_with_siblings(network, f.nes), *_interval(f.bins))) for f in network.faults]


def judge_quiet(folder, seed, with_model):
    """The incidents of three weeks without a fault."""
    listed = run_network(folder, _healthy(seed), _WATCHED[0], with_model)
    start_s, _ = _interval(GRID.bins(_WATCHED))
    return [incident for incident in listed.incidents if incident.cleared_at is None or incident.cleared_at > start_s]


def judge_lasting(folder, seed, with_model):
    network = _healthy(seed)
    names = {
        "no volume": network.nes[0],
        "a tenth of the traffic": network.nes[3],
        "down at 17:00 every day": network.nes[9],
        "set-ups failing every noon": network.nes[12],
    }
    empty, tenth, down, failing = ([ne] for ne in names.values())
    network = (
        network.with_fault("no_volume", empty, GRID.bins(_WATCHED))
        .with_fault("tenth_of_traffic", tenth, GRID.bins(_WATCHED))
        .with_daily_fault("outage", down, _WATCHED, range(17, 18))
        .with_daily_fault("access_failures", failing, _WATCHED, range(12, 13), strength=0.7)
        .with_daily_fault("switched_off", network.nes[20:21], _DAYS, range(1, 5), taken_over=1.0)
        .with_daily_fault("switched_off", network.nes[22:24], _DAYS, range(6), taken_over=0.9)
    )
    listed = run_network(folder, network, _WATCHED[0], with_model)

    third_week, in_alarm = GRID.bins(_WATCHED[14:]), {}
    for name, ne in names.items():
        bins = [b for fault in network.faults if ne in fault.nes for b in fault.bins if b in third_week]
        in_alarm[name] = sum(bool(listed.alarms_on([ne], *_interval(range(b, b + 1)))) for b in bins) / len(bins)
    night_alarms = {
        alarm.alarm_id
        for fault in network.faults
        if fault.cause is None
        for alarm in listed.alarms_on(_with_siblings(network, fault.nes), *_interval(fault.bins))
    }
    return Lasting(in_alarm, len(night_alarms))


def _healthy(seed):
    return simulate(GRID, _DAYS, _SITES, seed, quality=True)


def _with_siblings(network, nes):
    site_of = {ne: place["site"] for ne, place in zip(network.nes, network.inventory, strict=True)}
    return [ne for ne, site in site_of.items() if site in {site_of[struck] for struck in nes}]


def _interval(bins):
    return int(GRID.start_s(bins.start)), int(GRID.start_s(bins.stop))
