"""Faults that never become normal: an NE that has stopped carrying anything, or a KPI that has turned bad.

They are measured against the normal of the day on which they began, however long ago that was.
"""

from typing import NamedTuple

import numpy as np

from ml.series.grid import Floats, Ints, Mask

_STOPPED = 0.05
_LEAST_SPREADS = 3.0


class LastingFault(NamedTuple):
    kpi: int
    depth: float
    """The fault's mean deviation, as a share of the normal, or in the KPI's units where the normal is 0."""


def find_lasting_fault(values: Floats, normal: Floats, spread: Floats, bad: Ints) -> LastingFault | None:
    """From the (bin, kpi) of an episode's first half day."""
    known = ~np.isnan(values + normal + spread)
    miss, size, noise, unit = (
        np.where(known, a, 0).sum(axis=0) for a in (values - normal, abs(normal), spread, _unit(normal))
    )
    spreads = miss / np.maximum(np.maximum(noise, 1e-3 * size), 1e-9)
    busy = size > noise
    stopped = busy & (np.where(known, abs(values), 0).sum(axis=0) <= _STOPPED * size)
    held = stopped if 2 * stopped.sum() > busy.sum() else spreads * bad > _LEAST_SPREADS
    kpi = int((np.minimum(abs(spreads), 1e6) * held).argmax())
    return LastingFault(kpi, float(miss[kpi] / unit[kpi])) if held.any() else None


def still_faulty(values: Floats, normal: Floats, depth: float, window: int) -> Mask:
    """Where one KPI's last `window` bins are nearer to the fault than to the normal, or have no value."""
    known = ~np.isnan(values + normal)
    beyond = np.where(known, np.sign(depth) * (values - normal - depth / 2 * _unit(normal)), 0)
    return np.convolve(beyond, np.ones(window))[: len(values)] >= 0


def _unit(normal: Floats) -> Floats:
    return np.where(normal == 0, 1, abs(normal))
