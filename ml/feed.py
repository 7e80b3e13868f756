"""Finds where a counter changed its unit or turned null for a whole fleet at once.

Each rule errs towards the network: bad data taken for an outage wakes someone, but the reverse hides one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ml.series.grid import Floats, Ints, Mask

# Raise it when a rule here changes, so that stored faults are found again.
RULES_VERSION = 2
# No rule looks further back.
LOOKBACK_DAYS = 7

# Bits and bytes, seconds and minutes, fractions and percent, and the decimal and binary prefixes.
_UNITS = np.array([8, 60, 100, 125, 1e3, 3600, 8e3, 6e4, 125e3, 1e6, 8e6, 1e9, 8e9])
# How far, as a logarithm, a step may lie from a unit. A network can move by 100; by 1,000 in step it hardly does.
_TOLERANCES = np.where(_UNITS < 1e3, 0.12, 0.3)
_JUMP, _MOVE = np.log(4), np.log(2)
_FEWEST_NES = 5
# Counters are related if their steps have correlated this well, over this many bins at least.
_RELATED, _FEWEST_STEPS = 0.6, 4


@dataclass(frozen=True)
class Profile:
    """One source over the bins that it delivered. The last four are `(bin, counter)`."""

    bins: Ints
    ne_count: Ints
    values: Floats
    positives: Floats
    log_mean: Floats
    log_sd: Floats


@dataclass(frozen=True)
class Roles:
    """What the configuration says of a profile's counters. Both are `(counter,)`."""

    traffic: Mask
    graded: Mask
    """It goes into the formula of a KPI that has a bad direction, as failures and attempts do."""


def fleet_sums(values: Floats) -> Floats:
    """From `(ne, bin, counter)`: values, positive ones, their logarithms and squared logarithms. They add up."""
    positive = values > 0
    logs = np.log(values, where=positive, out=np.zeros(values.shape, np.float32), casting="same_kind")
    terms = (~np.isnan(values), positive, logs, logs * logs)
    return np.stack([term.sum(axis=0, dtype=np.float64) for term in terms])


def level_steps(profile: Profile) -> Floats:
    """`(bin, counter)`: the logarithm of the factor by which the fleet moved since the bin before."""
    steps = np.diff(profile.log_mean, axis=0, prepend=np.nan)
    return np.where(np.minimum(profile.positives, _before(profile.positives)) >= _FEWEST_NES, steps, np.nan)


def unit_changes(profile: Profile, roles: Roles, per_day: int) -> Floats:
    """`(bin, counter)`: the new unit's factor, where every NE moved by it and the other counters stood still."""
    steps, positives_before = level_steps(profile), _before(profile.positives)
    dense = np.isfinite(steps) & (2 * profile.positives >= profile.values)
    dense &= np.abs(profile.positives - positives_before) <= 0.15 * positives_before
    same_shape = np.abs(profile.log_sd - _before(profile.log_sd)) <= 0.1 + 0.25 * _before(profile.log_sd)
    jumped, still = dense & same_shape & (np.abs(steps) > _JUMP), dense & (np.abs(steps) < _MOVE)
    common, moved = _common(profile), _moved(profile)

    factors = np.full(steps.shape, np.nan)
    for row in np.flatnonzero(jumped.any(axis=1)).tolist():
        week = slice(np.searchsorted(profile.bins, profile.bins[row] - LOOKBACK_DAYS * per_day) + 1, row)
        found, related = factors[row].copy(), np.zeros(steps.shape[1], dtype=bool)
        for column in np.flatnonzero(jumped[row]).tolist():
            alike = _related(steps[week], column)
            related |= alike
            if not _returns(profile, row, column, per_day):
                found[column] = _factor(profile, roles, row, column, steps[row, alike & still[row]])
        changed = np.isfinite(found)
        upset = moved[row] & ~changed
        calm = not (upset & (related | roles.traffic)).any() and upset.sum() <= 0.1 * common[row].sum()
        if calm and 2 * changed.sum() <= dense[row].sum():
            factors[row] = found
    return factors


def unit_undone(profile: Profile, column: int, factor: float) -> Mask:
    """`(bin,)`: the counter moved back, by about the factor or while the others stood still, as in no outage."""
    steps = level_steps(profile)[:, column]
    alone = np.delete(_moved(profile), column, axis=1).sum(axis=1) == 0
    return (np.abs(steps + np.log(factor)) < _MOVE) | (alone & (steps / np.log(factor) < -0.5))


def _factor(profile: Profile, roles: Roles, row: int, column: int, witnesses: Floats) -> float:
    """NaN unless the step is a unit that this counter can have. `witnesses` are the steps of its unmoved relatives."""
    before, now = profile.log_mean[row - 1 : row + 1, column]
    step, spread = now - before, profile.log_sd[row, column]
    # A volume follows the day's rhythm from one bin to the next, and a ratio does not.
    rhythm = np.median(witnesses) if len(witnesses) else 0
    off = np.abs(abs(step - rhythm) - np.log(_UNITS))
    unit = _UNITS[off.argmin()]
    if off.min() > _TOLERANCES[off.argmin()]:
        return np.nan
    if unit == 100 and max(before, now) + spread > np.log(110):
        return np.nan  # Too large for a percentage.
    if unit < 1e3 and (unit != 8 if roles.traffic[column] else roles.graded[column]):
        return np.nan
    # A fall is what an outage looks like, unless something that used to move with it has stayed.
    # A share that all NEs have alike, such as availability, has no such relative.
    if step < 0 and (unit == 125 or not (len(witnesses) or (unit == 100 and spread < 0.1))):
        return np.nan
    return float(unit ** np.sign(step))


def _related(steps: Floats, column: int) -> Mask:
    """`(counter,)`: the others whose ordinary steps, of `(bin, counter)`, went with this one's."""
    ordinary = np.abs(steps) < _JUMP
    both = ordinary & ordinary[:, [column]]
    own, other = np.where(both, steps[:, [column]], 0), np.where(both, steps, 0)
    related = (own * other).sum(axis=0) > _RELATED * np.sqrt((own**2).sum(axis=0) * (other**2).sum(axis=0))
    related[column] = False
    return related & (both.sum(axis=0) >= _FEWEST_STEPS)


def _returns(profile: Profile, row: int, column: int, per_day: int) -> bool:
    """Whether it is back where it was at this time on a recent day: the end of an outage or of a storm."""
    same_time = np.isin(profile.bins, profile.bins[row] - per_day * np.arange(1, LOOKBACK_DAYS + 1))
    levels = profile.log_mean[same_time & (profile.positives[:, column] >= _FEWEST_NES), column]
    before, now = profile.log_mean[row - 1 : row + 1, column]
    return bool((np.abs(levels - now) < np.abs(levels - before)).any())


def _common(profile: Profile) -> Mask:
    """`(bin, counter)`: it was positive for most NEs in the bin before."""
    return _before(profile.positives) >= np.maximum(0.7 * _before(profile.ne_count), 1)[:, None]


def _moved(profile: Profile) -> Mask:
    """`(bin, counter)`: a common counter halved or doubled, or half of its NEs lost it."""
    lost = profile.positives < _before(profile.positives) / 2
    return _common(profile) & (lost | (np.abs(level_steps(profile)) >= _MOVE))


def has_values(profile: Profile) -> Mask:
    """`(bin, counter)`: more than the odd NE gave one."""
    return profile.values > 0.02 * profile.ne_count[:, None]


def turned_empty(profile: Profile) -> Mask:
    """`(bin,)`: rows still come, but with none of the several counters that they had."""
    counters = has_values(profile).sum(axis=1)
    return (counters == 0) & (_before(counters) > 1) & (profile.ne_count >= 3)


def turned_null(profile: Profile, per_day: int) -> Mask:
    """`(bin, counter)`: NEs still report, but no longer a counter that they gave throughout the day before."""
    present, habit_bins = has_values(profile), max(per_day, 3)
    now, day_before = np.arange(len(present)), np.searchsorted(profile.bins, profile.bins - habit_bins)
    # A ratio is empty where nobody made an attempt: by chance if few NEs have it, and more so towards the night.
    well_filled = present & (profile.values >= np.clip(0.7 * profile.ne_count[:, None], 3, 10))
    seen = np.concatenate([np.zeros((1, present.shape[1])), well_filled.cumsum(axis=0)])
    habitual = seen[now] - seen[day_before] >= 0.9 * (now - day_before)[:, None]
    same_time = (profile.bins[day_before] == profile.bins - habit_bins)[:, None]
    habitual &= same_time & well_filled[day_before] & _before(well_filled)
    # If another counter fell to zero, those may have been the attempts.
    positives_before = _before(profile.positives)
    idle = present & (positives_before >= _before(profile.ne_count)[:, None] / 2)
    idle &= profile.positives < positives_before / 10
    carried, carried_before = ((each * present).sum(axis=1) for each in (profile.positives, positives_before))
    network_runs = (2 * carried >= carried_before) & ~idle.any(axis=1) & (profile.ne_count >= 3)
    return habitual & ~present & (network_runs & ~turned_empty(profile))[:, None]


def _before(array: NDArray) -> NDArray:
    return np.concatenate([np.zeros_like(array[:1]), array[:-1]])
