"""One score from the detectors' and the views', on a scale that the validation days set."""

from collections.abc import Mapping

import numpy as np

from ml.detectors.registry import DETECTORS
from ml.series.grid import Mask, Singles

# Beside a weight of 1 for the networks that predict.
_RELATIONS_WEIGHT, _QUALITY_WEIGHT = 0.7, 0.15


def combine(by_detector: Mapping[str, Singles], usual: Mapping[str, float], unstable: Mask, labelled: bool) -> Singles:
    """Each is (row, bin). An ordinary validation bin scores about 1."""
    relative = {name: score / usual[name] for name, score in by_detector.items()}
    specs = {name: spec for name, spec in DETECTORS.items() if name in by_detector}
    weights = {name: spec.weight for name, spec in specs.items() if spec.weight}
    # The networks read the seasonal residuals, so that view only stands in for them.
    weights = weights or {"seasonal": 1.0}
    predicted = sum(weight * relative[name] for name, weight in weights.items()) / sum(weights.values())
    score = (predicted + _RELATIONS_WEIGHT * relative["relations"]) / (1 + _RELATIONS_WEIGHT)
    score = score + _QUALITY_WEIGHT * relative["quality"]
    for name, spec in specs.items():
        if spec.addition:
            added = spec.addition(by_detector[name], labelled)
            if spec.gives_confidence:
                added = added * ~unstable[:, None]
            score = score + added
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
