"""The threshold that an alarm budget allows, from days without labels that have faults too.

False alarms crowd just above a threshold, and real faults lie far above it. So only the NE-days whose peak is
*marginal*, between a level and twice that, are counted against the budget.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ml.alarms import policy
from ml.series.grid import Ints

LEVELS = np.geomspace(0.25, 256, 201)


class Tally(NamedTuple):
    """One day's peaks."""

    nes: int
    marginal: Ints
    """For each of LEVELS."""
    median: float

    @classmethod
    def of(cls, peaks: NDArray[np.floating]) -> "Tally":
        ordered = np.sort(peaks[~np.isnan(peaks)])
        marginal = np.searchsorted(ordered, 2 * LEVELS) - np.searchsorted(ordered, LEVELS)
        return cls(len(ordered), marginal, float(np.median(ordered)) if len(ordered) else np.nan)


def level_for(days: Sequence[Tally], per_ne_day: float, least: float) -> float:
    """The lowest level, from `least` on, at which those days stay within the budget."""
    days = [day for day in days if day.nes]
    if not days:
        return least
    counts, nes = np.array([day.marginal for day in days]), np.array([[day.nes] for day in days])
    # A day with far more than the others had an outage across the fleet.
    ordinary = counts <= 2 * nes * np.median(counts / nes, axis=0) + 3
    rate = (counts * ordinary).sum(axis=0) / (nes * ordinary).sum(axis=0)
    least = max(least, policy.LEAST_SHARE_OF_MEDIAN * min(day.median for day in days))
    allowed = LEVELS[(rate < policy.MARGINAL_SHARE * per_ne_day) & (least <= LEVELS)]
    return float(allowed.min(initial=max(LEVELS[-1], least)))


def confidence(excess: float) -> float:
    """The share of false alarms that would peak lower, at that multiple of the threshold, given a square-law tail."""
    return 1 - 1 / max(excess, 1) ** 2
