"""Which days can no longer be computed, because `keep` has deleted what they rest on. Their results stand.

Only readings are beyond recall. Any other day that `keep` has emptied is computed again when a step needs it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from ml.series.grid import DAY_S
from pipelines.config.days import day_number
from pipelines.config.operations import FINAL_MARGIN_DAYS
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.tables import COUNTERS, DELETED_DAYS, DRIFT, NORMALS, READINGS, SCORES
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class FinalDays:
    without_readings: frozenset[int]
    without_counters: frozenset[int]
    """Those of them whose counters are gone too."""

    @classmethod
    def load(cls, work: Work) -> "FinalDays":
        recorded = {day_number(row["day"]) for row in work.table(DELETED_DAYS).records()}
        deleted = frozenset(recorded | work.table(READINGS).snapshot.expired_days)
        counters = work.table(COUNTERS).snapshot
        return cls(deleted, frozenset(day for day in deleted if not counters.rows_on(day)))

    def lost_days(self, table: Snapshot) -> frozenset[int]:
        """The days of a table that nothing can bring back."""
        lost = {READINGS.name: self.without_readings, COUNTERS.name: self.without_counters}
        return lost.get(table.name, frozenset())

    def is_final(self, table: Snapshot, day: int, inputs: Iterable[Snapshot]) -> bool:
        """A day that was never computed is not final: results from what is left are better than none."""
        if day not in table.by_day:
            return False
        if any(self.lost_days(read).intersection(read.days) for read in inputs):
            return True
        return table.name != COUNTERS.name and self.lacks_history(day)

    def lacks_history(self, day: int) -> bool:
        return not self.without_counters.isdisjoint(range(day - FINAL_MARGIN_DAYS, day + 1))


def first_unscored_day(work: Work) -> int:
    """From which an edit applies; 0 before any score. A backup may leave `scores` out, but `drift` has its days."""
    measured = (day_number(row["day"]) for row in work.table(DRIFT).records())
    return max([*work.table(SCORES).snapshot.by_day, *measured], default=-1) + 1


def final_alarm_days(work: Work, scored_before: set[int] | None, rescored: set[int]) -> set[int]:
    """The days whose alarms stand, because finding them again would read rows that are deleted.

    New scores reopen their day, unless they replace ones that had more history behind them.
    """
    final, scores = FinalDays.load(work), work.table(SCORES).snapshot
    emptied = scores.expired_days | final.without_counters
    deleted = emptied.union(*(work.table(spec).snapshot.expired_days for spec in (COUNTERS, NORMALS)))
    days = {later for day in deleted for later in range(day, day + FINAL_MARGIN_DAYS + 1)}
    if scored_before is None:
        return days
    return days - {day for day in rescored - emptied if day not in scored_before or not final.lacks_history(day)}


def first_open_s(changes_s: Iterable[int], final_days: set[int]) -> int | None:
    """The first moment outside the final days at which any of the changes applies."""
    moment_s = min(changes_s, default=None)
    while moment_s is not None and moment_s // DAY_S in final_days:
        moment_s = (moment_s // DAY_S + 1) * DAY_S
    return moment_s
