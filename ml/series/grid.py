"""A domain's clock: which bins exist, and what the local calendar says of each."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

DAY_S = 86_400
# Every zone changes its offset on a quarter of an hour.
_CHANGE_STEP_S = 900

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Grid:
    """Bins and UTC days are both numbered from 1970: day `d` holds the `per_day` bins from `d * per_day` on."""

    period_s: int
    timezone: str = "UTC"

    @property
    def per_day(self) -> int:
        return DAY_S // self.period_s

    @cached_property
    def phase_s(self) -> int:
        """Shifts bins onto the local clock: India's hours start at half past, UTC.

        Summer time decides, so that a winter stamp falls inside its own bin and not into the one before.
        The year is fixed because stored bins must never move.
        """
        summer = max(_offset_s(self.timezone, int(datetime(2025, m, 15, tzinfo=UTC).timestamp())) for m in (1, 7))
        return -summer % self.period_s

    def bins(self, days: range) -> range:
        return range(days.start * self.per_day, days.stop * self.per_day)

    def days_holding(self, bin_count: int) -> int:
        return -(-bin_count // self.per_day)

    def bin_at(self, epoch_s: Ints | int) -> Ints:
        return (np.asarray(epoch_s, dtype=np.int64) - self.phase_s) // self.period_s

    def start_s(self, bins: Ints | range | int) -> Ints:
        return np.asarray(bins, dtype=np.int64) * self.period_s + self.phase_s

    def local_s(self, bins: Ints | range) -> Ints:
        """What the local wall clock shows as each bin starts, in seconds from 1970."""
        utc = self.start_s(bins)
        steps, step_of_bin = np.unique(utc // _CHANGE_STEP_S, return_inverse=True)
        offsets = np.array([_offset_s(self.timezone, int(step) * _CHANGE_STEP_S) for step in steps], dtype=np.int64)
        return utc + offsets[step_of_bin].reshape(utc.shape)

    def second_of_day(self, bins: Ints | range) -> Ints:
        return self.local_s(bins) % DAY_S

    def weekday(self, bins: Ints | range) -> Ints:
        """Local; Monday is 0."""
        return (self.local_s(bins) // DAY_S + 3) % 7

    def slot(self, bins: Ints, day: Ints | int) -> Ints:
        """Which bin of `day` has the same local time, counted from that day's first."""
        beside = day * self.per_day + bins % self.per_day
        clock_change_s = (self.local_s(bins) - self.local_s(beside) + DAY_S // 2) % DAY_S - DAY_S // 2
        return (bins + clock_change_s // self.period_s) % self.per_day


@lru_cache(maxsize=2**16)
def _offset_s(timezone: str, epoch_s: int) -> int:
    offset = datetime.fromtimestamp(epoch_s, ZoneInfo(timezone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0
