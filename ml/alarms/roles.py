"""What a KPI's role makes of its values: the share of a bin that was down, or of the attempts that failed."""

from dataclasses import dataclass

import numpy as np

from ml.alarms.policy import Role
from ml.series.grid import Floats

RATIO_ROLES: tuple[Role, ...] = ("accessibility", "retainability", "mobility")
# A fraction may overshoot 1 a little, where its counts straddle the end of a bin.
_LARGEST_FRACTION = 1.5
# Exports give a fraction four decimals or more, and no ratio of so many attempts betrays them.
_ROUNDING, _MOST_BETRAYED = 6e-5, 200


@dataclass(frozen=True)
class RoleKpi:
    column: int
    role: Role
    bad: int
    """−1 if it is bad when low, 1 when high, and 0 either way."""
    attempts: tuple[int, ...] = ()
    """The columns that add up to a ratio's attempts, if they are counted."""
    in_percent: bool | None = None
    """None where only the values can tell."""


@dataclass(frozen=True)
class Roles:
    columns: tuple[str, ...]
    """Of `counters`, as the last axis of the values."""
    kpis: tuple[RoleKpi, ...]
    traffic: int | None
    """The column that `lost_traffic` is counted in."""

    def having(self, *roles: Role) -> list[RoleKpi]:
        return [kpi for kpi in self.kpis if kpi.role in roles]


def whole_of(roles: Roles, kpi: RoleKpi, values: Floats) -> Floats:
    """`(ne, 1)`: 100 where a ratio is in percent, else 1. `values` are `(ne, bin, column)`.

    A drop rate of 0.5 could be either, so it follows the NE's success rates.
    """
    if kpi.in_percent is not None:
        return np.full((len(values), 1), 100.0 if kpi.in_percent else 1.0)
    telling = [kpi]
    if kpi.bad > 0:
        rates = roles.having("availability", *RATIO_ROLES)
        telling += [other for other in rates if other.bad < 0 and other.in_percent is None]
    largest = np.fmax.reduce(values[..., [each.column for each in telling]], axis=(1, 2), initial=0)
    return np.where(largest > _LARGEST_FRACTION, 100.0, 1.0)[:, None]


def bad_share(roles: Roles, kpi: RoleKpi, values: Floats, period_s: int) -> Floats:
    """`(ne, bin)`, from 0 to 1: of the bin that was down, or of the attempts that failed. NaN is no value."""
    own = values[..., kpi.column]
    if kpi.role == "availability" and kpi.bad > 0:
        return np.clip(own / period_s, 0, 1)
    share = own / whole_of(roles, kpi, values)
    return np.clip(share if kpi.bad > 0 else 1 - share, 0, 1)


def attempts_of(roles: Roles, kpi: RoleKpi, values: Floats, failed: Floats, known: slice) -> Floats:
    """`(ne, bin)`: as counted, or else estimated from the load and the ratio's own steps in the `known` bins."""
    if kpi.attempts:
        return values[..., list(kpi.attempts)].sum(axis=2)
    load = np.ones(failed.shape) if roles.traffic is None else values[..., roles.traffic]
    # One failure at least lies behind each share, so the smallest shares tell how many attempts a load brings.
    telling = (failed > 0) & (failed < 1) & (load > 0)
    per_load = np.divide(1, failed * load, out=np.full(failed.shape, np.nan), where=telling)
    by_load = load * quantile(per_load[:, known], 0.75, axis=1)[:, None]
    # With no attempts, vendors write 0, 100 or nothing.
    return np.where(failed == 1, 0, np.fmax(by_load, _fewest_attempts(failed)))


def _fewest_attempts(share: Floats) -> Floats:
    """0.875 takes eight, and 0.909 eleven."""
    fewest = np.where(share > 0, float(_MOST_BETRAYED), 0)
    cells = np.flatnonzero(share >= 1 / _MOST_BETRAYED)
    counts = np.arange(1, _MOST_BETRAYED + 1)
    for part in np.array_split(cells, len(cells) // 10_000 + 1):
        failures = share.flat[part][:, None] * counts
        fits = np.abs(failures - np.rint(failures)) <= _ROUNDING * counts
        fewest.flat[part] = np.where(fits.any(axis=1), counts[fits.argmax(axis=1)], _MOST_BETRAYED)
    return fewest


def quantile(values: Floats, share: float, axis: int) -> Floats:
    """Of the values that there are, or NaN. It is many times as fast as NumPy's `nanquantile`."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
    ordered = np.sort(values, axis=axis)
    place = share * np.maximum((~np.isnan(values)).sum(axis=axis, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, edge(place).astype(int), axis) for edge in (np.floor, np.ceil))
    return (low + (high - low) * (place % 1)).squeeze(axis)
