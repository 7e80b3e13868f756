"""Turns counters of any size into residuals from the normal, in spreads, and back."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ml.series import Series

# A fall is logarithmic until the value is about this many spreads from zero, which keeps a fall to zero finite.
_LINEAR_SPREADS = 0.5
# The least spread, as a share of the fleet's typical one and of the normal.
_FLEET_FLOOR = 0.05
_NORMAL_FLOOR = 1e-3
# The same for counts, in events.
_COUNT_FLOOR = 0.5
_LARGEST_RESIDUAL = 1e3
_FIT_VALUES_PER_KPI = 200_000


@dataclass(frozen=True)
class Scaler:
    """What the training days say of each KPI across the fleet; each array is (kpi,), in the KPI's units."""

    centre: NDArray[np.float64]
    """Stands in for the normal of an NE without history."""
    width: NDArray[np.float64]
    """The spread about `centre`."""
    floor: NDArray[np.float64]
    """The least spread, so that a constant counter's first step is not infinite."""

    @classmethod
    def fit(cls, series: Series) -> "Scaler":
        rows, bins, kpis = series.values.shape
        sample = series.take(slice(None, None, max(rows * bins // _FIT_VALUES_PER_KPI, 1)))
        centre, width, floor = np.zeros(kpis), np.ones(kpis), np.ones(kpis)
        for kpi in range(kpis):
            values, spreads = sample.values[..., kpi], sample.spread[..., kpi]
            values, spreads = values[np.isfinite(values)], spreads[spreads > 0]
            if not len(values):
                continue
            centre[kpi] = np.median(values)
            deviations = np.abs(values - centre[kpi])
            deviations = deviations[deviations > 0]
            # Of only a few deviations, the median may be a spike.
            varies = len(deviations) >= 8
            width[kpi] = 1.5 * np.median(deviations) if varies else 0.1 * abs(centre[kpi]) or 1.0
            typical = min(np.median(spreads), width[kpi]) if len(spreads) else width[kpi]
            floor[kpi] = _FLEET_FLOOR * (typical if varies else width[kpi])
            # One more event is no news in a count, however rare. A flag or a ratio stuck at 1 is no count.
            if not (values % 1).any() and np.abs(values).max() != 1:
                floor[kpi] = max(floor[kpi], _COUNT_FLOOR)
        return cls(centre, width, floor)

    def frame(self, series: Series) -> "Frame":
        normal, spread = torch.tensor(series.normal).double(), torch.tensor(series.spread).double()
        centre, width, floor = (torch.from_numpy(array) for array in (self.centre, self.width, self.floor))
        known = normal.isfinite()
        normal = normal.where(known, centre)
        # Without a spread of its own, an NE larger than most is taken to vary in proportion.
        guess = torch.maximum(width, 0.25 * (normal - centre).abs())
        spread = spread.where(known & spread.isfinite(), guess)
        spread = torch.maximum(spread, torch.maximum(floor, _NORMAL_FLOOR * normal.abs()))
        level = _asinh((normal - centre) / width).clamp(-4, 4).float()
        return Frame(normal / (_LINEAR_SPREADS * spread), spread, level, known)


@dataclass(frozen=True)
class Frame:
    """The scale of each (row, bin, kpi) of one series.

    A residual is (value − normal) / spread, except that a fall towards zero counts by its ratio: a busy counter that
    stops is only a few spreads from its normal, and is the worst thing that can happen to it.
    """

    origin: Tensor
    """The normal, as the argument of asinh."""
    spread: Tensor
    level: Tensor
    """The normal against the fleet's, roughly within ±3."""
    known: Tensor
    """Whether the normal is the NE's own."""

    def residual(self, values: NDArray[np.float64]) -> Tensor:
        """float32; NaN where there is no value."""
        observed = torch.tensor(values)
        scaled = observed / (_LINEAR_SPREADS * self.spread)
        linear = scaled - self.origin
        # The two have the same slope at the normal.
        by_ratio = (_asinh(scaled) - _asinh(self.origin)) * (1 + self.origin.square()).sqrt()
        residual = _LINEAR_SPREADS * by_ratio.where(by_ratio.abs() > linear.abs(), linear)
        return residual.clamp(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL).float().where(observed.isfinite(), torch.nan)

    def values(self, residual: Tensor) -> Tensor:
        """The inverse of `residual`, for as many of the last bins as it has."""
        first = self.origin.shape[1] - residual.shape[1]
        origin, step = self.origin[:, first:], residual.double() / _LINEAR_SPREADS
        by_ratio = (_asinh(origin) + step / (1 + origin.square()).sqrt()).sinh() - origin
        return (origin + by_ratio.where(by_ratio.abs() < step.abs(), step)) * _LINEAR_SPREADS * self.spread[:, first:]


def _asinh(x: Tensor) -> Tensor:
    # torch.asinh is not vectorised on a CPU.
    return (x.abs() + (1 + x.square()).sqrt()).log().copysign(x)
