"""The one way to know what is stale: a step declares its `Basis`, and rows are fresh while its stamp is theirs.

A table by day carries stamps in its files' names, one for each span. A table that is replaced whole carries them in its
footer. Both are committed with the rows, so they cannot disagree. Both only save work: whatever another engine
rewrites loses its stamp, and is computed again.
"""

import json
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ml.series.grid import Grid
from pipelines.config.days import overlap
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import Span, digest


@dataclass(frozen=True)
class Basis:
    """All that some rows are computed from."""

    version: int
    """The step raises it on purpose, when the same inputs would give other rows."""
    tables: Sequence[Snapshot] = ()
    """Narrowed to the time that is read."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """Plain values by name. An object is refused, so that renaming a class or a field recomputes no lake."""

    def stamp(self) -> int:
        settings = json.dumps(self.settings, sort_keys=True, default=_plain)
        return digest(self.version, [table.stamp() for table in self.tables], settings)

    def plus(self, *tables: Snapshot, **settings: object) -> "Basis":
        return Basis(self.version, [*self.tables, *tables], {**self.settings, **settings})

    def since(self, start_s: int = 0) -> Span:
        """For a table that is replaced whole: its rows from that moment on rest on this."""
        return Span(start_s, start_s, self.stamp())


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} is no plain value: name the fields that matter")


def stored_basis(table: Snapshot) -> set[Span]:
    """What a table that is replaced whole was computed from, or nothing if that is unknown."""
    footer = table.built_from()
    return {Span(*span) for span in footer} if isinstance(footer, list) else set()


def changes(table: Snapshot, basis: Iterable[Span]) -> set[Span]:
    """What has come into its basis, or gone from it. It is stale from the earliest of them on."""
    return stored_basis(table).symmetric_difference(basis)


@dataclass(frozen=True)
class Stretch:
    """Stale spans that follow each other without a gap. Tasks compute it in one piece and write a file a span."""

    grid: Grid
    spans: tuple[Span, ...]
    target: Snapshot

    @property
    def days(self) -> range:
        return range(self.spans[0].day, self.spans[-1].day + 1)

    @property
    def bins(self) -> range:
        return self.bins_of(Span(self.spans[0].start_s, self.spans[-1].stop_s, 0))

    def bins_of(self, span: Span) -> range:
        return range(int(self.grid.bin_at(span.start_s)), int(self.grid.bin_at(span.stop_s)))


@dataclass(frozen=True)
class Recipe:
    """How a table's days are made."""

    fields: Sequence[pa.Field]
    """Its columns beyond the declared ones."""
    basis: Callable[[range], Basis]
    """Of the rows in some bins, from the start of a day on."""
    compute: Callable[[Stretch], list[DataFile]]
    group: Callable[[int], Hashable] = lambda day: None
    """A stretch only joins days of one group."""
    cut_s: int = 0
    """Splits a span, so that its first part can stay fresh."""
    approve: Callable[[Snapshot, range], None] = lambda table, days: None
    """Sees days as they would be after their commit, and raises to prevent it."""
    recalls: bool = True
    """Whether inputs that `keep` has emptied are computed again. If not, the day stands as it is."""


def find_stale(
    table: Snapshot, grid: Grid, days: Iterable[int], due: range, recipe: Recipe
) -> tuple[list[Span], dict[int, list[DataFile]]]:
    """The spans to compute, and by day the files that they replace."""

    def span_of(start_s: int, stop_s: int) -> Span:
        first, stop = int(grid.bin_at(start_s)), int(grid.bin_at(stop_s))
        return Span(start_s, stop_s, recipe.basis(range(first - first % grid.per_day, stop)).stamp())

    stale, outdated = [], {}
    for day in days:
        bins = grid.bins(range(day, day + 1))
        stop_bin = min(bins.stop, due.stop) if overlap(bins, due) else bins.start
        start_s, stop_s = int(grid.start_s(bins.start)), int(grid.start_s(stop_bin))
        files = table.by_day.get(day, [])
        stored = {file.span for file in files} if table.is_as_written_on(day) else set()
        fresh = _fresh_prefix(stored, start_s, stop_s, span_of)
        if replaced := [file for file in files if file.span not in fresh]:
            outdated[day] = replaced
        if fresh:
            start_s = fresh[-1].stop_s
        edges = sorted({start_s, min(max(recipe.cut_s, start_s), stop_s), stop_s})
        stale += [span_of(start, stop) for start, stop in pairwise(edges)]
    return stale, outdated


def _fresh_prefix(
    stored: Collection[Span], start_s: int, stop_s: int, span_of: Callable[[int, int], Span]
) -> list[Span]:
    """The stored spans that still hold, from `start_s` on without a gap."""
    fresh = []
    for span in sorted(stored):
        if span.stop_s > stop_s or span != span_of(start_s, span.stop_s):
            break
        fresh.append(span)
        start_s = span.stop_s
    return fresh
