"""The `profile` table: a few sums over each source's NEs, for each bin and counter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.feed import Profile, Roles, fleet_sums
from ml.series.grid import Floats, Grid, Ints
from pipelines.config.days import seconds, timestamps
from pipelines.counters.meaning import resolve_meaning, watched
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.arrays import positions, read_arrays, row_lists, within
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import Span
from pipelines.lake.staleness import Basis, Recipe, Stretch
from pipelines.lake.tables import COUNTERS, PROFILE
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.refresh import refresh
from pipelines.runtime.work import Outcome, Work

_VERSION = 1
_STATISTICS = ("values", "positives", "log_mean", "log_sd")


@dataclass(frozen=True)
class Followed:
    """The counters behind the watched KPIs and the traffic, which says whether the network runs."""

    counters: list[str]
    traffic: list[str]
    graded: list[str]

    @classmethod
    def of(cls, work: Work) -> "Followed":
        meaning, column, domain = resolve_meaning(work), CounterNames.load(work).column, work.domain
        traffic = meaning.behind([column(domain.traffic)] if domain.traffic else [])
        computed = {kpi.name for kpi in meaning.derived}
        graded = computed.intersection(column(name) for name, kpi in domain.kpis.items() if kpi.bad != "both")
        return cls(meaning.behind([*watched(work), *traffic]), traffic, meaning.behind(graded))

    def roles(self, counters: Sequence[str]) -> Roles:
        return Roles(np.isin(counters, self.traffic), np.isin(counters, self.graded))


def build_profile(work: Work) -> Outcome:
    """Of the days that `counters` holds."""
    table, grid, elements = work.table(PROFILE), work.grid, Elements.load(work)
    if not elements.due:
        return Outcome()
    counters, followed = work.table(COUNTERS).snapshot, Followed.of(work)
    columns = followed.counters

    def basis(bins: range) -> Basis:
        return Basis(_VERSION, [within(counters, grid, bins)], {"counters": columns})

    def of_span(stretch: Stretch, span: Span) -> DataFile:
        bins, parts = stretch.bins_of(span), []
        due = elements.nes_before(bins.stop)
        for source in elements.delivered:
            nes = [ne for ne in due if elements.first_source[ne] == source]
            task = partial(_sums, within(counters, grid, bins), grid, bins, columns)
            if shards := run_on_threads([partial(task, s) for s in work.shards(nes, 2 * len(bins) * len(columns))]):
                ne_count, sums = (np.sum(each, axis=0) for each in zip(*shards, strict=True))
                parts.append(_rows(source, grid.start_s(bins), columns, ne_count, sums))
        return stretch.target.write(pa.concat_tables(parts) if parts else pa.table({"time": timestamps([])}), span)

    days = range(min(counters.by_day, default=0), max(counters.by_day, default=-1) + 1)
    recipe = Recipe((), basis, lambda stretch: [of_span(stretch, span) for span in stretch.spans], recalls=False)
    # It is no partitioned asset, so it has no days to show.
    return replace(refresh(work, table, days, elements.due, recipe), stored={})


def read_profile(profile: Snapshot, grid: Grid, source: str, bins: range) -> tuple[list[str], Profile]:
    rows = within(profile, grid, bins).read(where=pc.field("source") == source).sort_by("time")
    listed = pc.list_flatten(rows["counters"])
    counters = listed.unique()
    cells = pc.list_parent_indices(rows["counters"]).to_numpy(), positions(listed, counters)
    arrays = np.zeros((len(_STATISTICS), len(rows), len(counters)))
    for array, name in zip(arrays, _STATISTICS, strict=True):
        array[cells] = pc.list_flatten(rows[name]).to_numpy()
    return counters.to_pylist(), Profile(grid.bin_at(seconds(rows["time"])), rows["ne_count"].to_numpy(), *arrays)


def _sums(counters: Snapshot, grid: Grid, bins: range, columns: list[str], nes: Sequence[str]) -> tuple[Ints, Floats]:
    values, reported = read_arrays(counters, grid, nes, bins, columns)
    return reported.sum(axis=0), fleet_sums(values)


def _rows(source: str, time_s: Ints, columns: list[str], ne_count: Ints, sums: Floats) -> pa.Table:
    values, positives, logs, squares = sums
    mean = logs / np.maximum(positives, 1)
    sd = np.sqrt(np.maximum(squares / np.maximum(positives, 1) - mean**2, 0))
    arrays = (values.astype(np.int64), positives.astype(np.int64), mean, sd)
    keys = {"source": [source] * len(time_s), "time": timestamps(time_s), "ne_count": ne_count}
    lists = {name: row_lists(array) for name, array in zip(_STATISTICS, arrays, strict=True)}
    return pa.table(keys | {"counters": [columns] * len(time_s)} | lists).filter(ne_count > 0)
