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
# A new level is known only roughly.
_CHANGE_MARGIN = 1.15
_MOST_FLOORED = 3.0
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
            values, spreads = sample.values[..., kpi], sample.normal.spread[..., kpi]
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
        calendar, own = torch.from_numpy(series.calendar()), series.normal
        row, weekday, slot = torch.arange(len(series))[:, None], calendar[..., 1], calendar[..., 2]
        ordinary, resting, raw = (torch.from_numpy(a)[row, slot] for a in (own.ordinary, own.resting, own.spread))
        centre, width, floor = (torch.from_numpy(array).float() for array in (self.centre, self.width, self.floor))
        normal = resting.where(torch.from_numpy(own.weekend)[row, weekday], ordinary)
        known = normal.isfinite()
        normal = normal.where(known, centre)
        # Without a spread of its own, an NE larger than most is taken to vary in proportion.
        guess = torch.maximum(width, 0.25 * (normal - centre).abs())
        spread = raw.where(known & raw.isfinite(), guess)
        spread = torch.maximum(spread, torch.maximum(floor, _NORMAL_FLOOR * normal.abs()))
        gain, offset = (torch.from_numpy(array)[:, None] for array in (own.gain, own.offset))
        changed = normal + _CHANGE_MARGIN * (normal * (gain - 1) + offset)
        changed = changed.where(changed.abs() > normal.abs(), normal * gain + offset)
        return Frame(
            normal,
            torch.minimum(normal, changed),
            torch.maximum(normal, changed),
            spread,
            (spread / raw).nan_to_num(1.0).clamp(max=_MOST_FLOORED),
            torch.from_numpy(own.relation),
            asinh((normal - centre) / width).clamp(-4, 4),
            known,
            calendar[..., :2],
        )


@dataclass(frozen=True)
class Frame:
    """The scale of each (row, bin, kpi) of one series.

    A residual is (value − normal) / spread, except that a fall towards zero counts by its ratio: a busy counter that
    stops is only a few spreads from its normal, and is the worst thing that can happen to it.
    """

    normal: Tensor
    low: Tensor
    """Up to `high`, a value is as expected: the band reaches from the normal to a level that has lasted."""
    high: Tensor
    spread: Tensor
    floored: Tensor
    """By how much the floors widened the spread that the relations were fitted with."""
    relation: Tensor
    level: Tensor
    """The normal against the fleet's, roughly within ±3."""
    known: Tensor
    """Whether the normal is the NE's own."""
    calendar: Tensor
    """(row, bin, 2): the local hour and weekday."""

    def expected(self, values: Tensor) -> Tensor:
        """The point of the band that is nearest to each value."""
        return values.where(values.isfinite(), self.normal).clamp(self.low, self.high)

    def residual(self, values: Tensor, normal: Tensor) -> Tensor:
        """NaN where there is no value."""
        unit = _LINEAR_SPREADS * self.spread
        origin, linear = normal / unit, ((values - normal) / unit).clamp(-1e6, 1e6)
        # The two have the same slope at the normal.
        by_ratio = (asinh(origin + linear) - asinh(origin)) * (1 + origin.square()).sqrt()
        residual = _LINEAR_SPREADS * by_ratio.where(by_ratio.abs() > linear.abs(), linear)
        return residual.clamp(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)

    def values(self, residual: Tensor, normal: Tensor) -> Tensor:
        """The inverse of `residual`."""
        unit = _LINEAR_SPREADS * self.spread
        origin, step = normal / unit, residual / _LINEAR_SPREADS
        by_ratio = (asinh(origin) + step / (1 + origin.square()).sqrt()).sinh() - origin
        return normal + unit * by_ratio.where(by_ratio.abs() < step.abs(), step)

    def unexplained(self, residual: Tensor) -> Tensor:
        """What the other KPIs' residuals leave of each one's."""
        left = (residual.nan_to_num() * self.floored) @ self.relation / self.floored
        return left.masked_fill(residual.isnan(), torch.nan)


def as_singles(values: NDArray[np.float64]) -> Tensor:
    """A residual needs no more precision, since a spread is at least a thousandth of its normal."""
    return torch.tensor(values).nan_to_num(torch.nan, torch.nan, torch.nan).clamp(-1e30, 1e30).float()


def asinh(x: Tensor) -> Tensor:
    # torch.asinh is not vectorised on a CPU.
    return (x.abs() + (1 + x.square()).sqrt()).log().copysign(x)
