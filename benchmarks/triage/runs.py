"""Runs the pipeline as a user would have it run, and reads what it lists."""

import io
import math
import shutil
from contextlib import redirect_stdout
from dataclasses import dataclass

import yaml

from kpiwatch.cli import main
from pipelines.config.days import to_date
from pipelines.config.load import load_config
from pipelines.lake.records import Alarm, Incident, read_standing
from pipelines.lake.tables import ALARMS, INCIDENTS
from pipelines.runtime.work import Work
from pipelines.simulated import KPIS, write_exports, write_inventory
from pipelines.steps import STEPS, run_steps, steps_through


@dataclass(frozen=True)
class Listed:
    alarms: list[Alarm]
    incidents: list[Incident]
    """By rank."""

    def alarms_on(self, nes, start_s, end_s):
        """Those that stand at some time in the interval, the one that started nearest its start first."""
        alarms = [a for a in self.alarms if a.ne in nes and a.started_at < end_s and start_s < end_of(a)]
        return sorted(alarms, key=lambda alarm: (abs(alarm.started_at - start_s), alarm.ne))

    def incidents_on(self, nes, start_s, end_s):
        """In the order of those alarms."""
        by_id = {incident.incident_id: incident for incident in self.incidents}
        ids = dict.fromkeys(alarm.incident_id for alarm in self.alarms_on(nes, start_s, end_s))
        return [by_id[incident_id] for incident_id in ids if incident_id in by_id]


def end_of(alarm):
    return alarm.cleared_at or math.inf


def run_export(folder, rows, with_model):
    """`init` with no flag on those rows, then the run."""
    _empty(folder)
    rows.to_csv(folder / "export.csv", index=False)
    config = folder / "kpiwatch.yaml"
    with redirect_stdout(io.StringIO()):
        status = main(["init", str(folder / "export.csv"), "--config", str(config)])
    if status:
        raise RuntimeError(f"`kpiwatch init` refused {folder / 'export.csv'}")
    config.write_text("spark: none\n" + config.read_text())
    return _run(config, with_model)


def run_network(folder, network, train_until, with_model):
    _empty(folder)
    write_exports(network, folder / "exports")
    write_inventory(network, folder / "cells.csv")
    domain = {
        "period": f"{network.grid.period_s}s",
        "start": to_date(network.days[0]),
        "timezone": network.grid.timezone,
        "source": {"path": "exports/*.csv", "time": "time", "ne": "ne"},
        "context": {"path": "cells.csv", "ne": "ne", "parents": ["site", "region"]},
        "kpis": KPIS,
        "traffic": "dl_volume",
        "train": {"until": to_date(train_until)},
    }
    config = folder / "kpiwatch.yaml"
    config.write_text(yaml.safe_dump({"spark": "none", "domains": {"main": domain}}, sort_keys=False))
    return _run(config, with_model)


def _empty(folder):
    """An earlier run's lake would keep the answers of earlier code."""
    if (folder / "kpiwatch.yaml").exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)


def _run(config, with_model):
    work = Work(load_config(config), "main")
    run_steps(work, [step for step in STEPS if step.live] if with_model else steps_through("early_alarms"))
    incidents = [incident for incident in Incident.read(work.table(INCIDENTS)) if incident.state != "withdrawn"]
    return Listed(read_standing(work.table(ALARMS)), sorted(incidents, key=lambda incident: incident.rank))
