"""Loads what a model reads: a shard's KPIs beside their seasonal normal. Training and scoring both come here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ml.grid import Grid
from ml.series import Series
from ml.settings import NORMAL_DAYS
from pipelines.dense import Floats


@dataclass(frozen=True)
class Lookback:
    """Which days of `counters` the bins of other days depend on."""

    grid: Grid
    lead: int
    in_sample_until: int | None
    """Set for days that a model learns from anyway: where an NE lacks earlier days, later ones stand in."""

    def days_for(self, days: range) -> range:
        first = days.start - self.grid.days_holding(self.lead) - NORMAL_DAYS
        if self.in_sample_until is None:
            return range(first, days.stop)
        return range(first, max(days.stop, min(days.stop + NORMAL_DAYS, self.in_sample_until)))

    def series(self, values: Floats, held: range, bins: range, context: Sequence[Mapping[str, str]]) -> Series:
        """`bins` with their lead. `values` is `(ne, bin, kpi)` over the days `held`."""
        from ml.normal import seasonal_normal

        grid, first = self.grid, bins.start - self.lead
        days = range(first // grid.per_day, -(-bins.stop // grid.per_day))
        normal, spread = seasonal_normal(values, grid, held, days, self.in_sample_until)

        def cut(array: np.ndarray, first_day: int) -> np.ndarray:
            return array[:, first - first_day * grid.per_day : bins.stop - first_day * grid.per_day]

        arrays = cut(values, held.start), cut(normal, days.start), cut(spread, days.start)
        return Series(*arrays, np.full(len(values), first), self.lead, context, grid)
