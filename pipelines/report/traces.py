"""An NE's KPIs beside the band in which the model expects them."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from ml.series.grid import Floats, Ints
from ml.series.scaling import Scaler
from pipelines.config.days import overlap
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import read_arrays
from pipelines.lake.tables import COUNTERS, NORMALS, SCORES
from pipelines.models.scope import Scope
from pipelines.models.versions import model_versions, serving
from pipelines.normals.build import read_normal
from pipelines.normals.loader import SeriesLoader
from pipelines.report.window import Window
from pipelines.runtime.work import Work

BAND_SPREADS = 2.0


class Trace(NamedTuple):
    time_s: Ints
    values: Floats
    low: Floats
    normal: Floats
    high: Floats

    def excursion(self, start_s: int, stop_s: int) -> float:
        """How far it strays from the normal in that time, in half widths of the band."""
        half = np.where(self.values < self.normal, self.normal - self.low, self.high - self.normal)
        during = (start_s <= self.time_s) & (self.time_s < stop_s) & (half > 0)
        return float(np.fmax.reduce(np.abs(self.values - self.normal)[during] / half[during], initial=0))


class Tracer:
    def __init__(self, work: Work, elements: Elements) -> None:
        self.work, self.elements, self.versions = work, elements, model_versions(work)

    @cached_property
    def loader(self) -> SeriesLoader:
        return SeriesLoader.stored(self.work, self.elements)

    def kpis(self, ne: str, window: Window, also: Iterable[str] = ()) -> dict[str, Trace]:
        """All that the models of those days read, found ratios included; then those of `also`, with no band."""
        grid, bins, counters = self.work.grid, self._bins(window), self.work.table(COUNTERS).snapshot
        traces = self._modelled(ne, window) if self.versions else {}
        others = [name for name in dict.fromkeys(also) if name not in traces and name in counters.schema.names]
        if others:
            values, unknown = read_arrays(counters, grid, [ne], bins, others)[0][0], np.full(len(bins), np.nan)
            for name, own in zip(others, values.T, strict=True):
                traces[name] = Trace(grid.start_s(bins), own, unknown, unknown, unknown)
        return traces

    def _modelled(self, ne: str, window: Window) -> dict[str, Trace]:
        grid, bins, lines = self.work.grid, self._bins(window), dict[str, Floats]()
        for day in range(bins.start // grid.per_day, grid.days_holding(bins.stop)):
            own, (scope, of_day) = np.asarray(overlap(bins, grid.bins(range(day, day + 1)))), self._day(ne, day)
            for index, name in enumerate(scope.kpis):
                if name not in lines:
                    lines[name] = np.full((len(of_day), len(bins)), np.nan)
                lines[name][:, own - bins.start] = of_day[:, own % grid.per_day, index]
        return {name: Trace(grid.start_s(bins), *own) for name, own in lines.items()}

    def score(self, ne: str, window: Window) -> tuple[Ints, Floats]:
        grid, bins = self.work.grid, self._bins(window)
        scores = read_arrays(self.work.table(SCORES).snapshot, grid, [ne], bins, ["score"])[0]
        return grid.start_s(bins), scores[0, :, 0]

    def _bins(self, window: Window) -> range:
        first, last = self.work.grid.bin_at(np.array([window.start_s, window.stop_s - 1])).tolist()
        return range(first, last + 1)

    def _day(self, ne: str, day: int) -> tuple[Scope, Floats]:
        """Values, low, normal and high: (4, bin, kpi)."""
        import torch

        from ml.series.frame import Frame

        version, bins = serving(self.versions, day), self.work.grid.bins(range(day, day + 1))
        scope, scaler = version.scope, Scaler(**safetensors.numpy.load(version.file("scaler.safetensors")))
        normal, unstable = read_normal(self.work.table(NORMALS).snapshot, scope, [ne], day)
        loaded = self.loader.load(scope, [ne], scope.led(bins), scope.led(bins))
        frame = Frame.of(loaded.series(bins, day, normal, [{}], unstable), scaler)
        # Any value on a KPI's good side is expected, and a band without an edge would hide its normal.
        low, high = (
            frame.values(torch.tensor(side * BAND_SPREADS), edge.where(edge.isfinite(), frame.normal))
            for side, edge in ((-1, frame.low), (1, frame.high))
        )
        band = torch.stack([low, frame.normal, high]).masked_fill(~frame.known, torch.nan)
        return scope, np.concatenate([loaded.values, band[:, 0].numpy()])[:, scope.lead :]
