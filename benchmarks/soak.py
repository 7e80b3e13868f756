"""Sixty simulated nights under a simulated clock: `python -m benchmarks.soak`. It exits with 1 on a fault."""

import argparse
import logging
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import date
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.csv

from benchmarks.measure import peak_mb
from ml.metrics import Alarmed, Event, judge_alarms
from ml.series.grid import DAY_S, Grid
from ml.simulation import simulate
from pipelines.alarms.thresholds import set_thresholds
from pipelines.config.days import day_number, to_date
from pipelines.feedback.verdicts import add_verdicts
from pipelines.lake.records import Alarm, Incident, VerdictRow, read_standing
from pipelines.lake.tables import ALARMS, INCIDENTS
from pipelines.operations import housekeeping
from pipelines.simulated import counter_rows, write_inventory
from pipelines.training.retraining import retraining_due
from pipelines.training.train import train_model
from pipelines.training.windows import build_windows
from tests.receivers import webhook
from tests.support import Folder

GRID, FIRST = Grid(900, "Europe/Oslo"), day_number(date(2025, 3, 3))
HISTORY, NIGHTS, SITES, BUDGET = 14, 60, 30, 5
# Days from FIRST. The clocks go forward on day 27.
NEW, RETIRED, RENAMED, UPGRADED = 20, 33, 40, 47
MISSED_NIGHTS, RECEIVER_DOWN = {36}, {52, 53}
LATE_EVERY = 9
FLAT = 1.3


def simulated_network():
    """Its last cell is what the third from last is renamed to. The one before that is retired, and the first is new."""
    days, rng = range(FIRST, FIRST + HISTORY + NIGHTS), np.random.default_rng(0)
    network = simulate(GRID, days, SITES, seed=0)
    for day in days[HISTORY::2]:
        start, kind = day * 96 + int(rng.integers(32, 56)), str(rng.choice(["dead", "sleeping", "silent"]))
        network = network.with_fault(kind, [str(rng.choice(network.nes[1:-3]))], range(start, start + 12))
    values = network.values.copy()
    values[-1] = values[-3]
    values[0, : NEW * 96] = values[-2, RETIRED * 96 :] = np.nan
    values[-3, RENAMED * 96 :] = values[-1, : RENAMED * 96] = np.nan
    return replace(network, values=values)


def deliver_files(folder, network, day, now_s):
    """Four files a day. Now and then the third comes a night late."""
    late = [(day - 1, 2)] * ((day - 1) % LATE_EVERY == 0)
    for on, part in [(day, part) for part in range(4) if part != 2 or day % LATE_EVERY] + late:
        rows = counter_rows(network, range(first := (FIRST + on) * 96 + 24 * part, first + 24))
        if on >= UPGRADED:
            rows = rows.append_column("dl_kb", [rows["dl_volume"].to_numpy() * 1000]).drop_columns("dl_volume")
        pyarrow.csv.write_csv(rows, path := folder.write(f"{on}-{part}.csv", ""))
        os.utime(path, (now_s - 600, now_s - 600))


def operate(folder, network, day, now_s):
    """What people do, a day after the change."""
    if ne := {RETIRED + 1: network.nes[-2], RENAMED + 1: network.nes[-3]}.get(day):
        add_verdicts(folder.work(now_s), [VerdictRow(kind="retire", ne=ne, started_at=(FIRST + day - 1) * DAY_S)])
    if day == UPGRADED + 1:
        change = {"from": str(to_date(FIRST + UPGRADED)), "rename": {"dl_kb": "dl_volume"}, "scale": {"dl_kb": 0.001}}
        folder.configure(source=folder.domain["source"] | {"changes": [change]})


def night(folder, now_s):
    """Its CPU-seconds and peak memory in MB, and why it retrained afterwards."""
    logging.disable(logging.WARNING)
    started = time.process_time()
    # Vacuum reads the real clock, by which no night here is a day after the last.
    with mock.patch.object(housekeeping, "grace_hours", return_value=0):
        folder.run(now_s=now_s)
    cost, work = (time.process_time() - started, peak_mb()), folder.work(now_s)
    if due := retraining_due(work):
        build_windows(work, retrain=True), train_model(work, retrain=True), set_thresholds(work)
    return cost, f"; retraining, because {due.reason}" if due else ""


def play(folder, network, hook):
    """By day, what its night cost; and every alarm id that stood on some morning."""
    costs, seen, processes = {}, set(), multiprocessing.get_context("forkserver")
    # Each night is a new process, as under Dagster, but without the seconds that its imports would take.
    processes.set_forkserver_preload(["benchmarks.soak", "ml.model.model", "ml.features.compute", "great_expectations"])
    for day in range(HISTORY + NIGHTS):
        now_s = (FIRST + day + 1) * DAY_S + 1800
        deliver_files(folder, network, day, now_s)
        if day < HISTORY - 1 or day in MISSED_NIGHTS:
            continue
        operate(folder, network, day, now_s)
        hook.down = day in RECEIVER_DOWN
        with ProcessPoolExecutor(1, processes) as process:
            cost, retrained = process.submit(night, folder, now_s).result()
        for export in (folder.path / "exports").iterdir():
            export.unlink()
        seen |= {alarm.alarm_id for alarm in read_standing(folder.work().table(ALARMS))}
        costs[day] = *cost, sum(path.stat().st_size for path in (folder.path / "lake").rglob("*.*")) / 2**20
        print(
            "day {}: {:.1f} CPU-s, {} MB of memory, {:.0f} MB on disk{}".format(day, *costs[day], retrained), flush=True
        )
    return costs, seen


def growth(costs):
    def medians(days):
        nights = [(*costs[day][:2], costs[day][2] - costs[day - 1][2]) for day in days if {day, day - 1} <= set(costs)]
        return np.median(nights, axis=0)

    # By then the lookback is full, and the first retraining has been.
    early, late = medians(range(30, 45)), medians(range(HISTORY + NIGHTS - 15, HISTORY + NIGHTS))
    for name, before, after in zip(("CPU-seconds", "MB of memory", "MB of new disk"), early, late, strict=True):
        yield after <= FLAT * before, f"{name} a night: {before:.1f} on days 30 to 44, {after:.1f} on the last 15"


def reliability(folder, network, hook, seen):
    work = folder.work()
    alarms = [a for a in read_standing(work.table(ALARMS)) if a.started_at >= (FIRST + HISTORY) * DAY_S]
    faults = [Event(f.nes[0], int(GRID.start_s(f.bins.start)), int(GRID.start_s(f.bins.stop))) for f in network.faults]
    spells = [Alarmed(a.ne, a.started_at, a.raised_at, a.last_abnormal_at) for a in alarms]
    quality = judge_alarms(spells, faults, GRID.period_s, NIGHTS)
    yield quality.detected == len(faults), f"{quality.detected} of {len(faults)} planted faults have an alarm"
    false = quality.false_alarms_per_day
    yield false <= BUDGET, f"{false:.1f} false alarms a day, on a budget of {BUDGET}"
    gone = seen - {alarm.alarm_id for alarm in Alarm.read(work.table(ALARMS))}
    yield not gone, f"{len(gone)} of {len(seen)} alarm ids have vanished"

    raised = Counter(event["id"].partition(".")[0] for event in hook.told("raised"))
    raised.subtract(event["id"].partition(".")[0] for event in hook.told("withdrawn"))
    untold = {alarm.incident_id for alarm in alarms if not raised[alarm.incident_id]}
    incidents = sum(incident.state != "withdrawn" for incident in Incident.read(work.table(INCIDENTS)))
    yield not untold, f"{len(untold)} of {incidents} incidents were not announced"
    twice = sum(n > 1 for n in (*raised.values(), *Counter(event["id"] for event in hook.events).values()))
    yield not twice, f"{twice} of {len(hook.events)} events came twice"
    versions = len(folder.table("model_versions"))
    yield versions > 1, f"{versions} model versions have served"


def main(path):
    network, source = simulated_network(), {"path": "exports", "time": "time", "ne": "ne"}
    context = {"path": "cells.csv", "parents": ["site", "region"]}
    folder = Folder(path, period="15min", timezone=GRID.timezone, source=source, context=context)
    write_inventory(network, folder.path / "cells.csv")
    with webhook() as hook:
        folder.configure({"notify": {"noc": {"url": hook.url, "severity": "warning"}}})
        costs, seen = play(folder, network, hook)
    findings = [*growth(costs), *reliability(folder, network, hook, seen)]
    for held, finding in findings:
        print(f"{'ok   ' if held else 'FAULT'} {finding}")
    return int(not all(held for held, _ in findings))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="an empty folder to work in; default: a temporary one")
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(parser.parse_args().keep or Path(name)))
