"""The thresholds at which validation days would give no more alarms than a budget allows."""

import numpy as np
from numpy.typing import NDArray


def level_for(scores: NDArray[np.float32], per_ne_day: float) -> float:
    """`scores` is (NE-day, bin). The level that only so many of the days' peaks reach."""
    peaks = np.sort(np.nan_to_num(scores).max(axis=1))[::-1]
    return float(peaks[min(int(per_ne_day * len(peaks)), len(peaks) - 1)])
