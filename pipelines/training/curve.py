"""A model's training curves as a picture, for Dagster's UI."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ml.detectors.account import CurvePoint
from ml.model.summary import Summary
from pipelines.lake import storage
from pipelines.lake.tables import MODEL_VERSIONS
from pipelines.models.versions import ModelVersion
from pipelines.runtime.work import Work


def training_picture(work: Work, version: ModelVersion) -> bytes | None:
    """A PNG. It is kept beside the model, so that no later run loads the plotting library for it."""
    uri = f"{version.folder}/training.png"
    with suppress(FileNotFoundError):
        return storage.read_bytes(uri)
    row = next(row for row in work.table(MODEL_VERSIONS).records() if row["model_version"] == version.number)
    curves = {name: account.curve for name, account in Summary.from_json(row["summary"]).networks.items()}
    if not curves:
        return None

    picture = _plot(curves)
    storage.write_bytes(uri, picture)
    return picture


def _plot(curves: Mapping[str, Sequence[CurvePoint]]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.8 * len(curves), 2.4), layout="constrained")
    for axes, (name, curve) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        steps = [point.step for point in curve]
        axes.plot(steps, [point.train_loss for point in curve], ".-", label="train")
        axes.plot(steps, [point.validation_loss for point in curve], ".-", label="validation")
        axes.set(title=name, xlabel="step")
    figure.axes[0].legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=80)
    return picture.getvalue()
