"""When a domain's model should be trained again."""

from typing import NamedTuple

import pyarrow.compute as pc

from ml.grid import DAY_S
from pipelines.days import day_number
from pipelines.dense import within
from pipelines.drift import DRIFTED_RATIO
from pipelines.errors import NotYetError, some
from pipelines.ingest.census import Census
from pipelines.lake.tables import CHALLENGES, DRIFT, NORMALS
from pipelines.training.choices import pinned_version
from pipelines.training.split import split_days
from pipelines.training.versions import ModelVersion, model_versions
from pipelines.work import Work

# One odd day is an event, not drift.
_DRIFTED_DAYS = 2
_YOUNG_MODEL_DAYS = 7


class Due(NamedTuple):
    until: int
    """The day after the last that it would learn from."""
    reason: str


def retraining_due(work: Work) -> Due | None:
    """All the reasons are pooled, and met at most once for each new day that there is to learn from."""
    versions = model_versions(work)
    if not versions or pinned_version(work):
        return None
    tried = [day_number(row["validated_until"]) for row in work.table(CHALLENGES).records()]
    try:
        until = split_days(work, Census.load(work)).days.stop
    except NotYetError:
        return None
    new_days = until - max([*(version.validated_until for version in versions), *tried])
    reason = new_days > 0 and _reason(work, versions[-1], new_days)
    return Due(until, reason) if reason else None


def _reason(work: Work, champion: ModelVersion, new_days: int) -> str | None:
    if unstable := unstable_nes(work):
        return f"Faro's confidence has stayed low on {some(sorted(unstable), 3)}"
    measured = (row for row in work.table(DRIFT).records() if row["ratio"])
    ratios = {day_number(row["day"]): row["ratio"] for row in measured}
    lately = [ratios[day] for day in sorted(ratios) if day >= champion.serves_from][-_DRIFTED_DAYS:]
    if len(lately) == _DRIFTED_DAYS and min(lately) > DRIFTED_RATIO:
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
