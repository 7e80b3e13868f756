"""Two faults that leave no residual: an NE that falls silent, and a counter that sticks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ml.series.grid import Floats, Mask
from ml.series.series import Series

# In nats: what the NE's habits would give by chance about once in 20,000 tries, and once in a million.
_SILENCE_SURPRISE, _STUCK_SURPRISE = 10.0, 14.0
_FEWEST_REPEATS = 3


def unusual_silence(series: Series) -> Mask:
    """(row, bin) after the lead: silent for longer than this NE is by habit."""
    silent = np.all(np.isnan(series.values), axis=2)
    reporting = np.take_along_axis(series.normal.reporting, series.calendar()[..., 2], axis=1)
    surprise = -np.log(np.maximum(1 - reporting, 1e-6))
    return _run_total(silent, surprise, series.lead) >= _SILENCE_SURPRISE


def stuck(series: Series) -> Mask:
    """(row, bin, kpi) after the lead: a value other than 0 that has repeated for longer than chance allows."""
    values, repeats = series.values, series.normal.repeats
    same = np.zeros(values.shape, dtype=bool)
    same[:, 1:] = (values[:, 1:] == values[:, :-1]) & (values[:, 1:] != 0) & (repeats < 1)[:, None]
    # A ratio may well stay at its best. If it is stuck, so are its counters.
    same &= series.grain == 0
    rows, kpis = np.nonzero(same.any(axis=1))
    run = _run_total(same[rows, :, kpis], np.ones((len(rows), values.shape[1])), series.lead)
    found = np.zeros_like(same[:, series.lead :])
    # A small count repeats by Poisson's chance, however rarely the NE's busy hours do.
    size = np.nan_to_num(np.abs(values[rows, series.lead :, kpis]), nan=1, posinf=1)
    chance = np.maximum(repeats[rows, kpis, None], (size % 1 == 0) / np.sqrt(np.maximum(size, 1)))
    found[rows, :, kpis] = (run >= _FEWEST_REPEATS) & (run * -np.log(chance) >= _STUCK_SURPRISE)
    return found


def _run_total(on: NDArray[Any], weight: NDArray[np.floating], lead: int) -> Floats:
    """(row, bin) after the lead: the weights of the unbroken run that ends there, over `lead` bins at most."""
    total, now = np.pad(np.cumsum(weight, axis=1, dtype=np.float64), ((0, 0), (1, 0))), np.arange(on.shape[1])
    first = np.maximum(np.maximum.accumulate(np.where(on, 0, now + 1), axis=1), now + 1 - lead)
    return (total[:, 1:] - np.take_along_axis(total, first, axis=1))[:, lead:]
