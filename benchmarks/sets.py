"""Runs the public sets, and simulated networks, with default settings into lakes that the benchmarks share."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from pipelines.config.load import load_config
from pipelines.feedback.labels import Label, read_labels
from pipelines.runtime.work import Work
from pipelines.simulated import write_exports, write_inventory
from pipelines.steps import STEPS, run_steps

DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class DataSet:
    name: str
    domain: dict
    events: list[Label]
    kpi_events: list[Label]
    """The same faults, split where the labels say when each KPI was affected."""


def add_lakes_option(parser):
    parser.add_argument("--lakes", type=Path, help="keep the lakes here, and reuse them; default: a temporary folder")


def lakes_of(options):
    options.kept = options.lakes or tempfile.TemporaryDirectory()
    return (options.lakes or Path(options.kept.name)).absolute()


def run_domain(folder, domain):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kpiwatch.yaml").write_text(yaml.safe_dump({"spark": "none", "domains": {"main": domain}}))
    work = Work(load_config(folder / "kpiwatch.yaml"), "main")
    run_steps(work, (step for step in STEPS if step.live))
    return work


def load_set(name, labelled=False):
    """`labelled` gives the pipeline the set's labels, of which training reads those before `train.until`."""
    domain, labels = (
        yaml.safe_load((DATA / name / "kpiwatch.yaml").read_text())["domains"]["main"],
        DATA / name / "labels.csv",
    )
    domain["source"]["path"] = str(DATA / name / domain["source"]["path"])
    events = read_labels(str(labels), "UTC") if labels.exists() else []
    return DataSet(
        name + "-labelled" * labelled, domain | ({"labels": str(labels)} if labelled else {}), events, events
    )


def run_set(lakes, name, labelled=False):
    data = load_set(name, labelled)
    return run_domain(lakes / data.name, data.domain)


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
