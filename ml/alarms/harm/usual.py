"""What an NE's recent days lead one to expect of a day."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ml.alarms import policy
from ml.alarms.roles import quantile
from ml.series.grid import Floats, Grid, Ints

# Days whose traffic, part by part, is within this share of the same weekday's are of its kind, as are the nearest few.
_ALIKE, _FEWEST_ALIKE, _PARTS = 0.2, 4, 6
# Of a normal distribution, nine tenths lie within this many standard deviations.
_NINE_TENTHS = 1.645
# Of the usual value: keeps the logarithm of nothing finite.
_NEARLY_NOTHING = 0.01


@dataclass(frozen=True)
class Usual:
    history: Floats
    """`(ne, day, slot, column)`. A slot is a bin's place in its day."""
    days_back: Ints
    """How long ago each day was; negative for a later one."""
    traffic: int | None
    grid: Grid

    @cached_property
    def values(self) -> Floats:
        """`(ne, slot, column)`: the median of the days that are like this weekday, so that a weekend is no loss."""
        overall = quantile(self.history, 0.5, axis=1)
        same_weekday = self.days_back % 7 == 0
        if self.traffic is None or not same_weekday.any():
            return overall
        parts = np.array_split(self.history[..., self.traffic], min(_PARTS, self.grid.per_day), axis=2)
        carried = np.stack([quantile(part, 0.5, axis=2) for part in parts], axis=2)
        weekday = quantile(carried[:, same_weekday], 0.5, axis=1)[:, None]
        total = np.nansum(weekday, axis=2)
        # A part without values tells nothing, and counts as unlike.
        misses = np.where(np.isnan(carried), weekday, np.abs(carried - weekday))
        distance = np.nansum(misses, axis=2) / np.where(total > 0, total, np.nan)
        nearest = np.sort(distance, axis=1)[:, :_FEWEST_ALIKE][:, -1:]
        unlike = distance > np.fmax(nearest, _ALIKE)
        alike = quantile(np.where(unlike[..., None, None], np.nan, self.history), 0.5, axis=1)
        return np.where(np.isnan(alike), overall, alike)

    def lowest(self, column: int) -> Floats:
        """`(ne, slot)`: within an hour of the slot, on any day but the very worst."""
        return self.around(np.fmin, quantile(self.history[..., column], self._odd_share, axis=1))

    def highest(self, column: int) -> Floats:
        return self.around(np.fmax, quantile(self.history[..., column], 1 - self._odd_share, axis=1))

    @property
    def _odd_share(self) -> float:
        """A daily export's fault takes whole days, so there the worst one is left out altogether."""
        return 1 / max(len(self.days_back) - 1, 2) if self.grid.per_day == 1 else policy.LOWEST_SHARE

    def around(self, extreme: np.ufunc, by_slot: Floats) -> Floats:
        """Habits shift by an hour, and so do the clocks."""
        reach = 3600 // self.grid.period_s
        return extreme.reduce([np.roll(by_slot, shift, axis=1) for shift in range(-reach, reach + 1)])

    def noise(self, column: int, as_ratio: bool = True) -> Floats:
        """`(ne, slot)`: how far a bin strays from its median, at that time of day or at any, whichever is more."""
        history = self.history[..., column]
        median = quantile(history, 0.5, axis=1)[:, None]
        misses = np.abs(log_ratio(history, median) if as_ratio else history - median)
        reach = min(3600 // self.grid.period_s, 2)
        near = np.concatenate([np.roll(misses, shift, axis=2) for shift in range(-reach, reach + 1)], axis=1)
        overall = quantile(misses.reshape(len(misses), -1), 0.9, axis=1)
        days = (~np.isnan(history)).sum(axis=1)
        # A median of few days lies too near to them.
        too_sure = np.where(days >= policy.FEWEST_USUAL_DAYS, 1 + 2 / np.maximum(days, 1), np.nan)
        return np.fmax(quantile(near, 0.8, axis=1), overall[:, None] / _NINE_TENTHS) * too_sure


def log_ratio(values: Floats, usual: Floats) -> Floats:
    """NaN where nothing is usual."""
    share = values / np.where(usual > 0, usual, np.nan)
    return np.log(np.maximum(share, _NEARLY_NOTHING))
