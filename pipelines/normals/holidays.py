"""In which bins the fleet is having a holiday, read from the `profile` table when it is first asked."""

from dataclasses import dataclass, field

import numpy as np

from ml.series.grid import Grid, Mask
from ml.settings import NORMAL_DAYS
from pipelines.feed.profile import read_profile
from pipelines.ingest.elements import Elements
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.tables import PROFILE
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Holidays:
    grid: Grid
    profile: Snapshot
    source: str
    """The first to deliver, which speaks for the fleet."""
    known: dict[int, Mask] = field(default_factory=dict)

    @classmethod
    def of(cls, work: Work, elements: Elements) -> "Holidays":
        delivered = elements.delivered
        return cls(work.grid, work.table(PROFILE).snapshot, min(delivered, key=lambda s: delivered[s][0], default=""))

    def narrowed(self, bins: range) -> "Holidays":
        """Small enough to travel with a task."""
        return Holidays(self.grid, self.profile.emptied(), self.source, {d: self._on(d) for d in self._days(bins)})

    def during(self, bins: range) -> Mask:
        whole = np.concatenate([np.zeros(0, dtype=bool), *map(self._on, self._days(bins))])
        return whole[bins.start % self.grid.per_day :][: len(bins)]

    def _days(self, bins: range) -> range:
        return range(bins.start // self.grid.per_day, self.grid.days_holding(bins.stop))

    def _on(self, day: int) -> Mask:
        if day not in self.known:
            from ml.normals.holidays import find_holiday

            grid, held = self.grid, range(day - NORMAL_DAYS, day + 1)
            counters, profile = read_profile(self.profile, grid, self.source, bins := grid.bins(held))
            fleet = np.full((len(bins), len(counters)), np.nan)
            fleet[profile.bins - bins.start] = np.where(profile.positives > 0, profile.log_mean, np.nan)
            self.known[day] = find_holiday(fleet, grid, held, day)
        return self.known[day]
