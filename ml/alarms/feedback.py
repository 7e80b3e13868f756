"""What verdicts on earlier alarms say about the level at which to raise later ones."""

from collections.abc import Sequence

import numpy as np

# After this long the network, or the model, is another.
REMEMBERED_DAYS = 28
# The same nuisance comes back a little higher or lower.
_REPEAT_MARGIN = 1.25
# In multiples of the threshold. No verdict hides a large fault.
_MOST_FOR_A_REPEAT, _MOST_FOR_ALL = 4.0, 1.25
# How many false alarms it is worth to keep one real one, and how many fewer are more than chance.
_WORTH_OF_A_REAL_ALARM, _LEAST_GAIN = 3, 3


def repeat_level(dismissed_peak: float, threshold: np.ndarray) -> np.ndarray:
    """Below it, the same KPI of the same NE going the same way is the dismissed alarm over again."""
    return np.minimum(_REPEAT_MARGIN * dismissed_peak, _MOST_FOR_A_REPEAT * threshold)


def judged_level(threshold: float, dismissed: Sequence[float], real: Sequence[float]) -> float:
    """The threshold, raised over those peaks of dismissed alarms that lie well clear of the real ones."""
    levels = np.sort([peak for peak in dismissed if threshold <= peak < _MOST_FOR_ALL * threshold])
    lost = np.searchsorted(np.sort([peak for peak in real if peak >= threshold]), levels, "right")
    gains = np.arange(1, len(levels) + 1) - _WORTH_OF_A_REAL_ALARM * lost
    return float(levels[gains.argmax()]) * 1.001 if gains.max(initial=0) >= _LEAST_GAIN else threshold
