import shlex
import textwrap
from argparse import Namespace
from datetime import date
from pathlib import Path

import yaml

from kpiwatch.launch import bring_up_to_date
from ml.series.grid import Grid
from ml.simulation import Network, simulate
from pipelines.config.days import day_number, to_date
from pipelines.config.errors import ConfigError
from pipelines.config.load import load_config
from pipelines.config.text import aligned, local
from pipelines.lake.records import read_standing
from pipelines.lake.tables import ALARMS
from pipelines.runtime.work import Work
from pipelines.simulated import KPIS, write_exports, write_inventory, write_labels

_GRID = Grid(900, "Europe/Oslo")
_DAYS = range(day_number(date(2025, 9, 1)), day_number(date(2025, 9, 29)))
_UNSEEN = _DAYS[-7:]
_SITES = 12
_MARK = "# A simulated radio network, written by `kpiwatch demo`.\n"
_KPIS = textwrap.indent(yaml.safe_dump(KPIS, default_flow_style=None, sort_keys=False, width=120), " " * 6)
_CONFIG = f"""{_MARK}domains:
  ran:
    period: 15min
    start: {to_date(_DAYS[0])}
    timezone: {_GRID.timezone}
    source: {{path: "exports/*.csv", time: time, ne: ne}}
    context: {{path: cells.csv, ne: ne, parents: [site, region]}}
    kpis:
{_KPIS.rstrip()}
    traffic: dl_volume
    train: {{until: {to_date(_UNSEEN[0])}}}
"""


def main(options: Namespace) -> int:
    folder = Path(options.folder)
    network = _network()
    _write(network, folder)
    print(
        f"Simulated {len(network.nes)} cells for {len(_DAYS)} days, with {len(network.faults)} faults in the last week."
    )
    work = Work(load_config(folder / "kpiwatch.yaml", options.lake), "ran")
    if status := bring_up_to_date(work):
        return status
    print(f"\n{_findings(network, work)}\n")
    lake = f" --lake {shlex.quote(work.config.lake)}" if options.lake else ""
    print(f"Next, in {folder}:")
    hints = {
        "report": "the morning's page",
        "alarms": "the ranked list",
        "evaluate faults.csv": "the figures",
        "ui": "assets, runs and backfills",
    }
    print(aligned([[f"  kpiwatch {command}{lake}", f"# {what}"] for command, what in hints.items()]))
    return 0


def _network() -> Network:
    network = simulate(_GRID, _DAYS, _SITES, seed=1, quality=True)

    def hours(day: int, first: float, stop: float) -> range:
        """UTC, on that day of the last week."""
        midnight = _UNSEEN[day] * _GRID.per_day
        return range(midnight + int(first * 4), midnight + int(stop * 4))

    # The last two strike on the last day, one of them to the end, so that the morning report has news.
    return (
        network.with_fault("silent", ["S0003-1"], hours(0, 22, 26))
        .with_fault("outage", ["S0007-2"], hours(1, 8, 11), taken_over=0.4)
        .with_fault("congestion", ["S0011-3"], hours(2, 16, 19))
        .with_fault("dead", ["S0006-1", "S0006-2", "S0006-3"], hours(3, 9.75, 13.5))
        .with_fault("interference", ["S0004-1"], hours(4, 8, 12))
        .with_fault("transport", ["S0002-1", "S0002-2", "S0002-3"], hours(5, 11, 14))
        .with_fault("access_failures", ["S0008-2"], hours(6, 15.5, 18.5), strength=0.5)
        .with_fault("sleeping", ["S0005-1"], hours(6, 20.5, 24))
    )


def _write(network: Network, folder: Path) -> None:
    config = folder / "kpiwatch.yaml"
    try:
        ours = config.is_file() and config.read_bytes().startswith(_MARK.encode())
        if folder.exists() and any(folder.iterdir()) and not ours:
            raise ConfigError(f"{folder} holds other files, which the demo could overwrite. Name an empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        if not ours:
            config.write_text(_CONFIG)
        write_exports(network, folder / "exports")
        write_inventory(network, folder / "cells.csv")
        write_labels(network, folder / "faults.csv")
    except OSError as error:
        raise ConfigError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None


def _findings(network: Network, work: Work) -> str:
    alarms = read_standing(work.table(ALARMS))
    rows, true_incidents = [["PLANTED FAULT", "NES", "STARTED", "FOUND", "CAUSE", "THE ALARM SAYS"]], set()
    for fault in network.faults:
        start_s, end_s = (int(_GRID.start_s(edge)) for edge in (fault.bins.start, fault.bins.stop))
        hits = [a for a in alarms if a.ne in fault.nes and a.overlaps(start_s, end_s)]
        # A sibling that took over its traffic belongs to the same incident.
        true_incidents |= {alarm.incident_id for alarm in hits}
        first = min(hits, key=lambda alarm: alarm.raised_at, default=None)
        found = ["no", "", ""]
        if first:
            found = [f"after {max(first.raised_at - start_s, 0) // 60} min", first.cause or "", first.summary]
        rows.append([fault.kind.replace("_", " "), " ".join(fault.nes), local(start_s, _GRID.timezone), *found])
    unseen_s = int(_GRID.start_s(_GRID.bins(_UNSEEN).start))
    false_alarms = sum(alarm.started_at >= unseen_s and alarm.incident_id not in true_incidents for alarm in alarms)
    tally = f"{sum(row[3] != 'no' for row in rows[1:])} of {len(network.faults)}"
    return f"{aligned(rows)}\n\nFound {tally} faults, with {false_alarms} false alarms that week."
