"""How severe an episode is, by its size, its duration and the traffic that it affects."""

import numpy as np
from numpy.typing import NDArray

from ml.alarms import policy
from ml.alarms.policy import SEVERITIES, Severity
from ml.series.grid import Floats, Ints, Mask

_PLACE_BY_POINTS = np.array([SEVERITIES.index(severity) for severity in policy.SEVERITY_BY_POINTS])


def severity_by_bin(excess: NDArray[np.floating], traffic: NDArray[np.floating], period_s: int) -> Ints:
    """Places in SEVERITIES, as each bin ends; it never falls.

    `excess` is the score over the threshold, and `traffic` the NE's normal traffic over the fleet's typical one.
    """
    size = np.maximum.accumulate(excess)
    hours = np.arange(1, len(excess) + 1) * period_s / 3600
    traffic_hours = traffic.cumsum() * period_s / 3600
    points = [
        size >= policy.CLEAR_EXCESS,
        size >= policy.LARGE_EXCESS,
        hours > policy.LONG_HOURS,
        traffic_hours >= policy.TRAFFIC_HOURS,
    ]
    return _PLACE_BY_POINTS[np.sum(points, axis=0)]


def large_where_down(excess: Floats, down: Mask | bool) -> Floats:
    """An NE that is silent or carries nothing is as down at night, only a few spreads from its normal, as by day."""
    return np.where(down, np.maximum(excess, policy.LARGE_EXCESS), excess)


def incident_severity(worst: Severity, ne_count: int) -> Severity:
    """From that of its worst alarm."""
    if ne_count < policy.WIDE_INCIDENT_NES:
        return worst
    return SEVERITIES[max(SEVERITIES.index(worst) - 1, 0)]


def is_worse(severity: Severity, than: Severity) -> bool:
    return SEVERITIES.index(severity) < SEVERITIES.index(than)
