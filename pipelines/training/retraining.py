"""When a domain's model should be trained again."""

from typing import NamedTuple

import pyarrow.compute as pc

from pipelines.days import day_number
from pipelines.dense import within
from pipelines.errors import some
from pipelines.ingest.census import Census
from pipelines.lake.tables import CHALLENGES, NORMALS
from pipelines.training.split import split_days
from pipelines.training.versions import model_versions
from pipelines.work import Work


class Due(NamedTuple):
    until: int
    """The day after the last that it would learn from."""
    reason: str


def retraining_due(work: Work) -> Due | None:
    """All the NEs' needs are pooled, and met at most once for each new day that there is to learn from."""
    versions = model_versions(work)
    if not versions or not (unstable := unstable_nes(work)):
        return None
    tried = [day_number(row["validated_until"]) for row in work.table(CHALLENGES).records()]
    until = split_days(work, Census.load(work)).days.stop
    if until <= max([versions[-1].validated_until, *tried]):
        return None
    return Due(until, f"Faro's confidence has stayed low on {some(sorted(unstable), 3)}")


def unstable_nes(work: Work) -> set[str]:
    """On the newest day that has a normal."""
    normals = work.table(NORMALS).snapshot
    day = max(normals.by_day, default=0)
    newest = within(normals, work.grid, work.grid.bins(range(day, day + 1)))
    return set(newest.read(["ne"], where=pc.field("unstable"))["ne"].to_pylist())
