"""The bins that `harm` found, for `scores` to show too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Ints, Mask
from pipelines.config.days import seconds
from pipelines.lake.spans import digest
from pipelines.lake.tables import HARM
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class HarmedBins:
    """In the order of time."""

    nes: pa.Array
    bins: Ints

    @classmethod
    def load(cls, work: Work) -> "HarmedBins":
        rows = work.table(HARM).snapshot.read(["ne", "time", "known_at"])
        rows = rows.sort_by([("time", "ascending"), ("ne", "ascending")])
        bins = work.grid.bin_at(seconds(rows["time"]))
        # A score must not look ahead, so the faint start of a fault keeps its own.
        at_once = work.grid.bin_at(seconds(rows["known_at"])) == bins + 1
        return cls(rows["ne"].filter(at_once).combine_chunks(), bins[at_once])

    def stamp(self, bins: range) -> int:
        own = self._within(bins)
        return digest(self.nes[own].to_pylist(), self.bins[own].tolist())

    def mask(self, nes: Sequence[str], bins: range) -> Mask:
        own, harmed = self._within(bins), np.zeros((len(nes), len(bins)), dtype=bool)
        rows = pc.index_in(self.nes[own], pa.array(nes, pa.string())).fill_null(-1).to_numpy()
        harmed[rows[rows >= 0], self.bins[own][rows >= 0] - bins.start] = True
        return harmed

    def _within(self, bins: range) -> slice:
        return slice(*np.searchsorted(self.bins, [bins.start, bins.stop]).tolist())
