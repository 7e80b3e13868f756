"""What `scores` and `forecasts` share: each task loads its shard's series, span by span, for the serving model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ml.series.series import Series
from pipelines.ingest.context import Context
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import within
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import digest
from pipelines.lake.tables import NORMALS
from pipelines.models.versions import ModelVersion, serving, usable_versions
from pipelines.normals.build import build_normals, read_normal
from pipelines.normals.loader import Loaded, SeriesLoader
from pipelines.runtime.refresh import Stretch
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Shard:
    nes: Sequence[str]
    context: list[Mapping[str, str]]
    stretch: Stretch
    version: ModelVersion
    loader: SeriesLoader
    normals: Snapshot

    def spans(self, with_features: bool = True) -> Iterator[tuple[Stretch, Series, Loaded]]:
        scope, stretch = self.version.scope, self.stretch
        bins = scope.led(stretch.bins)
        loader = self.loader if with_features else replace(self.loader, features=self.loader.features.emptied())
        loaded = loader.load(scope, self.nes, bins, bins)
        for span in stretch.spans:
            normal, unstable = read_normal(self.normals, scope, self.nes, span.day)
            series = loaded.series(stretch.bins_of(span), span.day, normal, self.context, unstable)
            yield Stretch(stretch.grid, (span,), stretch.target), series, loaded


class Scoring:
    """Brings up to date all that those days' series are made of."""

    def __init__(self, work: Work, days: range) -> None:
        self.work, self.elements, self.context = work, Elements.load(work), Context.load(work)
        self.versions = usable_versions(work)
        build_normals(work, days)
        led = range(days.start - work.grid.days_holding(max(v.scope.lead for v in self.versions)), days.stop)
        self.loader, self.normals = SeriesLoader.fresh(work, self.elements, led, led), work.table(NORMALS).snapshot

    def stamp(self, day: int, stop_bin: int) -> int:
        """Of the series from the day's start to that bin."""
        grid, version = self.work.grid, serving(self.versions, day)
        bins, normals = version.scope.led(range(day * grid.per_day, stop_bin)), self.normals.by_day.get(day, ())
        rest = sorted({file.span.stamp for file in normals}), self.context.stamp(day), self.elements.stamp(stop_bin)
        return digest(version.checksums, self.loader.stamp(bins, bins), rest)

    def reads(self, day: int) -> list[Snapshot]:
        own = self.work.grid.bins(range(day, day + 1))
        bins = serving(self.versions, day).scope.led(own)
        return [*self.loader.tables(bins, bins), within(self.normals, self.work.grid, own)]

    def group(self, day: int) -> tuple[int, int]:
        return serving(self.versions, day).number, self.context.stamp(day)

    def run(self, stretch: Stretch, task: Callable[[Shard], Callable[[], list[DataFile]]]) -> list[DataFile]:
        day, grid = stretch.days.start, stretch.grid
        version, normals = serving(self.versions, day), within(self.normals, grid, grid.bins(stretch.days))
        bins, kpis = version.scope.led(stretch.bins), len(version.scope.kpis)
        values_per_ne = len(bins) * (kpis + len(version.features))
        held_per_ne = values_per_ne + kpis * (kpis + 6 * grid.per_day)

        def of_shard(nes: Sequence[str]) -> Callable[[], list[DataFile]]:
            context = [self.context.of(ne, day) for ne in nes]
            return task(Shard(nes, context, stretch, version, self.loader.of(nes, bins, bins), normals.holding(nes)))

        return self.work.write_in_shards(
            self.elements.nes_before(stretch.bins.stop), of_shard, values_per_ne, held_per_ne
        )
