"""Injects faults into a domain's own days, so that networks can be trained and judged without labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ml.features.catalogue import Feature
from ml.features.compute import compute_features
from ml.series.grid import Floats, Ints
from ml.series.series import Series

_SLOW_SHARE = 0.4
# Of the sudden faults: those that strike the traffic, and those that scale values, the former among them.
_TRAFFIC_SHARE, _SCALED_SHARE = 0.3, 0.7
# A KPI whose normal swings by this share over the day follows the traffic.
_SWING = 0.1


def inject_faults(series: Series, spread: Floats, pace: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """The values with faults, and for how many bins each (row, bin)'s has lasted. `pace` is the smoothing, in bins."""
    rows, bins, kpis = series.values.shape
    values, lasted = series.values.copy(), np.zeros((rows, bins), dtype=np.int64)
    profile = np.nan_to_num(series.normal.ordinary.astype(np.float64))
    follows_traffic = profile.std(axis=1) > _SWING * np.abs(profile.mean(axis=1))
    for row in range(rows):
        start = int(rng.integers(series.lead // 2, series.lead + min(4 * pace, bins - series.lead)))
        while start < bins:
            slow = rng.random() < _SLOW_SHARE
            if slow:
                length = int(rng.integers(15, 60))
                depth = np.arange(1, length + 1) / length
            else:
                length = int(rng.integers(2 * pace, 8 * pace))
                depth = np.ones(length)
            during = np.s_[row, start : start + length]
            depth = depth[: bins - start, None]
            # What declines slowly is most often the traffic.
            manner = rng.random() ** (2 if slow else 1)
            struck = rng.permutation(kpis) < round(kpis ** rng.random())
            if manner < _TRAFFIC_SHARE and follows_traffic[row].any():
                struck = follows_traffic[row]
            if manner < _SCALED_SHARE:
                values[during] *= 1 + struck * depth * (_factor(rng) - 1)
            else:
                values[during] += struck * depth * spread[during] * rng.uniform(3, 20, kpis)
            lasted[during] = np.arange(1, len(depth) + 1)
            start += length + int(rng.integers(2 * pace, 6 * pace))
    return values, lasted


def _factor(rng: np.random.Generator) -> float:
    """Mostly a fall, at times to nothing; otherwise a surge."""
    if rng.random() < 0.75:
        return max(rng.uniform(-0.1, 0.7), 0)
    return rng.uniform(1.5, 4)


def with_values(
    series: Series, values: Floats, kpis: Sequence[str], features: Sequence[Feature], window: int
) -> Series:
    """Ratios and built-in features follow. A feature's window may reach back past the lead, so it moves by a delta."""
    for index, name in enumerate(kpis):
        if "/" in name:
            part, whole = (values[..., kpis.index(counter)] for counter in name.split("/"))
            values[..., index] = np.minimum(part / np.where(whole > 0, whole, np.nan), 1)
    moved = [index for index, f in enumerate(features) if f.counter in kpis and not f.needs_tsfresh]
    chosen, weekday = [features[index] for index in moved], np.zeros(values.shape[1], dtype=np.int64)
    before, after = (compute_features(v, kpis, chosen, window, 0, weekday) for v in (series.values, values))
    changed = series.features.copy()
    changed[..., moved] += np.nan_to_num(after - before).transpose(1, 2, 0)
    return replace(series, values=values, features=changed)
