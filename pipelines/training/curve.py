"""A model's training curves as a picture, for Dagster's UI."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pipelines.lake import storage
from pipelines.lake.tables import MODEL_VERSIONS
from pipelines.models.versions import ModelVersion
from pipelines.runtime.work import Work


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

    storage.write_bytes(uri, picture := _plot(curves))
    return picture


def _plot(curves: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.8 * len(curves), 2.4), layout="constrained")
    for axes, (name, curve) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        for loss in ("train", "validation"):
            axes.plot([point["step"] for point in curve], [point[f"{loss}_loss"] for point in curve], ".-", label=loss)
        axes.set(title=name, xlabel="step")
    figure.axes[0].legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=80)
    return picture.getvalue()
