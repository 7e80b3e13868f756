"""Finds where a counter changed its unit or turned null for a whole fleet at once.

Each rule errs towards the network: bad data taken for an outage wakes someone, but the reverse hides one.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ml.grid import Floats, Ints, Mask

# Bits and bytes, seconds and minutes, fractions and percent, and the decimal and binary prefixes.
_UNITS = np.array([8, 60, 100, 125, 1e3, 3600, 8e3, 6e4, 125e3, 1e6, 8e6, 1e9, 8e9])
# How far, as a logarithm, a step may lie from a unit. A network can move by 8; by 60 in step it hardly does.
_TOLERANCES = np.where(_UNITS < 60, 0.12, 0.3)
_FEWEST_NES = 5


@dataclass(frozen=True)
class Profile:
    """One source over the bins that it delivered. The last four are `(bin, counter)`."""

    bins: Ints
    ne_count: Ints
    values: Floats
    positives: Floats
    log_mean: Floats
    log_sd: Floats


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


def unit_changes(profile: Profile) -> Floats:
    """`(bin, counter)`: the new unit's factor, where every NE moved by it and the other counters stood still."""
    steps = level_steps(profile)
    dense = np.isfinite(steps) & (np.abs(profile.positives / np.maximum(_before(profile.positives), 1) - 1) <= 0.15)
    jumped = np.abs(steps) > np.log(4)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        rhythm = np.nanmedian(np.where(dense & ~jumped, steps, np.nan), axis=1, keepdims=True)
    # A volume follows the day's rhythm from one bin to the next, and a ratio does not.
    off = np.fmin(*(np.abs(np.abs(step)[..., None] - np.log(_UNITS)) for step in (steps, steps - rhythm)))
    same_shape = np.abs(profile.log_sd - _before(profile.log_sd)) <= 0.1 + 0.25 * _before(profile.log_sd)
    changed = dense & same_shape & (off <= _TOLERANCES).any(axis=2)

    common = _before(profile.positives) >= 0.8 * _before(profile.ne_count)[:, None]
    upset = common & ~changed & (~(np.abs(steps) < np.log(2)) | (profile.positives < _before(profile.positives) / 2))
    calm = (upset.sum(axis=1) <= 0.1 * common.sum(axis=1)) & (2 * changed.sum(axis=1) <= dense.sum(axis=1))
    factor = _UNITS[np.nan_to_num(off, nan=np.inf).argmin(axis=2)] ** np.sign(np.nan_to_num(steps))
    return np.where(changed & calm[:, None], factor, np.nan)


def has_values(profile: Profile) -> Mask:
    """`(bin, counter)`: more than the odd NE gave one."""
    return profile.values > 0.02 * profile.ne_count[:, None]


def turned_null(profile: Profile, per_day: int) -> Mask:
    """`(bin, counter)`: NEs still report, but no longer a counter that they gave throughout the day before."""
    present = has_values(profile)
    now, day_before = np.arange(len(present)), np.searchsorted(profile.bins, profile.bins - per_day)
    # A ratio that only a few NEs have can lack a value by chance.
    well_filled = present & (profile.values >= np.minimum(10, 0.7 * profile.ne_count[:, None]))
    seen = np.concatenate([np.zeros((1, present.shape[1])), well_filled.cumsum(axis=0)])
    habitual = (seen[now] - seen[day_before] >= np.maximum(0.9 * (now - day_before), 2)[:, None]) & _before(present)
    # Without traffic, a mean throughput has no value either.
    carried = (profile.positives * present).sum(axis=1)
    carried_before = (_before(profile.positives) * present).sum(axis=1)
    network_runs = np.where(present.any(axis=1), 2 * carried >= carried_before, profile.ne_count >= 3)
    return habitual & ~present & network_runs[:, None]


def _before(array: NDArray) -> NDArray:
    return np.concatenate([np.zeros_like(array[:1]), array[:-1]])
