"""A user's folder, for tests: configuration, exports and a lake, read back with a plain Delta reader."""

import os
import shutil
import time
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
import yaml
from deltalake import DeltaTable

from kpiwatch.cli import main
from ml.series.grid import Grid
from ml.simulation import simulate
from pipelines.config.days import day_number, to_date
from pipelines.config.load import load_config
from pipelines.runtime.work import Work
from pipelines.simulated import write_exports, write_inventory
from pipelines.steps import Request, run_steps, steps_through

REPOSITORY = Path(__file__).parents[1]
DATA = REPOSITORY.parent / "shared" / "data"
GRID = Grid(3600, "Europe/Oslo")
FIRST = day_number(date(2025, 3, 17))
# The clocks go forward on the fourteenth day.
DAYS = range(FIRST, FIRST + 16)
UNSEEN = DAYS[11:]


def needs_data(name):
    return pytest.mark.skipif(not (DATA / name).exists(), reason=f"the data set {name} is not in ../shared/data")


def hours(day, first, stop):
    """Bins of the hourly grid."""
    return range(day * 24 + first, day * 24 + stop)


def at(day, hour):
    return pd.Timestamp(to_date(day), tz="UTC") + pd.Timedelta(hours=hour)


def healthy(sites=4, seed=0):
    return simulate(GRID, DAYS, sites, seed)


class Folder:
    def __init__(self, path, **domain):
        self.path = Path(path)
        self.path.mkdir(exist_ok=True)
        self.top = {"spark": "none"}
        self.domain = {"period": "1h", "start": "2025-03-01", "source": {"path": "exports", "time": "time", "ne": "ne"}}
        self.configure(**domain)

    @classmethod
    def of_network(cls, path, network, days=None, **domain):
        """Trains briefly: these tests are about what is stored, not about how well it detects."""
        settings = {
            "timezone": network.grid.timezone,
            "context": {"path": "cells.csv", "parents": ["site", "region"]},
            "train": {"until": str(to_date(UNSEEN[0]))},
            "model": {"steps": 40},
        }
        folder = cls(path, **(settings | domain))
        write_exports(network, folder.path / "exports", days)
        write_inventory(network, folder.path / "cells.csv")
        return folder

    def configure(self, top=None, **domain):
        self.top |= top or {}
        self.domain |= domain
        (self.path / "kpiwatch.yaml").write_text(
            yaml.safe_dump(self.top | {"domains": {"main": self.domain}}, sort_keys=False)
        )
        return self

    def copy(self, path):
        shutil.copytree(self.path, path)
        return Folder(path, **self.domain).configure(self.top)

    def lend_model(self, other):
        for name in ("models", "model_versions", "feature_library"):
            shutil.copytree(self.path / "lake/main" / name, other.path / "lake/main" / name)
        return other

    def write(self, name, content, modified=None):
        path = self.path / "exports" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if modified:
            os.utime(path, (modified, modified))
        return path

    def work(self, now_s=None):
        return Work(load_config(self.path / "kpiwatch.yaml"), "main", now_s=now_s or time.time())

    def run(self, days=None, through=None, now_s=None):
        """The steps in Dagster's order, without its bookkeeping. Returns the outcomes by asset."""
        # Drawing takes seconds, so only the tests that ask for the report get one.
        steps = (step for step in steps_through(through) if step.name != "report" or through == "report")
        return run_steps(self.work(now_s), steps, Request(days) if days else None)

    def cli(self, *arguments):
        return main([*map(str, arguments), "--config", str(self.path / "kpiwatch.yaml")])

    def delta(self, name):
        return DeltaTable(self.path / "lake/main" / name)

    def table(self, name):
        rows = self.delta(name).to_pandas(engine="datafusion")
        keys = [key for key in ("ne", "time", "alarm_id", "incident_id", "day") if key in rows]
        return rows.sort_values(keys, ignore_index=True) if keys else rows

    def standing(self, name="alarms"):
        rows = self.table(name)
        return rows[rows.state != "withdrawn"].reset_index(drop=True)


def assert_same_results(folder, other, tables=("counters", "features", "scores", "forecasts", "alarms", "incidents")):
    for name in tables:
        rows, others = folder.table(name), other.table(name)
        assert len(rows), name
        # Near-ties may order the lesser KPIs differently, and a summary rounds a float.
        loose = ["kpis", "observed", "expected", "errors"] if name == "scores" else ["summary", "stamp"]
        pd.testing.assert_frame_equal(
            rows.drop(columns=loose, errors="ignore"),
            others.drop(columns=loose, errors="ignore"),
            check_like=True,
            rtol=1e-3,
            atol=1e-5,
            obj=name,
        )
