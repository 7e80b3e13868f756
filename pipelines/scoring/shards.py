"""What `scores` and `forecasts` share: each task loads its shard's series, span by span, for the serving model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ml.series.series import Series
from pipelines.ingest.context import Context
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import within
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.staleness import Basis, Stretch
from pipelines.lake.tables import NORMALS
from pipelines.models.versions import ModelVersion, serving, usable_versions
from pipelines.normals.build import read_normal
from pipelines.normals.loader import Loaded, SeriesLoader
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


def scoring_lookback(work: Work, days: range) -> dict[str, range]:
    lead_days = work.grid.days_holding(max(version.scope.lead for version in usable_versions(work)))
    led = range(days.start - lead_days, days.stop)
    return {"counters": led, "feed_faults": led, "features": led, "normals": days, "harm": days}


class Scoring:
    """All that the series of any day are made of."""

    def __init__(self, work: Work) -> None:
        self.work, self.elements, self.context = work, Elements.load(work), Context.load(work)
        self.versions = usable_versions(work)
        self.loader, self.normals = SeriesLoader.for_models(work, self.elements), work.table(NORMALS).snapshot

    def basis(self, step_version: int, bins: range) -> Basis:
        """Of the series in some bins, from the start of a day on."""
        grid = self.work.grid
        day = bins.start // grid.per_day
        version = serving(self.versions, day)
        led = version.scope.led(bins)
        return self.loader.basis(step_version, day, led, led).plus(
            within(self.normals, grid, grid.bins(range(day, day + 1))),
            model=version.checksums,
            context=self.context.stamp(day),
            nes=self.elements.stamp(bins.stop),
        )

    def group(self, day: int) -> tuple[int, int, int]:
        return serving(self.versions, day).number, self.context.stamp(day), self.loader.quality.on(day).first_day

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
