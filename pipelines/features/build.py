"""The `features` table. Each task reads its shard's counters and writes its own files."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from ml.features.catalogue import Feature
from pipelines.counters.build import fresh_counters
from pipelines.features.choice import chosen_features, feature_window
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import from_floats, read_arrays, within, write_arrays
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import digest
from pipelines.lake.tables import FEATURES, REAL
from pipelines.models.versions import model_versions
from pipelines.runtime.refresh import Recipe, Stretch, refresh, yielding
from pipelines.runtime.work import Outcome, Work


@yielding
def build_features(work: Work, days: range) -> Outcome:
    table, grid, elements = work.table(FEATURES), work.grid, Elements.load(work)
    # A model goes on reading its columns after the features have been chosen again.
    still_read = (feature for version in model_versions(work) for feature in version.features)
    features, window = tuple(dict.fromkeys([*chosen_features(work), *still_read])), feature_window(work)
    lead = max(feature.history_bins(window) for feature in features)
    counters = fresh_counters(work, elements, range(days.start - grid.days_holding(lead), days.stop))
    rules = digest(features, window, grid.timezone)

    def stamp(day: int, until_s: int) -> int:
        return digest(rules, counters.between(int(grid.start_s(day * grid.per_day - lead)), until_s).stamp())

    def reads(day: int) -> list[Snapshot]:
        return [within(counters, grid, range(day * grid.per_day - lead, (day + 1) * grid.per_day))]

    def compute(stretch: Stretch) -> list[DataFile]:
        held = range(stretch.bins.start - lead, stretch.bins.stop)
        nes, values_per_ne = elements.nes_before(held.stop), len(held) * len(features)
        write = partial(_write_shard, within(counters, grid, held), stretch, features, window, lead)
        return work.write_in_shards(nes, lambda shard: partial(write, shard), values_per_ne, 2 * values_per_ne)

    fields = [pa.field(feature.column, REAL) for feature in features]
    return refresh(work, table, days, elements.due, Recipe(fields, stamp, reads, compute))


def _write_shard(
    counters: Snapshot, stretch: Stretch, features: Sequence[Feature], window: int, lead: int, nes: Sequence[str]
) -> list[DataFile]:
    from ml.features.compute import compute_features

    grid, held = stretch.grid, range(stretch.bins.start - lead, stretch.bins.stop)
    names = list(dict.fromkeys(feature.counter for feature in features if feature.counter))
    values, reported = read_arrays(counters, grid, nes, held, names)
    computed = compute_features(values, names, features, window, lead, grid.weekday(held), period_s=grid.period_s)
    columns = {feature.column: from_floats(cells.ravel()) for feature, cells in zip(features, computed, strict=True)}
    return write_arrays(stretch, nes, reported[:, lead:], columns)
