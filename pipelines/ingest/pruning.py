"""Removes computed days at either end of the history that no reading is left for. Runs only visit those between."""

from contextlib import suppress

from pipelines.ingest.ledger import Ledger, among
from pipelines.lake.arrays import within
from pipelines.lake.delta import ConflictError
from pipelines.lake.tables import FORECASTS, NORMALS, READINGS, TABLES, WARNINGS
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Work

# These also hold the next day, once the newest is complete.
_LOOK_AHEAD = (NORMALS, FORECASTS, WARNINGS)


def drop_days_without_readings(work: Work) -> None:
    grid, readings, deleted = work.grid, work.table(READINGS).snapshot, FinalDays.load(work).without_readings
    # A table that is missing may yet be restored from a backup.
    if not work.table(READINGS).exists:
        return
    in_use = ~among("_read_id", Ledger(work).out_of_use())

    def any_in(bins: range) -> bool:
        return next(within(readings, grid, bins).batches(["time"], where=in_use), None) is not None

    # A day of the grid may reach into the next UTC day.
    days = sorted({day - back for day in readings.by_day for back in (0, 1) if day - back >= work.domain.first_day})
    first, last = (
        next((day for day in ordered if any_in(grid.bins(range(day, day + 1)))), -1) for ordered in (days, days[::-1])
    )
    stop_bin = (last + 1) * grid.per_day
    is_complete = last >= 0 and any_in(range(stop_bin - 1, stop_bin))
    for spec in (spec for spec in TABLES if spec.by_day and spec is not READINGS):
        # Once `keep` has deleted readings, the history begins before the first that is left.
        wanted = range(min([first, *deleted]), max([last, *deleted]) + 1 + (is_complete and spec in _LOOK_AHEAD))
        table = work.table(spec)
        stray = [day for day in table.snapshot.by_day if day not in wanted]
        if stray:
            work.log.info(f"{spec.name}: removing the days that have no readings in use ({len(stray):,})")
            # If another run has just written there, the next run removes them.
            with suppress(ConflictError):
                table.commit([], [file for day in stray for file in table.snapshot.by_day[day]])
