"""One score from the detectors' and the views', on a scale that the validation days set."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

_WEIGHTS = {"seasonal": 1.0, "relations": 1.0, "c_mtad_gat": 1.0, "usad": 1.0}
_FARO_WEIGHT = 1.0


def combine(by_detector: Mapping[str, Singles], usual: Mapping[str, float], unstable: NDArray[np.bool_]) -> Singles:
    """Each is (row, bin). 1 is an ordinary validation bin."""
    weights = {name: weight for name, weight in _WEIGHTS.items() if name in by_detector}
    score = sum(weight * by_detector[name] / usual[name] for name, weight in weights.items()) / sum(weights.values())
    if "faro" in by_detector:
        score = score * np.where(unstable[:, None], 1, 1 + _FARO_WEIGHT * by_detector["faro"])
    return np.asarray(score, dtype=np.float32)


def robust_mean(errors: Singles, least: float) -> float:
    """Each error counts up to 25 times the result (five standard deviations), so that faults hardly move it."""
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return 1.0
    mean = max(float(np.median(errors)), least)
    # Few rounds, from below: at the fixed point, a fault in one bin of 25 would set the mean alone.
    for _ in range(2):
        mean = max(float(np.minimum(errors, 25 * mean).mean()), least)
    return mean
