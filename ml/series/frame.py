"""Turns counters of any size into residuals from what is expected, in spreads, and back."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ml.series.grid import Floats
from ml.series.scaling import Scaler
from ml.series.series import Series

# A fall is logarithmic until the value is about this many spreads from zero, which keeps a fall to zero finite.
_LINEAR_SPREADS = 0.5
# The least spread, as a share of the normal.
_NORMAL_FLOOR = 1e-3
_LARGEST_RESIDUAL = 1e3
# A higher level is known only roughly.
_CHANGE_MARGIN = 1.15
# The weekend's profile rests on four days, and the spread mostly on the other ten.
_WEEKEND_SPREAD = 1.25
_MOST_FLOORED = 3.0
# A spread from this many days is √2 too sure of itself.
_YOUNG_DAYS = 4.0
_SETTLED_DAYS, _YOUNG_LEEWAY = 5, 2.0


@dataclass(frozen=True)
class Frame:
    """The scale of each (row, bin, kpi) of one series.

    A residual is (value − normal) / spread, except that a fall towards zero counts by its ratio: a busy counter that
    stops is only a few spreads from its normal, and is the worst thing that can happen to it.
    """

    normal: Tensor
    low: Tensor
    """Up to `high`, a value is as expected: the normal, a level that has lasted, a holiday, a nap, the good side."""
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

    @classmethod
    def of(cls, series: Series, scaler: Scaler) -> "Frame":
        calendar, own = torch.from_numpy(series.calendar()), series.normal
        row, weekday, slot = torch.arange(len(series))[:, None], calendar[..., 1], calendar[..., 2]
        by_slot = own.ordinary, own.resting, own.spread, own.waking
        ordinary, resting, raw, waking = (torch.from_numpy(array)[row, slot] for array in by_slot)
        centre, width, floor = (torch.from_numpy(a).float() for a in (scaler.centre, scaler.width, scaler.floor))
        weekend, days_held = torch.from_numpy(own.weekend), torch.from_numpy(own.days_held)[:, None, None]
        rests = weekend[row, weekday]
        normal = resting.where(rests, ordinary)
        known = normal.isfinite()
        normal = normal.where(known, centre)

        # Without a spread of its own, an NE larger than most is taken to vary in proportion.
        spread = raw.where(known & raw.isfinite(), torch.maximum(width, 0.25 * (normal - centre).abs()))
        spread = torch.maximum(spread, torch.maximum(floor, _NORMAL_FLOOR * normal.abs()))
        floored = (spread / raw).nan_to_num(1.0).clamp(max=_MOST_FLOORED)
        spread = torch.maximum(spread, _binomial_spread(normal, torch.tensor(series.grain)))
        spread = spread * (1 + known * (_YOUNG_DAYS / days_held.clamp(min=1)).square()).sqrt()
        spread = spread * (1 + (_WEEKEND_SPREAD - 1) * rests)

        gain, offset = (torch.from_numpy(a)[:, None] for a in (own.gain, own.offset))
        bad = torch.tensor(series.bad)
        change = normal * (gain - 1) + offset
        change = change * torch.where(change * normal < 0, 1, _CHANGE_MARGIN) * (change * bad.trunc() <= 0)
        may_rest = torch.tensor(series.holiday)[..., None] | (weekday[..., None] >= 5) & ~weekend.any(1, keepdim=True)
        low = high = normal
        # Until an NE has seen most of a week, its days may all have been of one kind.
        leeway = torch.where(known & (days_held < _SETTLED_DAYS) & (bad.trunc() == 0), _YOUNG_LEEWAY, 1.0)
        # A KPI that naps may be anywhere from 0 to its waking level. Elsewhere both are NaN, which widens nothing.
        naps = waking, 0 * waking
        for edge in (normal * leeway, normal / leeway, normal + change, resting.where(may_rest, normal), *naps):
            low, high = torch.fmin(low, edge), torch.fmax(high, edge)
        # A counter that is new to an NE has nothing to be compared with.
        free = ~known & (days_held >= 1)
        low, high = low.masked_fill(free | (bad > 0), -torch.inf), high.masked_fill(free | (bad < 0), torch.inf)
        level = asinh((normal - centre) / width).clamp(-4, 4)
        return cls(normal, low, high, spread, floored, torch.from_numpy(own.relation), level, known, calendar[..., :2])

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


def _binomial_spread(ratio: Tensor, grain: Tensor) -> Tensor:
    """Of a share, as a fraction or in percent: few attempts make it coarse, and rare events noisy."""
    rare = torch.minimum(ratio.abs(), torch.minimum((1 - ratio).abs(), (100 - ratio).abs()))
    return (grain * (grain + rare)).sqrt()


def as_singles(values: Floats) -> Tensor:
    """A residual needs no more precision, since a spread is at least a thousandth of its normal."""
    return torch.tensor(values).nan_to_num(torch.nan, torch.nan, torch.nan).clamp(-1e30, 1e30).float()


def asinh(x: Tensor) -> Tensor:
    # torch.asinh is not vectorised on a CPU.
    return (x.abs() + (1 + x.square()).sqrt()).log().copysign(x)
