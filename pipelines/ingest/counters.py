"""Puts readings on the grid, one row for each NE and bin, and adds the KPIs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ml.grid import Ints
from pipelines.config.schema import MOST_WATCHED
from pipelines.days import overlap, seconds, timestamps
from pipelines.dense import Floats, from_floats, positions, to_floats, within
from pipelines.engine import run_on_threads
from pipelines.formulas import Formula
from pipelines.ingest.census import Census, still_counts
from pipelines.ingest.names import CounterNames
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import digest
from pipelines.lake.tables import COUNTERS, READINGS, REAL
from pipelines.refresh import Recipe, Stretch, refresh
from pipelines.work import Outcome, Work


@dataclass(frozen=True)
class Derived:
    """A KPI, and the column behind each name in its formula."""

    name: str
    formula: Formula
    inputs: dict[str, str]


def build_counters(work: Work, days: range) -> Outcome:
    grid, census, readings = work.grid, Census.load(work), work.table(READINGS)
    if not census.due:
        return Outcome()
    counters = readings.open_columns
    kpis = _derived(work, counters)
    rules = digest(grid.period_s, grid.phase_s, census.superseded, [(k.name, k.formula.text, k.inputs) for k in kpis])

    def stamp(day: int, until_s: int) -> int:
        return digest(rules, readings.snapshot.between(int(grid.start_s(day * grid.per_day)), until_s).stamp())

    def compute(stretch: Stretch) -> list[DataFile]:
        nes = census.nes_before(stretch.bins.stop)
        tasks = []
        for span in stretch.spans:
            rows = within(readings.snapshot, grid, stretch.bins_of(span))
            values_per_ne = sum(file.rows for file in rows.files) * (len(counters) + 8) * 2 // max(len(nes), 1)
            one = Stretch(grid, (span,), stretch.target)
            shards = work.shards(nes, values_per_ne, at_least=1)
            tasks += [partial(_write_shard, rows, one, shard, counters, kpis, census.superseded) for shard in shards]
        return [file for file in run_on_threads(tasks) if file]

    fields = [pa.field(name, REAL) for name in dict.fromkeys([*counters, *(kpi.name for kpi in kpis)])]
    return refresh(work, work.table(COUNTERS), days, census.due, Recipe(fields, stamp, compute))


def fresh_counters(work: Work, census: Census, days: range) -> Snapshot:
    """For steps that look beyond the days of their run: those days' counters may be stale, or not built yet."""
    build_counters(work, overlap(days, census.days))
    return work.table(COUNTERS).snapshot


def watched(work: Work) -> list[str]:
    """The columns of `counters` that are modelled."""
    formulas = [name for name, kpi in work.domain.kpis.items() if kpi.formula]
    columns = list(dict.fromkeys([*formulas, *work.table(READINGS).open_columns]))
    if work.domain.watch is None:
        if len(columns) > MOST_WATCHED:
            work.log.warning(f"Watching the first {MOST_WATCHED} of {len(columns)} counters. Choose with `watch`.")
        return columns[:MOST_WATCHED]
    names = CounterNames.load(work)
    for name in work.domain.watch:
        if names.column(name) not in columns:
            raise work.misconfigured("watch", names.unknown(name, columns))
    return list(dict.fromkeys(names.column(name) for name in work.domain.watch))


def _derived(work: Work, counters: list[str]) -> list[Derived]:
    names, known, kpis = CounterNames.load(work), list(counters), []
    for name, kpi in work.domain.kpis.items():
        if kpi.formula and name in counters:
            raise work.misconfigured(f"kpis.{name}", "the files have a counter of that name. Give the KPI another.")
        for written in kpi.formula.names if kpi.formula else [name]:
            if names.column(written) not in known:
                raise work.misconfigured(f"kpis.{name}", names.unknown(written, known))
        if kpi.formula:
            kpis.append(Derived(name, kpi.formula, {written: names.column(written) for written in kpi.formula.names}))
            known.append(name)
    return kpis


def _write_shard(
    readings: Snapshot,
    stretch: Stretch,
    nes: Sequence[str],
    counters: list[str],
    kpis: list[Derived],
    superseded: list[str],
) -> DataFile | None:
    grid, names = stretch.grid, pa.array(nes, pa.string())
    rows = readings.read(["ne", "time", "_modified_at", "_read_id", "_row", *counters], nes, still_counts(superseded))
    if not len(rows):
        return None
    ne, time_s = positions(rows["ne"], names), seconds(rows["time"])
    reads = positions(rows["_read_id"], rows["_read_id"].unique().sort())
    order = np.lexsort((rows["_row"].to_numpy(), reads, rows["_modified_at"].cast(pa.int64()).to_numpy(), time_s, ne))
    ne, time_s = ne[order], time_s[order]
    readings_at = _group_starts(ne, time_s)
    ne, bins = ne[readings_at], grid.bin_at(time_s[readings_at])
    bins_at = _group_starts(ne, bins)

    columns = {name: _sum(_last_value(to_floats(rows[name])[order], readings_at), bins_at) for name in counters}
    for kpi in kpis:
        columns[kpi.name] = kpi.formula.evaluate({written: columns[column] for written, column in kpi.inputs.items()})
    keys = {"ne": names.take(ne[bins_at]), "time": timestamps(grid.start_s(bins[bins_at]))}
    return stretch.target.write(pa.table(keys | {n: from_floats(v) for n, v in columns.items()}), stretch.spans[0])


def _group_starts(ne: Ints, when: Ints) -> Ints:
    return np.flatnonzero(np.concatenate([[True], (np.diff(ne) != 0) | (np.diff(when) != 0)]))


def _last_value(values: Floats, starts: Ints) -> Floats:
    if len(starts) == len(values):
        return values
    last = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))), starts)
    return np.where(last < 0, np.nan, values[last])


def _sum(values: Floats, starts: Ints) -> Floats:
    return values if len(starts) == len(values) else np.add.reduceat(values, starts)
