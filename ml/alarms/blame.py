"""Which KPIs a bin, or an episode, is about."""

import numpy as np

from ml.series.grid import Ints, Mask, Singles

WORST_FEW = 3


def worst_kpis(error: Singles) -> tuple[Ints, Mask]:
    """From `(ne, bin, kpi)` errors: each bin's worst KPIs, worst first, and which of those have a value."""
    left = np.where(np.isnan(error), -np.inf, error)
    worst, has_value = [], []
    for _ in range(min(WORST_FEW, error.shape[2])):
        worst.append(left.argmax(axis=2, keepdims=True))
        has_value.append(np.take_along_axis(left, worst[-1], axis=2) > -np.inf)
        np.put_along_axis(left, worst[-1], -np.inf, axis=2)
    return np.concatenate(worst, axis=2), np.concatenate(has_value, axis=2)


def rank_blame(kpi: Ints, error: Singles) -> list[int]:
    """From an episode's (KPI, error) entries: each blamed KPI's worst entry, the most to blame first.

    Logarithms keep one wild bin from outweighing a KPI that was wrong throughout.
    """
    if not len(kpi):
        return []
    blame = np.bincount(kpi, np.log1p(error / 4))
    ranked = np.argsort(-blame, kind="stable")[:WORST_FEW]
    # A bystander makes the worst few only because some KPI has to.
    blamed = ranked[blame[ranked] > blame[ranked[0]] / 10]
    return [int(np.where(kpi == index, error, -1).argmax()) for index in blamed]
