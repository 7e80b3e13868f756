"""A model's training curves as a picture, for Dagster's UI."""

import json
from contextlib import suppress

from pipelines import storage
from pipelines.lake.tables import MODEL_VERSIONS
from pipelines.training.versions import ModelVersion
from pipelines.work import Work


def training_picture(work: Work, version: ModelVersion) -> bytes | None:
    """A PNG. It is kept beside the model, so that no later run loads the plotting library for it."""
    uri = f"{version.folder}/training.png"
    with suppress(FileNotFoundError):
        return storage.read_bytes(uri)
    networks = next(
        json.loads(r["summary"]) for r in work.table(MODEL_VERSIONS).records() if r["model_version"] == version.number
    )["networks"]
    if not (curves := {name: run["curve"] for name, run in networks.items() if run.get("curve")}):
        return None

    from pipelines.report.plots import training_plot

    storage.write_bytes(uri, picture := training_plot(curves))
    return picture
