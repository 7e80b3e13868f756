"""Trains a model on `windows` and stores it as the next version."""

import json
import os
from dataclasses import asdict
from typing import TYPE_CHECKING

from ml.model.summary import Challenge
from ml.settings import TrainingError
from pipelines.config.days import to_date
from pipelines.config.errors import KpiwatchError, NotYetError, some
from pipelines.counters.meaning import watched
from pipelines.lake.tables import WINDOWS
from pipelines.models.choices import refuse_if_pinned
from pipelines.models.versions import (
    VALIDATION_FILE,
    DamagedModelError,
    ModelVersion,
    first_free_day,
    model_versions,
    next_version_number,
    store_version,
)
from pipelines.runtime.engine import CORES, free_local_workers
from pipelines.runtime.memory import keep_freed_memory
from pipelines.runtime.work import Outcome, Work
from pipelines.training.challenges import record_accepted, record_turned_down
from pipelines.training.curve import training_picture
from pipelines.training.retraining import edits_since_training, training_turn
from pipelines.training.windows import read_windows

if TYPE_CHECKING:
    from ml.model.model import Model

# The networks are small, so threads meet thousands of times a second. If one must share its core with a live run,
# they all wait for it, and training takes ten times as long as on one thread.
_THREADS = min(max(CORES // 2, 1), 4)


def train_model(work: Work, retrain: bool = False, if_due: bool = False) -> Outcome:
    """Does nothing once there is a model, unless it is to be retrained."""
    with training_turn(work, retrain, if_due) as needed:
        stored = needed and _train(work, model_versions(work))
    record_accepted(work)
    version = model_versions(work)[-1]
    _warn_if_outdated(work, version)
    facts = {"model_version": version.number, "serves_from": str(to_date(version.serves_from))}
    return Outcome(int(stored), facts=facts | {"training_curve": training_picture(work, version)})


def _train(work: Work, versions: list[ModelVersion]) -> bool:
    """Whether the new model was stored."""
    refuse_if_pinned(work)
    windows = work.table(WINDOWS).snapshot
    about = windows.built_from()
    if not about:
        raise NotYetError("There is no training sample. Materialise `windows` first.")

    import safetensors.numpy
    import torch

    from ml.training.fit import fit_model
    from ml.training.validation import challenge, validation_peaks

    free_local_workers()
    keep_freed_memory()
    champion = _champion(work, versions[-1]) if versions else None
    torch.set_num_threads(min(CORES, int(os.environ.get("OMP_NUM_THREADS") or _THREADS)))
    train, validation = (read_windows(windows, work.grid, split) for split in ("train", "validation"))
    try:
        model = fit_model(train, validation, work.domain.detectors, work.domain.model, work.log.info)
    except TrainingError as error:
        raise KpiwatchError(f"No model was stored for {work.name}. {error}") from None

    until, summary = about["validation"][-1] + 1, model.summary
    if champion:
        if edited := edits_since_training(work):
            contest = Challenge.waived(f"the settings have changed: {some(edited, 3)}")
        else:
            contest = challenge(champion, model, validation)
        work.log.info(f"model: {contest.verdict}")
        contest = contest.model_copy(update={"champion": versions[-1].number})
        if not contest.accepted:
            record_turned_down(work, contest, until)
            return False
        summary = summary.model_copy(update={"challenge": contest})
    serves_from = max(until, first_free_day(work, versions)) if versions else until
    row = {
        "serves_from": to_date(serves_from),
        "trained_from": to_date(about["train"][0]),
        "validated_from": to_date(about["validation"][0]),
        "validated_until": to_date(until),
        "kpis": train.kpis,
        "features": [json.dumps(asdict(feature)) for feature in train.features],
        "detectors": list(model.detectors),
        "horizon_bins": None if model.forecaster is None else model.forecaster.horizon,
        "lead_bins": model.lead_bins,
        "period_s": work.grid.period_s,
        "summary": summary.to_json(),
    }
    files = model.to_files() | {VALIDATION_FILE: safetensors.numpy.save(validation_peaks(model, validation))}
    store_version(work, next_version_number(work), files, row)
    return True


def _warn_if_outdated(work: Work, version: ModelVersion) -> None:
    changed = []
    if work.domain.watch and set(watched(work)) != set(version.scope.columns):
        changed.append("watch")
    if set(work.domain.detectors) != set(version.detectors):
        changed.append("detectors")
    for setting in changed:
        work.log.warning(f"`{setting}` has changed since the model was trained. Launch the job {work.name}_retrain.")


def _champion(work: Work, version: ModelVersion) -> "Model | None":
    """A damaged model must not stand in the way of its successor."""
    try:
        return version.load()
    except DamagedModelError as error:
        work.log.warning(f"model: the new one will serve unchallenged, because {error}")
        return None
