"""Fits the `Normal` of one day for a shard of NEs."""

import numpy as np

from ml.normals.habits import count_repeats, count_reports, lasting_change, relations, widen_for_tails
from ml.normals.seasonal import Peers, find_peers, fit_seasons
from ml.series.grid import Floats, Grid, Singles
from ml.series.series import Normal
from ml.settings import NORMAL_DAYS

# The deviations of this many values stay in the cache from one pass to the next.
_CHUNK_VALUES = 2**18
_FEATURE_SAMPLES = 64


def fit_normal(
    values: Floats, features: Floats, grid: Grid, held: range, day: int, look_ahead_until: int | None = None
) -> Normal:
    """`values` is (ne, bin, kpi) over the whole UTC days `held`; `features` (ne, bin, feature) is a sample to scale by.

    It reads only each NE's own NORMAL_DAYS days before `day`. A day before `look_ahead_until` makes up for those on
    which the NE has no value at all with later ones, up to NORMAL_DAYS on and before `look_ahead_until`.
    """
    nes, bins, kpis = values.shape
    if bins != len(held) * grid.per_day:
        raise ValueError(f"{len(held)} days are {len(held) * grid.per_day} bins, but values has {bins}")
    by_kpi = np.asarray(values, dtype=np.float64).transpose(2, 0, 1)
    peers = find_peers(grid, held, day, look_ahead_until)
    step = _CHUNK_VALUES // (NORMAL_DAYS * grid.per_day * kpis) + 1
    chunks = (slice(first, first + step) for first in range(0, nes, step))
    return Normal.joined(
        [_fit(np.ascontiguousarray(by_kpi[:, rows]), features[rows], grid, held, day, peers) for rows in chunks]
    )


def _fit(by_kpi: Floats, features: Floats, grid: Grid, held: range, day: int, peers: Peers) -> Normal:
    (kpis, nes, _), slots = by_kpi.shape, grid.per_day
    profiles, weekend, spread, waking, deviations = fit_seasons(by_kpi, grid, peers)
    reporting = (~np.isnan(deviations)).any(axis=1).sum(axis=1, dtype=np.float32)
    bins_held = reporting.sum(axis=1)
    widen_for_tails(deviations, spread)

    gain, offset, repeats = np.ones((3, nes, kpis), dtype=np.float32)
    first, stop = (min(max(edge - held.start, 0), len(held)) * slots for edge in (day - NORMAL_DAYS, day))
    # A day that may look ahead takes its habits from all the days that it was fitted to.
    last = max(stop, -(-(int(peers.later.max()) + 1) // slots) * slots)
    history = np.ascontiguousarray(by_kpi[..., first:last])
    count_reports(history, slots, reporting)
    count_repeats(history, slots, repeats)
    yesterday = np.asarray(grid.bins(range(day - 1, day)))
    seen = by_kpi[..., stop - slots : stop] if day - 1 in held else np.full((kpis, nes, slots), np.nan)
    at = grid.slot(yesterday, day)
    usual = np.where(weekend[..., grid.weekday(yesterday)], profiles[:, :, 1, at], profiles[:, :, 0, at])
    lasting_change(np.ascontiguousarray(seen.transpose(1, 0, 2)), np.ascontiguousarray(usual), gain, offset)

    by_slot = (
        np.ascontiguousarray(a.swapaxes(1, 2)) for a in (profiles[:, :, 0], profiles[:, :, 1], spread, waking, weekend)
    )
    relation = relations(deviations, bins_held)
    habits = gain, offset, repeats, relation, reporting, bins_held / slots
    return Normal._make([*by_slot, *habits, *_feature_scale(features)])


def _feature_scale(features: Floats) -> tuple[Singles, Singles]:
    """Each (ne, feature)'s median, and half the width of its middle 80%."""
    ordered = np.sort(features[:, :: features.shape[1] // _FEATURE_SAMPLES + 1].clip(-1e30, 1e30), axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1, keepdims=True) - 1, 0)
    low, median, high = (np.take_along_axis(ordered, np.rint(q * last).astype(int), 1)[:, 0] for q in (0.1, 0.5, 0.9))
    return median.astype(np.float32), np.maximum((high - low) / 2, 0.01 * np.abs(median)).astype(np.float32)
