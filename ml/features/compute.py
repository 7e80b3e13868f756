"""Fills in features for a shard of NEs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ml.features.catalogue import CURRENT, WEEKDAY, Feature
from ml.features.kernels import FAMILIES, fewest_present
from ml.series.grid import Floats


def compute_features(
    values: Floats,
    counters: Sequence[str],
    features: Sequence[Feature],
    window: int,
    lead: int,
    weekday: NDArray[np.integer],
    *,
    period_s: int = 3600,
) -> Floats:
    """The features of the window that ends with each bin from `lead` on: `(feature, ne, bin - lead)`, C-contiguous.

    `values` is `(ne, bin, counter)`, and is not copied if it is a view of a C-contiguous `(counter, ne, bin)` array.
    `weekday` is `(bin,)`. NaN is "no value" in and out; infinities, and bins before the first, count as that too.
    `period_s` matters only to tsfresh's `linear_trend_timewise`, whose slope is per hour.
    """
    _check(values, counters, features, window, lead, weekday)
    out = np.empty((len(features), values.shape[0], values.shape[1] - lead))
    first_row: dict[Feature, int] = {}
    asked: dict[str, dict[str, int]] = {}
    for row, feature in enumerate(features):
        if first_row.setdefault(feature, row) != row:
            continue
        if feature.statistic == WEEKDAY or feature.counter is None:
            out[row] = weekday[lead:]
            continue
        series = values[:, :, counters.index(feature.counter)]
        if feature.statistic == CURRENT:
            out[row] = series[:, lead:]
            out[row][np.isinf(out[row])] = np.nan
        elif feature.needs_tsfresh:
            from ml.features.calculators import roll

            out[row] = roll(
                feature.statistic, dict(feature.parameters), series, window, lead, fewest_present(window), period_s
            )
        else:
            asked.setdefault(feature.counter, {})[feature.statistic] = row
    for counter, row_of in asked.items():
        _run_kernels(values[:, :, counters.index(counter)], row_of, int(window), int(lead), out)
    for row, feature in enumerate(features):
        if first_row[feature] != row:
            out[row] = out[first_row[feature]]
    return out


def _run_kernels(series: Floats, row_of: dict[str, int], window: int, lead: int, out: Floats) -> None:
    series = np.ascontiguousarray(series, dtype=np.float64).view()
    # numba would compile once for read-only input, such as Arrow's, and again for writeable input.
    series.flags.writeable = False
    for statistics, kernel in FAMILIES.items():
        rows = np.array([row_of.get(statistic, -1) for statistic in statistics], dtype=np.int64)
        if rows.max() >= 0:
            kernel(series, window, lead, rows, out)


def _check(
    values: Floats,
    counters: Sequence[str],
    features: Sequence[Feature],
    window: int,
    lead: int,
    weekday: NDArray[np.integer],
) -> None:
    """The kernels check no bounds."""
    if values.ndim != 3 or values.shape[2] != len(counters):
        raise ValueError(f"values must be (ne, bin, {len(counters)} counters), not {values.shape}")
    if window < 2:
        raise ValueError(f"a window needs at least 2 bins, not {window}")
    if not 0 <= lead <= values.shape[1]:
        raise ValueError(f"lead must be from 0 to the {values.shape[1]} bins given, not {lead}")
    if len(weekday) != values.shape[1]:
        raise ValueError(f"weekday must cover all {values.shape[1]} bins, lead included, not {len(weekday)}")
    if absent := sorted({f.counter for f in features if f.counter is not None} - set(counters)):
        raise ValueError(f"the features need counters that were not given: {', '.join(absent)}")
