"""Reads whether a fault that never becomes normal is still there."""

import math
from dataclasses import dataclass

import numpy as np

from ml.alarms import policy
from ml.alarms.lasting import deciding_bins, find_lasting_fault, still_faulty
from ml.series.grid import Floats, Ints, Mask
from pipelines.lake.snapshot import Snapshot
from pipelines.models.scope import Scope
from pipelines.models.versions import ModelVersion, serving
from pipelines.normals.build import read_normal
from pipelines.normals.loader import SeriesLoader


@dataclass(frozen=True)
class LastingFaults:
    loader: SeriesLoader
    normals: Snapshot
    versions: list[ModelVersion]

    def find(self, ne: str, first_bin: int) -> tuple[str, float] | None:
        """The KPI that must recover before the episode which began then can end, and the depth of its fault."""
        scope = self._scope(first_bin)
        values, normal, spread = self._read(ne, first_bin, deciding_bins(scope.grid, first_bin))
        bad = self.loader.quality.sides(scope, first_bin // scope.grid.per_day).astype(int)
        fault = find_lasting_fault(values, normal, spread, bad)
        return (scope.kpis[fault.kpi], fault.depth) if fault else None

    def faulty(self, ne: str, first_bin: int, kpi: str, depth: float, bins: Ints) -> tuple[Mask, Mask]:
        """Over the last few hours, and in the bin itself."""
        scope = self._scope(first_bin)
        window, index = math.ceil(policy.RECOVERY_S / scope.grid.period_s), scope.kpis.index(kpi)
        read = range(max(int(bins[0]) - window, first_bin), int(bins[-1]) + 1)
        values, normal, _ = self._read(ne, first_bin, read)
        lately, now = (still_faulty(values[:, index], normal[:, index], depth, width) for width in (window, 1))
        rows = np.maximum(bins - read.start, 0)
        return lately[rows], now[rows]

    def _scope(self, first_bin: int) -> Scope:
        return serving(self.versions, first_bin // self.loader.grid.per_day).scope

    def _read(self, ne: str, first_bin: int, bins: range) -> tuple[Floats, Floats, Floats]:
        """Values, normal and spread: (bin, kpi)."""
        scope, grid = self._scope(first_bin), self.loader.grid
        day = first_bin // grid.per_day
        own, _ = read_normal(self.normals, scope, [ne], day)
        slots = grid.slot(np.asarray(bins), day)
        normal = np.where(own.weekend[0, grid.weekday(bins)], own.resting[0, slots], own.ordinary[0, slots])
        return self.loader.load(scope, [ne], bins, range(0)).values[0], normal, own.spread[0, slots].astype(np.float64)
