"""The `features` table. Each task reads its shard's counters and writes its own files."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import pyarrow as pa

from ml.features.catalogue import Feature
from pipelines.features.choice import chosen_features, feature_window
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import from_floats, read_arrays, within, write_arrays
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.staleness import Basis, Recipe, Stretch
from pipelines.lake.tables import COUNTERS, FEATURES, REAL
from pipelines.models.versions import model_versions
from pipelines.runtime.refresh import refresh
from pipelines.runtime.work import Outcome, Work

_VERSION = 1


def features_lookback(work: Work, days: range) -> dict[str, range]:
    _, lead = _features_and_lead(work)
    return {"counters": range(days.start - work.grid.days_holding(lead), days.stop)}


def build_features(work: Work, days: range) -> Outcome:
    table, grid, elements = work.table(FEATURES), work.grid, Elements.load(work)
    (features, lead), window, counters = _features_and_lead(work), feature_window(work), work.table(COUNTERS).snapshot
    settings = {"features": list(map(asdict, features)), "window": window, "timezone": grid.timezone}

    def basis(bins: range) -> Basis:
        return Basis(_VERSION, [within(counters, grid, range(bins.start - lead, bins.stop))], settings)

    def compute(stretch: Stretch) -> list[DataFile]:
        held = range(stretch.bins.start - lead, stretch.bins.stop)
        nes, values_per_ne = elements.nes_before(held.stop), len(held) * len(features)
        write = partial(_write_shard, within(counters, grid, held), stretch, features, window, lead)
        return work.write_in_shards(nes, lambda shard: partial(write, shard), values_per_ne, 2 * values_per_ne)

    fields = [pa.field(feature.column, REAL) for feature in features]
    return refresh(work, table, days, elements.due, Recipe(fields, basis, compute))


def _features_and_lead(work: Work) -> tuple[tuple[Feature, ...], int]:
    """A model goes on reading its columns after the features have been chosen again."""
    still_read = (feature for version in model_versions(work) for feature in version.features)
    features = tuple(dict.fromkeys([*chosen_features(work), *still_read]))
    return features, max(feature.history_bins(feature_window(work)) for feature in features)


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
