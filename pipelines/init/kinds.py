"""Tells running totals, levels and peaks from counts."""

import numpy as np

from ml.series.grid import DAY_S, Floats
from pipelines.init.meanings import Meaning
from pipelines.init.sample import Sample

_FEWEST_RISES = 20
# A total that restarts each midnight falls once in 24 hourly steps, and a wrapping one more often.
_MOST_RESETS = 0.15


def running_totals(sample: Sample) -> list[int]:
    """Counters that only rise, but for falls to near nothing."""
    return [
        index
        for index, values in enumerate(sample.values)
        if _only_rises(sample, values) and not Meaning.of(sample.names[index]).kind and not is_share(values)
    ]


def _only_rises(sample: Sample, values: Floats) -> bool:
    has = ~np.isnan(values)
    same, values = np.diff(sample.ne[has]) == 0, values[has]
    before, after = values[:-1][same], values[1:][same]
    rises, falls = after > before, after < before
    if rises.sum() < _FEWEST_RISES or falls.sum() > _MOST_RESETS * rises.sum() or values.min() < 0:
        return False
    if (after[falls] > before[falls] / 2).sum() > 0.01 * rises.sum():
        return False
    # Traffic too rises all morning. Within less than a day, only steps that are small beside the level tell.
    seen_s = np.diff(sample.time_s[has])[same].sum() / len(np.unique(sample.ne[has]))
    return bool(seen_s >= 0.8 * DAY_S or np.median(1 - before[rises] / after[rises]) < 0.02)


def is_share(values: Floats) -> bool:
    """Fractions up to 1, or percentages that stay near 100."""
    present = values[~np.isnan(values)]
    if not len(present) or present.min() < 0 or present.max() > 100:
        return False
    return bool(np.median(present) >= 90 or (present.max() <= 1 and (present % 1).any()))


def level_kind(name: str, values: Floats) -> str | None:
    """`mean`, `max`, `min` or `last`; None for what is summed."""
    meaning = Meaning.of(name)
    if meaning.kind:
        return meaning.kind
    if meaning.says("state|status|current|configured|licensed"):
        return "last"
    return "mean" if is_share(values) or (values < 0).any() else None
