"""What verdicts on earlier alarms say about the level at which to raise later ones."""

from collections.abc import Sequence

import numpy as np

from ml.alarms import policy


def repeat_level(dismissed_peak: float, threshold: np.ndarray) -> np.ndarray:
    """Below it, the same KPI of the same NE going the same way is the dismissed alarm over again."""
    return np.minimum(policy.REPEAT_MARGIN * dismissed_peak, policy.MOST_FOR_A_REPEAT * threshold)


def judged_level(threshold: float, dismissed: Sequence[float], real: Sequence[float]) -> float:
    """The threshold, raised over those peaks of dismissed alarms that lie well clear of the real ones."""
    levels = np.sort([peak for peak in dismissed if threshold <= peak < policy.MOST_FOR_ALL * threshold])
    lost = np.searchsorted(np.sort([peak for peak in real if peak >= threshold]), levels, "right")
    gains = np.arange(1, len(levels) + 1) - policy.WORTH_OF_A_REAL_ALARM * lost
    if gains.max(initial=0) < policy.LEAST_GAIN:
        return threshold
    return float(levels[gains.argmax()]) * 1.001
