"""Deletes the rows that `keep` lets go. Empty files take their place and carry their stamps, so nothing turns stale."""

import numpy as np

from ml.series.grid import DAY_S
from pipelines.config.days import day_number, to_date
from pipelines.config.operations import FINAL_MARGIN_DAYS
from pipelines.counters.build import stale_counter_days
from pipelines.ingest.elements import Elements
from pipelines.lake.records import read_standing
from pipelines.lake.tables import ALARMS, DELETED_DAYS, NORMALS, READINGS, SCORES, TABLES, TableSpec
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Work

# Of a usual day's readings. A day with fewer may be a few mistyped stamps.
_LEAST_SHARE = 0.1


def expire(work: Work) -> int:
    """Returns how many rows went."""
    if not work.domain.keep_s:
        return 0
    with work.lock("readings"):
        elements = Elements.load(work)
        readings = elements.readings_per_day()
        counted, final = _counted_days(readings), FinalDays.load(work)
        unused = stale_counter_days(work)
        unscored = readings.keys() - work.table(SCORES).snapshot.by_day.keys()
        waiting = (unused | unscored) - final.without_readings
        needed = {earlier for day in waiting for earlier in range(day - FINAL_MARGIN_DAYS, day + 1)}
        deleted = 0
        for name, kept_s in work.domain.keep_s.items():
            spec, kept_days = next(spec for spec in TABLES if spec.name == name), kept_s // DAY_S
            if kept_days > len(counted):
                continue
            first, spared = counted[-kept_days], needed
            if spec is READINGS:
                spared = needed | unused
            elif spec is NORMALS:
                spared = needed | _first_days_of_lasting_faults(work, first)
            deleted += _expire_before(work, spec, first, spared)
        return deleted


def _counted_days(readings: dict[int, int]) -> list[int]:
    """The days that count towards `keep`. So a stopped feed deletes nothing, and nor does a wrong stamp."""
    least = _LEAST_SHARE * np.median(list(readings.values())) if readings else 0
    return [day for day, count in sorted(readings.items()) if count >= least and day - 1 in readings]


def _expire_before(work: Work, spec: TableSpec, first_kept: int, spared: set[int]) -> int:
    table = work.table(spec)
    stored = table.snapshot
    days = {day for day in stored.by_day if day < first_kept and day not in spared and stored.rows_on(day)}
    if not days:
        return 0
    if spec is READINGS:
        # Recorded first, or a killed run would leave days to be rebuilt from deleted rows.
        _record_deleted(work, days | stored.expired_days)
    old = [file for day in days for file in stored.by_day[day]]
    table.commit([stored.write_placeholder(span) for span in {file.span for file in old}], old)
    return sum(file.rows for file in old)


def _record_deleted(work: Work, days: set[int]) -> None:
    table = work.table(DELETED_DAYS)
    if new := days - {day_number(row["day"]) for row in table.records()}:
        table.append(DELETED_DAYS.table([{"day": to_date(day)} for day in sorted(new)]))


def _first_days_of_lasting_faults(work: Work, since_day: int) -> set[int]:
    """Such a fault is measured against the normal of its first day, however long it lasts."""
    lasting = (a for a in read_standing(work.table(ALARMS)) if a.held_by and a.last_abnormal_at > since_day * DAY_S)
    return {int(work.grid.bin_at(alarm.started_at)) // work.grid.per_day for alarm in lasting}
