"""From readings to one row for each NE and bin. Columns are flat arrays, sorted by NE and time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ml.series.grid import Floats, Grid, Ints
from pipelines.config.days import seconds
from pipelines.counters.meaning import Derived, Meaning, SourceRules
from pipelines.lake.arrays import positions, to_floats

KEYS = ("ne", "time", "_modified_at", "_read_id", "_row", "_source")
# How many bins before the first one a running total, or a count of finer readings, is followed from.
MARGIN_BINS = 2
_WRAPS = np.array([2.0**16, 2.0**31, 2.0**32, 2.0**63, 2.0**64])

Columns = dict[str, Floats]


@dataclass(frozen=True)
class Binned:
    ne: Ints
    bins: Ints
    modified_us: Ints
    columns: Columns
    """Without those that have no value at all."""


def to_bins(rows: pa.Table, nes: pa.Array, grid: Grid, meaning: Meaning) -> Binned:
    labels = rows["_source"].unique()
    rules_of_label = np.array([meaning.rules_for(label) for label in labels.to_pylist()])
    if len(set(rules_of_label)) == 1:
        binned = _of_source(rows, nes, grid, meaning.rules[rules_of_label[0]])
    else:
        rules = rules_of_label[positions(rows["_source"], labels)]
        binned = _merged([_of_source(rows.filter(rules == r), nes, grid, meaning.rules[r]) for r in np.unique(rules)])
    _add_kpis(binned.columns, meaning.kpis, len(binned.ne))
    return binned


def _of_source(rows: pa.Table, nes: pa.Array, grid: Grid, rules: SourceRules) -> Binned:
    ne, time_s = positions(rows["ne"], nes), seconds(rows["time"])
    modified_us = rows["_modified_at"].cast(pa.int64()).to_numpy()
    order: Ints | slice = slice(None)
    if (np.diff(ne << 32 | time_s) <= 0).any():
        reads = positions(rows["_read_id"], rows["_read_id"].unique().sort())
        order = np.lexsort((rows["_row"].to_numpy(), reads, modified_us, ne << 32 | time_s))
    ne, time_s, modified_us = ne[order], time_s[order], modified_us[order]
    readings_at = _group_starts(ne, time_s)
    ne, time_s = ne[readings_at], time_s[readings_at]
    bins = grid.bin_at(time_s)
    bins_at = _group_starts(ne, bins)
    needed = _readings_needed(ne, bins, bins_at, grid, rules.period_s)
    era = np.searchsorted([era.since_s for era in rules.eras], time_s, "right") - 1
    eras = [(rules.eras[number], era == number) for number in np.unique(era)]

    columns: Columns = {}
    kinds = {}
    for name in rows.column_names[len(KEYS) :]:
        if rows[name].null_count == len(rows):
            continue
        values = _last_value(to_floats(rows[name])[order], readings_at)
        if rules.kinds.get(name) == "total":
            values = _increments(values, ne, time_s, rules.period_s or grid.period_s)
        for in_force, during in eras:
            part = values * in_force.scale[name] if name in in_force.scale else values
            target = in_force.rename.get(name, name)
            _fill(columns, target, part if len(eras) == 1 else np.where(during, part, np.nan), target != name)
            if name in rules.kinds:
                kinds[target] = rules.kinds[name]
    columns = {name: _aggregate(values, bins_at, kinds.get(name), needed) for name, values in columns.items()}
    _add_kpis(columns, rules.kpis, len(bins_at), replace=True)
    return Binned(ne[bins_at], bins[bins_at], np.maximum.reduceat(modified_us, readings_at[bins_at]), columns)


def _fill(columns: Columns, name: str, values: Floats, wins: bool) -> None:
    if name in columns:
        first, second = (values, columns[name]) if wins else (columns[name], values)
        values = np.where(np.isnan(first), second, first)
    columns[name] = values


def _add_kpis(columns: Columns, kpis: Iterable[Derived], size: int, replace: bool = False) -> None:
    """A source's own formula replaces its counter of that name. The domain's fills in what no source gave."""
    nothing = np.full(size, np.nan)
    for kpi in kpis:
        values = kpi.formula.evaluate({written: columns.get(column, nothing) for written, column in kpi.inputs.items()})
        if replace:
            columns.pop(kpi.name, None)
        _fill(columns, kpi.name, values, wins=False)


def _merged(sources: list[Binned]) -> Binned:
    ne, bins, modified_us = (
        np.concatenate([getattr(s, key) for s in sources]) for key in ("ne", "bins", "modified_us")
    )
    order = np.lexsort((modified_us, bins, ne))
    starts = _group_starts(ne[order], bins[order])
    columns = {}
    for name in dict.fromkeys(name for source in sources for name in source.columns):
        values = np.concatenate([source.columns.get(name, np.full(len(source.ne), np.nan)) for source in sources])
        columns[name] = _last_value(values[order], starts)
    firsts = order[starts]
    return Binned(ne[firsts], bins[firsts], modified_us[firsts], columns)


def _group_starts(ne: Ints, when: Ints) -> Ints:
    return np.flatnonzero(np.concatenate([[True], (np.diff(ne) != 0) | (np.diff(when) != 0)]))


def _last_value(values: Floats, starts: Ints) -> Floats:
    if len(starts) == len(values):
        return values
    last = np.maximum.reduceat(np.where(np.isnan(values), -1, np.arange(len(values))), starts)
    return np.where(last < 0, np.nan, values[last])


def _increments(totals: Floats, ne: Ints, time_s: Ints, period_s: int) -> Floats:
    """No value after a gap: what accrued during it belongs to no single period."""
    follows = np.concatenate([[False], (np.diff(ne) == 0) & (np.diff(time_s) < 1.5 * period_s)])
    before = np.where(follows, np.roll(totals, 1), np.nan)
    steps = totals - before
    (fell,) = (steps < 0).nonzero()
    limit = _WRAPS[np.minimum(np.searchsorted(_WRAPS, before[fell]), len(_WRAPS) - 1)]
    wrapped, usual = limit + steps[fell], steps[fell - 1]
    # A reset counts from zero. It was a wrap if the usual step would have reached the limit.
    was_wrap = (limit - before[fell] <= np.where(usual >= 0, 4 * usual, limit / 50)) & (wrapped >= 0)
    steps[fell] = np.where(was_wrap, wrapped, totals[fell])
    return steps


def _readings_needed(ne: Ints, bins: Ints, bins_at: Ints, grid: Grid, period_s: int | None) -> Ints | int:
    """For a whole sum. Where the source declares no period: as many as the NE's last two bins of that day both had."""
    if period_s:
        return max(grid.period_s // period_s, 1)
    if len(bins_at) == len(bins):
        return 1
    ne, bins, counts = ne[bins_at], bins[bins_at], np.diff(bins_at, append=len(bins))
    unbroken = (np.roll(ne, 2) == ne) & (np.roll(bins, 2) == bins - 2) & (bins % grid.per_day >= 2)
    return np.where(unbroken, np.minimum(np.roll(counts, 1), np.roll(counts, 2)), 1)


def _aggregate(values: Floats, starts: Ints, kind: str | None, needed: Ints | int) -> Floats:
    if len(starts) == len(values) and np.all(needed == 1):
        return values
    if kind == "last":
        return _last_value(values, starts)
    if kind in ("max", "min"):
        return (np.fmax if kind == "max" else np.fmin).reduceat(values, starts)
    present = ~np.isnan(values)
    total, count = np.add.reduceat(np.where(present, values, 0), starts), np.add.reduceat(present, starts, dtype=int)
    if kind == "mean":
        return np.where(count > 0, total / np.maximum(count, 1), np.nan)
    # A sum with a part missing would read as a drop.
    return np.where(count >= needed, total, np.nan)
