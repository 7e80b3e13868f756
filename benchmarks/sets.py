"""Runs the public sets, and simulated networks, with default settings into lakes that the benchmarks share."""

import tempfile
from pathlib import Path

import yaml

from assets.steps import STEPS
from pipelines.config.load import load_config
from pipelines.ingest.census import Census
from pipelines.simulated import write_exports, write_inventory
from pipelines.work import Work

DATA = Path(__file__).parents[2] / "shared" / "data"


def add_lakes_option(parser):
    parser.add_argument("--lakes", type=Path, help="keep the lakes here, and reuse them; default: a temporary folder")


def lakes_of(options):
    options.kept = options.lakes or tempfile.TemporaryDirectory()
    return options.lakes or Path(options.kept.name)


def run_domain(folder, domain):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kpiwatch.yaml").write_text(yaml.safe_dump({"spark": "none", "domains": {"main": domain}}))
    work = Work(load_config(folder / "kpiwatch.yaml"), "main")
    for step in STEPS:
        step.call(work, *[Census.load(work).days] * step.by_day)
    return work


def run_set(lakes, name, labelled=False):
    """`labelled` gives it the set's labels, of which training reads those before `train.until`."""
    domain = yaml.safe_load((DATA / name / "kpiwatch.yaml").read_text())["domains"]["main"]
    domain["source"]["path"] = str(DATA / name / domain["source"]["path"])
    labels = {"labels": str(DATA / name / "labels.csv")} if labelled else {}
    return run_domain(lakes / (name + "-labelled" * labelled), domain | labels)


def run_network(folder, network, **settings):
    if not folder.exists():
        write_exports(network, folder / "exports")
        write_inventory(network, folder / "cells.csv")
    domain = {
        "period": f"{network.grid.period_s}s",
        "start": "2020-01-01",
        "timezone": network.grid.timezone,
        "source": {"path": "exports", "time": "time", "ne": "ne"},
        "context": {"path": "cells.csv", "parents": ["site", "region"]},
    }
    return run_domain(folder, domain | settings)
