"""The `housekeeping` step: applies `keep`, and deletes the files that no reader or writer can still need."""

from ml.series.grid import DAY_S
from pipelines.config.days import to_date, to_datetime
from pipelines.lake.tables import HOUSEKEEPING, TABLES
from pipelines.operations.retention import expire
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Outcome, Work

_EVERY_S = DAY_S // 2
_PASSES_KEPT = 400


def keep_house(work: Work) -> Outcome:
    with work.lock("housekeeping"):
        rows, table = expire(work), work.table(HOUSEKEEPING)
        passes = sorted(table.records(), key=lambda row: row["started_at"])[-_PASSES_KEPT:]
        if passes and not rows and work.now_s < passes[-1]["started_at"].timestamp() + _EVERY_S:
            return Outcome()
        tables = [table for table in map(work.table, TABLES) if table.exists]
        done = {"rows_deleted": rows, "files_deleted": sum(table.vacuum(grace_hours(work)) for table in tables)}
        done["stored_bytes"] = sum(file.size for table in tables for file in table.snapshot.files)
        deleted = FinalDays.load(work).without_readings
        when = {"started_at": to_datetime(work.now_s), "final_before": to_date(max(deleted) + 1) if deleted else None}
        work.table(HOUSEKEEPING).replace(HOUSEKEEPING.table([*passes, when | done]))
        return Outcome(facts=done)


def grace_hours(work: Work) -> int:
    """Longer than any step holds a list of files, or leaves its own uncommitted."""
    return max(DAY_S, 2 * work.config.step_timeout_s) // 3600
