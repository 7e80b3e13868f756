"""The `counters` table: readings on the grid, with the KPIs, validated before each commit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from pipelines.config.days import timestamps
from pipelines.counters.binning import KEYS, MARGIN_BINS, to_bins
from pipelines.counters.checks.results import Validation
from pipelines.counters.checks.summary import summarise
from pipelines.counters.meaning import Meaning, resolve_meaning
from pipelines.ingest.elements import Elements, still_counts
from pipelines.ingest.ledger import Unused
from pipelines.lake.arrays import from_floats, within
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.staleness import Basis, Recipe, Stretch, find_stale
from pipelines.lake.tables import COUNTERS, READINGS, REAL
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.refresh import refresh
from pipelines.runtime.work import Outcome, Work

_VERSION = 1


def build_counters(work: Work, days: range) -> Outcome:
    table, elements = work.table(COUNTERS), Elements.load(work)
    if not elements.due:
        return Outcome()
    validation = Validation(work, elements)
    outcome = refresh(work, table, days, elements.due, replace(_recipe(work), approve=validation.approve))
    return replace(outcome, checks=validation.failures(work.table(COUNTERS).snapshot, days))


def stale_counter_days(work: Work) -> set[int]:
    """The days with readings that `counters` does not show."""
    counters, elements = work.table(COUNTERS).snapshot, Elements.load(work)
    return {span.day for span in find_stale(counters, work.grid, elements.days, elements.due, _recipe(work))[0]}


def _recipe(work: Work) -> Recipe:
    grid, readings = work.grid, work.table(READINGS).snapshot
    meaning = resolve_meaning(work)
    settings = {
        "grid": [grid.period_s, grid.phase_s],
        "sources": [meaning.rules[index].spelled() for index in sorted(set(meaning.rules_of.values()))],
        "kpis": [kpi.spelled() for kpi in meaning.kpis],
    }
    unused = Unused(work)
    has_totals = any("total" in source.kinds.values() for source in meaning.rules)

    def read_from(first_bin: int) -> int:
        """Only running totals make a day depend on the one before."""
        return max(first_bin - MARGIN_BINS, 0 if has_totals else first_bin - first_bin % grid.per_day)

    def basis(bins: range) -> Basis:
        read = within(readings, grid, range(read_from(bins.start), bins.stop))
        return Basis(_VERSION, [read], settings | {"out of use": unused.between(*read.time_range_s or (0, 0))})

    def compute(stretch: Stretch) -> list[DataFile]:
        tasks = []
        for span in stretch.spans:
            bins = stretch.bins_of(span)
            rows = within(readings, grid, range(read_from(bins.start), bins.stop))
            nes = _nes_in(rows)
            values_per_ne = sum(file.rows for file in rows.files) * (len(meaning.counters) + 8) * 2 // max(len(nes), 1)
            task = partial(_write_shard, rows, Stretch(grid, (span,), stretch.target), meaning, unused.read_ids)
            tasks += [partial(task, shard) for shard in work.shards(nes, values_per_ne, at_least=1)]
        return [file for file in run_on_threads(tasks) if file]

    fields = [pa.field(name, REAL) for name in meaning.columns]
    return Recipe(fields, basis, compute)


def _nes_in(readings: Snapshot) -> list[str]:
    """Not those of `elements`: another run may have read a new NE, and not have entered it there yet."""
    return sorted({ne for batch in readings.batches(["ne"]) for ne in batch["ne"].unique().drop_null().to_pylist()})


def _write_shard(
    readings: Snapshot, stretch: Stretch, meaning: Meaning, superseded: list[str], nes: Sequence[str]
) -> DataFile | None:
    grid, names = stretch.grid, pa.array(nes, pa.string())
    rows = readings.read([*KEYS, *meaning.counters], nes, still_counts(superseded))
    if not len(rows):
        return None
    binned = to_bins(rows, names, grid, meaning)
    keys = {"ne": names.take(binned.ne), "time": timestamps(grid.start_s(binned.bins))}
    rows = pa.table(keys | {n: from_floats(binned.columns[n]) for n in meaning.columns if n in binned.columns})
    if (margin := binned.bins < stretch.bins.start).any():
        rows = rows.filter(~margin)
    return stretch.target.write(rows, stretch.spans[0], summarise(rows, grid))
