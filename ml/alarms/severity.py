"""How severe an episode is, by its size, its duration and the traffic that it affects."""

import numpy as np
from numpy.typing import NDArray

from ml.series.grid import Ints

SEVERITIES = ("critical", "major", "minor", "warning")
LARGE = 8


def severity_by_bin(excess: NDArray[np.floating], traffic: NDArray[np.floating], period_s: int) -> Ints:
    """Places in SEVERITIES, as each bin ends; it never falls.

    `excess` is the score over the threshold, and `traffic` the NE's normal traffic over the fleet's typical one.
    """
    size, hours = np.maximum.accumulate(excess), np.arange(1, len(excess) + 1) * period_s / 3600
    points = (size >= 2).astype(int) + (size >= LARGE) + (hours > 1) + (traffic.cumsum() * period_s / 3600 >= 2)
    return np.array([3, 3, 2, 1, 0])[points]
