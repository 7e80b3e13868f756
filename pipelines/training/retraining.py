"""When a domain's model should be trained again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow.compute as pc

from ml.alarms.policy import DRIFTED_DAYS, DRIFTED_RATIO
from ml.series.grid import DAY_S
from pipelines.config.days import day_number
from pipelines.config.errors import NotYetError, some
from pipelines.ingest.edits import outdating_edits
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import within
from pipelines.lake.records import DriftDay
from pipelines.lake.tables import CHALLENGES, DRIFT, MODEL_VERSIONS, NORMALS
from pipelines.models.choices import pinned_version
from pipelines.models.split import split_days
from pipelines.models.versions import ModelVersion, model_versions
from pipelines.runtime.work import Work

_YOUNG_MODEL_DAYS = 7


class Due(NamedTuple):
    until: int
    """The day after the last that it would learn from."""
    reason: str


def retraining_due(work: Work) -> Due | None:
    """An edit is met at once. The other reasons are pooled, and met at most once for each new day of data."""
    versions = model_versions(work)
    if not versions or pinned_version(work):
        return None
    tried = [day_number(row["validated_until"]) for row in work.table(CHALLENGES).records()]
    try:
        until = split_days(work, Elements.load(work)).days.stop
    except NotYetError:
        return None
    if edited := edits_since_training(work):
        return Due(until, f"the settings have changed: {some(edited, 3)}")
    new_days = until - max([*(version.validated_until for version in versions), *tried])
    reason = new_days > 0 and _reason(work, versions[-1], new_days)
    return Due(until, reason) if reason else None


def edits_since_training(work: Work) -> list[str]:
    """The settings for whose old values the newest model was calibrated."""
    return outdating_edits(work, max(row["created_at"] for row in work.table(MODEL_VERSIONS).records()).timestamp())


@contextmanager
def training_turn(work: Work, retrain: bool, if_due: bool) -> Iterator[bool]:
    """Whether there is training to do. A run that has a model must not wait for a retraining to end."""
    if not retrain and model_versions(work):
        yield False
        return
    with work.lock("model"):
        # Another run may have done it while this one waited.
        yield not model_versions(work) or (retrain and (not if_due or retraining_due(work) is not None))


def _reason(work: Work, champion: ModelVersion, new_days: int) -> str | None:
    if unstable := unstable_nes(work):
        return f"Faro's confidence has stayed low on {some(sorted(unstable), 3)}"
    ratios = {row.day: row.ratio for row in DriftDay.read(work.table(DRIFT)) if row.ratio}
    lately = [ratios[day] for day in sorted(ratios) if day >= champion.serves_from][-DRIFTED_DAYS:]
    if len(lately) == DRIFTED_DAYS and min(lately) > DRIFTED_RATIO:
        return f"scores have drifted to {min(lately):.1f} times their level in validation"
    # A model that had little to learn from is replaced once there is twice as much.
    learned_days = max(champion.validated_until - champion.trained_from, _YOUNG_MODEL_DAYS)
    if new_days >= min(work.domain.train.every_s // DAY_S, learned_days):
        return f"there are {new_days} new days to learn from"
    return None


def unstable_nes(work: Work) -> set[str]:
    """On the newest day that has a normal."""
    normals = work.table(NORMALS).snapshot
    day = max(normals.by_day, default=0)
    newest = within(normals, work.grid, work.grid.bins(range(day, day + 1)))
    return set(newest.read(["ne"], where=pc.field("unstable"))["ne"].to_pylist())
