"""Faults that never become normal: an NE that has stopped carrying anything, or a KPI that has turned bad.

They are measured against the normal of the day on which they began, however long ago that was.
"""

import math
from typing import NamedTuple

import numpy as np

from ml.alarms import policy
from ml.series.grid import Floats, Grid, Ints, Mask


class LastingFault(NamedTuple):
    kpi: int
    depth: float
    """The fault's mean deviation, as a share of the normal, or in the KPI's units where the normal is 0."""


def deciding_bins(grid: Grid, first_bin: int) -> range:
    """An episode's first half day, which shows whether its fault is a lasting one."""
    return range(first_bin, first_bin + math.ceil(policy.LASTING_AFTER_DAYS * grid.per_day))


def may_be_lasting(grid: Grid, first_bin: int, last_bin: int) -> bool:
    return last_bin >= deciding_bins(grid, first_bin)[-1]


def find_lasting_fault(values: Floats, normal: Floats, spread: Floats, bad: Ints) -> LastingFault | None:
    """From the (bin, kpi) of an episode's `deciding_bins`."""
    known = ~np.isnan(values + normal + spread)

    def total(array: Floats) -> Floats:
        return np.where(known, array, 0).sum(axis=0)

    miss, size, noise = total(values - normal), total(abs(normal)), total(spread)
    spreads = miss / np.maximum(np.maximum(noise, 1e-3 * size), 1e-9)
    busy = size > noise
    stopped = busy & (total(abs(values)) <= policy.STOPPED_SHARE * size)
    mostly_stopped = 2 * stopped.sum() > busy.sum()
    faulty = stopped if mostly_stopped else spreads * bad > policy.LASTING_SPREADS
    if not faulty.any():
        return None
    kpi = int((np.minimum(abs(spreads), 1e6) * faulty).argmax())
    return LastingFault(kpi, float(miss[kpi] / total(_unit(normal))[kpi]))


def still_faulty(values: Floats, normal: Floats, depth: float, window: int) -> Mask:
    """Where one KPI's last `window` bins are nearer to the fault than to the normal, or have no value."""
    known = ~np.isnan(values + normal)
    beyond = np.where(known, np.sign(depth) * (values - normal - depth / 2 * _unit(normal)), 0)
    return np.convolve(beyond, np.ones(window))[: len(values)] >= 0


def _unit(normal: Floats) -> Floats:
    return np.where(normal == 0, 1, abs(normal))
