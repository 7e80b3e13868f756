"""Reads whether a fault that never becomes normal is still there."""

from dataclasses import dataclass

import numpy as np

from ml.alarms.episodes import held_after_bins
from ml.alarms.lasting import Hold, find_hold, still_faulty
from ml.grid import Floats, Ints, Mask
from pipelines.lake.snapshot import Snapshot
from pipelines.normals import read_normal
from pipelines.series import Shelf
from pipelines.training.reading import Reading
from pipelines.training.versions import ModelVersion, serving

# A single good bin of a quiet night is no recovery.
_RECOVERY_S = 3 * 3600


@dataclass(frozen=True)
class Holds:
    shelf: Shelf
    normals: Snapshot
    versions: list[ModelVersion]

    def find(self, ne: str, first_bin: int) -> tuple[str, float] | None:
        """The KPI that holds the episode which began then, and the depth of its fault."""
        reading = self._reading(first_bin)
        bins = range(first_bin, first_bin + held_after_bins(reading.grid))
        hold: Hold | None = find_hold(*self._read(ne, first_bin, bins), self.shelf.quality.sides(reading).astype(int))
        return hold and (reading.kpis[hold.kpi], hold.depth)

    def faulty(self, ne: str, first_bin: int, kpi: str, depth: float, bins: Ints) -> tuple[Mask, Mask]:
        """Over the last few hours, and in the bin itself."""
        reading = self._reading(first_bin)
        window, index = -(-_RECOVERY_S // reading.grid.period_s), reading.kpis.index(kpi)
        held = range(max(int(bins[0]) - window, first_bin), int(bins[-1]) + 1)
        values, normal, _ = self._read(ne, first_bin, held)
        lately, now = (still_faulty(values[:, index], normal[:, index], depth, width) for width in (window, 1))
        return lately[at := np.maximum(bins - held.start, 0)], now[at]

    def _reading(self, first_bin: int) -> Reading:
        return serving(self.versions, first_bin // self.shelf.grid.per_day).reading

    def _read(self, ne: str, first_bin: int, bins: range) -> tuple[Floats, Floats, Floats]:
        """Values, normal and spread: (bin, kpi)."""
        reading, grid = self._reading(first_bin), self.shelf.grid
        own, _ = read_normal(self.normals, reading, [ne], day := first_bin // grid.per_day)
        slots = grid.slot(np.asarray(bins), day)
        normal = np.where(own.weekend[0, grid.weekday(bins)], own.resting[0, slots], own.ordinary[0, slots])
        return self.shelf.load(reading, [ne], bins, range(0)).values[0], normal, own.spread[0, slots].astype(np.float64)
