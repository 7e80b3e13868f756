"""Loads what a model reads: a shard's KPIs and features, beside their normal. Training and scoring both come here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.detectors.stability import STABILITY_DAYS
from ml.series.grid import Floats, Grid, Mask, Singles
from ml.series.series import Normal, Series, cut
from pipelines.feed.exclusions import Exclusions
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import read_arrays, row_lists, within
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.staleness import Basis
from pipelines.lake.tables import COUNTERS, FEATURES
from pipelines.models.scope import Scope
from pipelines.normals.holidays import Holidays
from pipelines.normals.quality import Quality
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Loaded:
    """A shard's `(ne, bin, column)` without what is excluded. Grain and holiday cover the `feature_bins`."""

    scope: Scope
    values: Floats
    bins: range
    features: Floats
    feature_bins: range
    reported: Mask
    excused: Mask
    """Silence here is not the NE's own."""
    grain: Singles
    holiday: Mask
    """`(bin,)`."""
    quality: Quality

    def take(self, rows: Sequence[int]) -> "Loaded":
        by_kpi = self.values.transpose(2, 0, 1)[:, rows].transpose(1, 2, 0)
        others = {name: getattr(self, name)[rows] for name in ("features", "reported", "excused", "grain")}
        return replace(self, values=by_kpi, **others)

    def normal(self, day: int) -> Normal:
        from ml.normals.fit import fit_normal

        grid, until = self.scope.grid, self.scope.in_sample_until
        sample = cut(self.features, self.feature_bins, grid.bins(range(day - STABILITY_DAYS, day)))
        if day < until:
            own = cut(self.features, self.feature_bins, grid.bins(range(day, day + 1)))
            sample = np.where(np.isnan(sample).all(axis=1, keepdims=True), np.tile(own, (1, STABILITY_DAYS, 1)), sample)
        held = range(self.bins.start // grid.per_day, self.bins.stop // grid.per_day)
        return fit_normal(self.values, sample, grid, held, day, until if day < until else None)

    def series(
        self, bins: range, day: int, normal: Normal, context: Sequence[Mapping[str, str]], unstable: Mask
    ) -> Series:
        scope, led = self.scope, self.scope.led(bins)
        return Series(
            values=cut(self.values, self.bins, led),
            features=cut(self.features, self.feature_bins, led),
            grain=cut(self.grain, self.feature_bins, led, 0),
            holiday=np.tile(cut(self.holiday[None], self.feature_bins, led, False), (len(context), 1)),
            normal=normal,
            day=np.full(len(context), day),
            first_bin=np.full(len(context), led.start),
            lead=scope.lead,
            context=context,
            unstable=unstable,
            bad=self.quality.sides(scope, day),
            grid=scope.grid,
        )


@dataclass(frozen=True)
class SeriesLoader:
    """The tables that a model reads. Narrowed, it travels with a task."""

    grid: Grid
    counters: Snapshot
    features: Snapshot
    excluded: Exclusions
    quality: Quality
    holidays: Holidays

    @classmethod
    def for_models(cls, work: Work, elements: Elements) -> "SeriesLoader":
        """It leaves out the values that a broken feed or a verdict has spoiled."""
        return replace(cls.stored(work, elements), excluded=Exclusions.load(work, elements))

    @classmethod
    def stored(cls, work: Work, elements: Elements) -> "SeriesLoader":
        """As the lake holds it now, with nothing left out."""
        tables = work.table(COUNTERS).snapshot, work.table(FEATURES).snapshot
        return cls(work.grid, *tables, Exclusions(), Quality.load(work), Holidays.of(work, elements))

    def basis(self, version: int, day: int, bins: range, feature_bins: range) -> Basis:
        tables = [within(self.counters, self.grid, bins), within(self.features, self.grid, feature_bins)]
        settings = {
            "excluded": self.excluded.spelled(bins),
            "bad": self.quality.on(day).bad,
            "quotients": [kpi.spelled() for kpi in self.quality.quotients],
            "timezone": self.grid.timezone,
        }
        return Basis(version, tables, settings)

    def of(self, nes: Sequence[str], bins: range, feature_bins: range) -> "SeriesLoader":
        counters, features = within(self.counters, self.grid, bins), within(self.features, self.grid, feature_bins)
        narrowed = self.excluded.of(nes, bins), self.quality, self.holidays.narrowed(feature_bins)
        return SeriesLoader(self.grid, counters.holding(nes), features.holding(nes), *narrowed)

    def load(self, scope: Scope, nes: Sequence[str], bins: range, feature_bins: range) -> Loaded:
        grid, table = self.grid, self.features if scope.features else self.features.emptied()
        features, _ = read_arrays(table, grid, nes, feature_bins, scope.features)
        values, reported = read_arrays(self.counters, grid, nes, bins, scope.kpis)
        self.excluded.hide(values, nes, bins, scope.kpis)
        excused = self.excluded.excused(reported, nes, bins, scope.columns)
        for index, (part, whole) in enumerate(scope.ratios, len(scope.columns)):
            np.divide(values[..., part], values[..., whole], out=values[..., index], where=values[..., whole] > 0)
        columns = dict(zip(scope.kpis, cut(values, bins, feature_bins).transpose(2, 0, 1), strict=True))
        if lacking := [name for name in self.quality.inputs(scope.columns) if name not in columns]:
            inputs, _ = read_arrays(self.counters, grid, nes, feature_bins, lacking)
            columns |= zip(lacking, inputs.transpose(2, 0, 1), strict=True)
        known = self.quality.grain(scope, columns), self.holidays.during(feature_bins), self.quality
        return Loaded(scope, values, bins, features, feature_bins, reported, excused, *known)


def normal_columns(normal: Normal) -> Iterator[tuple[str, pa.Array]]:
    return zip(normal._fields, map(row_lists, normal), strict=True)


def normal_of(rows: pa.Table, grid: Grid, kpis: int, features: int) -> Normal:
    return Normal(*(unlisted(rows[name], shape) for name, shape in Normal.shapes(grid.per_day, kpis, features).items()))


def unlisted(column: pa.ChunkedArray, shape: tuple[int, ...]) -> np.ndarray:
    """Undoes `row_lists`."""
    return np.array(pc.list_flatten(column).to_numpy()).reshape(len(column), *shape)
