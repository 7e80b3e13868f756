"""Deletes the rows that `keep` lets go. Empty files take their place and carry their stamps, so nothing turns stale."""

from ml.grid import DAY_S
from pipelines.alarms.records import read_standing
from pipelines.config.operations import FINAL_MARGIN_DAYS
from pipelines.features.choice import feature_window
from pipelines.ingest.census import Census
from pipelines.lake.tables import ALARMS, NORMALS, TABLES
from pipelines.work import Work


def kept_from(work: Work) -> dict[str, int]:
    """By table, its first day to keep. Counted from the newest reading, so a stopped feed loses nothing."""
    stop = Census.load(work).days.stop
    return {name: stop - kept_s // DAY_S for name, kept_s in work.domain.keep_s.items()}


def first_open_day(work: Work, firsts: dict[str, int]) -> int:
    """The first day that looks back on nothing that is to be deleted."""
    margin = max(FINAL_MARGIN_DAYS, work.grid.days_holding(feature_window(work)) + 2)
    expiring = (
        firsts[spec.name] + margin
        for spec in TABLES
        if spec.name in firsts and any(day < firsts[spec.name] for day in work.table(spec).snapshot.by_day)
    )
    return max([work.first_open_day, *expiring])


def expire(work: Work, firsts: dict[str, int]) -> int:
    """Returns how many rows went."""
    deleted = 0
    for spec in (spec for spec in TABLES if spec.name in firsts):
        with work.lock("readings"):
            table, first = work.table(spec), firsts[spec.name]
            spared = _first_days_of_held_alarms(work, first) if spec is NORMALS else set()
            old = [f for f in table.snapshot.files if f.rows and f.span.day < first and f.day not in spared]
            if old:
                table.commit([table.snapshot.write_empty(span) for span in {file.span for file in old}], old)
                deleted += sum(file.rows for file in old)
    return deleted


def _first_days_of_held_alarms(work: Work, since_day: int) -> set[int]:
    """Such an alarm is measured against the normal of its first day, however long it lasts."""
    held = (a for a in read_standing(work.table(ALARMS)) if a["held_by"] and a["last_abnormal_at"] > since_day * DAY_S)
    return {int(work.grid.bin_at(alarm["started_at"])) // work.grid.per_day for alarm in held}
