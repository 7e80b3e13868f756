"""The forecast against "the past repeats", and warnings of simulated degradations: `python -m benchmarks.forecasts`."""

import argparse

import numpy as np

from benchmarks.sets import add_lakes_option, lakes_of, run_network, run_set
from ml.series.grid import Grid
from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import read_arrays
from pipelines.lake.records import Alarm
from pipelines.lake.tables import ALARMS, COUNTERS, FORECASTS, WARNINGS
from pipelines.models.versions import model_versions

GRID, DAYS, DECLINE_HOURS = Grid(900), range(20_000, 20_028), 96
KPIS = {"drop_rate": {"formula": "erab_drop / erab_succ", "bad": "high"}}


def errors(work):
    """Mean absolute errors on the unseen days, as the geometric mean over NEs and KPIs of ours over theirs."""
    grid, elements, version = work.grid, Elements.load(work), model_versions(work)[0]
    nes, kpis, first = list(elements.first_bin), version.scope.kpis, version.serves_from * grid.per_day

    def read(table, prefix="", days_back=0):
        bins = range(first - days_back * grid.per_day, elements.due.stop - days_back * grid.per_day)
        return read_arrays(work.table(table).snapshot, grid, nes, bins, [prefix + kpi for kpi in kpis])[0]

    truth, guesses = read(COUNTERS), [read(FORECASTS, "forecast_"), read(COUNTERS, "", 1), read(COUNTERS, "", 7)]
    known = ~np.isnan(truth + sum(guesses))
    ours, *theirs = (np.where(known, np.abs(guess - truth), 0).sum(axis=1) for guess in guesses)
    varies = np.minimum(*theirs) > 0
    ratios = [np.exp(np.log(ours[varies] / peer[varies]).mean()) for peer in theirs]
    inside = ((read(FORECASTS, "low_") <= truth) & (truth <= read(FORECASTS, "high_")))[known].mean()
    return (
        f"{version.horizon} bins ahead, the error is {ratios[0]:.2f} of yesterday's and {ratios[1]:.2f} of last "
        f"week's; {inside:.0%} of values are inside the 90% interval"
    )


def warnings(folder):
    network, rng = simulate(GRID, DAYS, sites=30, seed=7), np.random.default_rng(7)
    length, unseen = DECLINE_HOURS * 3600 // GRID.period_s, GRID.bins(DAYS[21:])
    for ne in rng.choice(network.nes, 30, replace=False):
        first = int(rng.integers(unseen.start, unseen.stop - length))
        network = network.with_fault("slow_degradation", [ne], range(first, first + length), strength=0.3)
    work = run_network(folder, network, kpis=KPIS, train={"until": str(to_date(DAYS[21]))})
    issued = [(row["ne"], row["time"].timestamp()) for row in work.table(WARNINGS).records()]
    issued = [warning for warning in issued if warning[1] >= GRID.start_s(unseen.start)]
    raised = [(alarm.ne, alarm.raised_at) for alarm in Alarm.read(work.table(ALARMS))]
    leads_h = []
    for fault in network.faults:
        start_s, end_s = GRID.start_s(fault.bins.start), GRID.start_s(fault.bins.stop)
        warned, alarmed = ([s for ne, s in of if ne in fault.nes and start_s < s <= end_s] for of in (issued, raised))
        leads_h += [(min(alarmed, default=end_s) - min(warned)) / 3600] if warned else []
    return (
        f"{len(leads_h)} of {len(network.faults)} degradations over {DECLINE_HOURS} hours were warned of, a median of "
        f"{np.median(leads_h):.1f} hours before their alarm; "
        f"precision {len(leads_h) / len(issued):.0%} of {len(issued)}"
    )


if __name__ == "__main__":
    add_lakes_option(parser := argparse.ArgumentParser(description=__doc__))
    lakes = lakes_of(options := parser.parse_args())
    for name in ("lte", "asd"):
        print(f"{name}: {errors(run_set(lakes, name))}")
    print(f"simulated: {warnings(lakes / 'degradations')}")
