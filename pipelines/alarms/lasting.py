"""Reads whether a fault that never becomes normal is still there."""

from dataclasses import dataclass

import numpy as np

from ml.alarms.episodes import held_after_bins
from ml.alarms.lasting import LastingFault, find_lasting_fault, still_faulty
from ml.series.grid import Floats, Ints, Mask
from pipelines.lake.snapshot import Snapshot
from pipelines.models.scope import Scope
from pipelines.models.versions import ModelVersion, serving
from pipelines.normals.build import read_normal
from pipelines.normals.loader import SeriesLoader

# A single good bin of a quiet night is no recovery.
_RECOVERY_S = 3 * 3600


@dataclass(frozen=True)
class LastingFaults:
    loader: SeriesLoader
    normals: Snapshot
    versions: list[ModelVersion]

    def find(self, ne: str, first_bin: int) -> tuple[str, float] | None:
        """The KPI that holds the episode which began then, and the depth of its fault."""
        scope = self._reading(first_bin)
        bins = range(first_bin, first_bin + held_after_bins(scope.grid))
        hold: LastingFault | None = find_lasting_fault(
            *self._read(ne, first_bin, bins),
            self.loader.quality.sides(scope, first_bin // scope.grid.per_day).astype(int),
        )
        return hold and (scope.kpis[hold.kpi], hold.depth)

    def faulty(self, ne: str, first_bin: int, kpi: str, depth: float, bins: Ints) -> tuple[Mask, Mask]:
        """Over the last few hours, and in the bin itself."""
        scope = self._reading(first_bin)
        window, index = -(-_RECOVERY_S // scope.grid.period_s), scope.kpis.index(kpi)
        held = range(max(int(bins[0]) - window, first_bin), int(bins[-1]) + 1)
        values, normal, _ = self._read(ne, first_bin, held)
        lately, now = (still_faulty(values[:, index], normal[:, index], depth, width) for width in (window, 1))
        return lately[at := np.maximum(bins - held.start, 0)], now[at]

    def _reading(self, first_bin: int) -> Scope:
        return serving(self.versions, first_bin // self.loader.grid.per_day).scope

    def _read(self, ne: str, first_bin: int, bins: range) -> tuple[Floats, Floats, Floats]:
        """Values, normal and spread: (bin, kpi)."""
        scope, grid = self._reading(first_bin), self.loader.grid
        own, _ = read_normal(self.normals, scope, [ne], day := first_bin // grid.per_day)
        slots = grid.slot(np.asarray(bins), day)
        normal = np.where(own.weekend[0, grid.weekday(bins)], own.resting[0, slots], own.ordinary[0, slots])
        return self.loader.load(scope, [ne], bins, range(0)).values[0], normal, own.spread[0, slots].astype(np.float64)
