"""The `normals` table: all that an NE's earlier days yield for a day, so that scoring need not read them again."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ml.detectors.stability import STABILITY_DAYS, judge_stability
from ml.series.grid import Mask
from ml.series.series import Normal
from ml.settings import NORMAL_DAYS
from pipelines.config.days import spanning, timestamps
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import from_floats, positions, within
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.staleness import Basis, Recipe, Stretch
from pipelines.lake.tables import NORMALS
from pipelines.models.scope import Scope
from pipelines.models.versions import ModelVersion, serving, usable_versions
from pipelines.normals.loader import SeriesLoader, normal_columns, normal_of
from pipelines.runtime.refresh import refresh
from pipelines.runtime.work import Outcome, Work

_VERSION = 1


def normals_lookback(work: Work, days: range) -> dict[str, range]:
    days, scopes = Elements.load(work).with_next_day(days), [version.scope for version in usable_versions(work)]
    history = spanning(scope.history(days) for scope in scopes)
    return {"counters": history, "feed_faults": history, "features": scopes[0].recent(days)}


def build_normals(work: Work, days: range) -> Outcome:
    table, grid, elements, versions = work.table(NORMALS), work.grid, Elements.load(work), usable_versions(work)
    loader = SeriesLoader.for_models(work, elements)

    def bins_read(days: range) -> tuple[range, range]:
        scope = serving(versions, days.start).scope
        return grid.bins(scope.history(days)), grid.bins(scope.recent(days))

    def basis(bins: range) -> Basis:
        day = bins.start // grid.per_day
        return loader.basis(_VERSION, day, *bins_read(range(day, day + 1))).plus(model=serving(versions, day).checksums)

    def compute(stretch: Stretch) -> list[DataFile]:
        version, bins = serving(versions, stretch.days.start), bins_read(stretch.days)
        values_per_ne = len(bins[0]) * len(version.scope.kpis) + len(bins[1]) * len(version.features)
        return work.write_in_shards(
            elements.nes_before(bins[0].stop),
            lambda nes: partial(_write_shard, loader.of(nes, *bins), bins, stretch, version, nes),
            values_per_ne,
        )

    def group(day: int) -> tuple[int, bool]:
        return serving(versions, day).number, day < versions[0].scope.in_sample_until

    # A forecast made at midnight needs the next day's, and a need to retrain shows there first.
    whole_days = grid.bins(range(elements.days.start, elements.due.stop // grid.per_day + 1))
    return refresh(work, table, elements.with_next_day(days), whole_days, Recipe((), basis, compute, group))


def read_normal(normals: Snapshot, scope: Scope, nes: Sequence[str], day: int) -> tuple[Normal, Mask]:
    """With which NEs are unstable. An NE without a row has no history."""
    grid, sizes = scope.grid, (len(scope.kpis), len(scope.features))
    rows = within(normals, grid, grid.bins(range(day, day + 1))).read(["ne", "unstable", *Normal._fields], nes)
    normal, place = normal_of(rows, grid, *sizes), np.full(len(nes), len(rows))
    place[positions(rows["ne"], pa.array(nes, pa.string()))] = np.arange(len(rows))
    if len(rows) < len(nes):
        from ml.normals.fit import fit_normal

        values, features = (np.full((1, NORMAL_DAYS * grid.per_day, size), np.nan) for size in sizes)
        normal = Normal.joined([normal, fit_normal(values, features, grid, range(day - NORMAL_DAYS, day), day)])
    return normal.take(place), np.append(rows["unstable"].to_numpy().astype(bool), False)[place]


def _write_shard(
    loader: SeriesLoader, bins: tuple[range, range], stretch: Stretch, version: ModelVersion, nes: Sequence[str]
) -> list[DataFile]:
    model, grid, files = version.load(), stretch.grid, []
    loaded = loader.load(version.scope, nes, *bins)
    for span in stretch.spans:
        normal, before = loaded.normal(span.day), grid.bins(range(span.day - STABILITY_DAYS, span.day))
        series = loaded.series(before, span.day, normal, [{}] * len(nes), np.zeros(len(nes), dtype=bool))
        unstable, confidence = judge_stability(model.confidence(series))
        columns = {"ne": nes, "time": timestamps([span.start_s] * len(nes)), **dict(normal_columns(normal))}
        rows = pa.table(columns | {"confidence": from_floats(confidence), "unstable": unstable})
        files.append(stretch.target.write(rows.filter(normal.days_held > 0), span))
    return files
