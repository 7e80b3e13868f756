"""Brings the days of a table up to date: finds the stale spans, runs tasks for them, and commits."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import pyarrow as pa

from ml.grid import Grid
from pipelines.days import describe, overlap
from pipelines.lake.delta import ConflictError, Table
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import Span, fresh_prefix
from pipelines.work import Outcome, Work

# A commit takes this many days at most, so a killed backfill keeps most of its work.
_DAYS_PER_COMMIT = 16
_CONFLICTS = 5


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
    """How a table's days are made.

    `stamp(day, until_s)` digests all that the day's rows before `until_s` depend on. `compute` writes a stretch's
    files. A stretch only joins days of one `group`. `cut_s` splits a span, so that its first part can stay fresh.
    `approve` sees days as they would be after their commit, and raises to prevent it.
    """

    fields: Sequence[pa.Field]
    stamp: Callable[[int, int], int]
    compute: Callable[[Stretch], list[DataFile]]
    group: Callable[[int], Hashable] = lambda day: None
    cut_s: int = 0
    approve: Callable[[Snapshot, range], None] = lambda table, days: None


def refresh(work: Work, table: Table, days: range, due: range, recipe: Recipe) -> Outcome:
    """`due` are the bins that the domain has data for. Rows outside them are removed from `days`."""
    written: list[DataFile] = []
    for conflicts_left in reversed(range(_CONFLICTS)):
        table.widen(recipe.fields)
        try:
            for files in _commit_stale(work, table, days, due, recipe):
                written += files
            break
        except ConflictError:
            if not conflicts_left:
                raise
            table = work.table(table.spec)
    stored = {day: table.snapshot.rows_on(day) for day in days}
    return Outcome(sum(file.rows for file in written), stored, frozenset(file.span.day for file in written))


def _commit_stale(work: Work, table: Table, days: range, due: range, recipe: Recipe) -> Iterator[list[DataFile]]:
    grid = work.grid
    stale: list[Span] = []
    outdated: dict[int, list[DataFile]] = {}
    for day in days:
        bins = grid.bins(range(day, day + 1))
        bins = range(bins.start, min(bins.stop, due.stop) if overlap(bins, due) else bins.start)
        files = table.snapshot.by_day.get(day, [])
        start_s, stop_s = int(grid.start_s(bins.start)), int(grid.start_s(bins.stop))
        kept = fresh_prefix({file.span for file in files}, start_s, stop_s, partial(recipe.stamp, day))
        outdated[day] = [file for file in files if file.span not in kept]
        start_s = kept[-1].stop_s if kept else start_s
        edges = sorted({start_s, min(max(recipe.cut_s, start_s), stop_s), stop_s})
        stale += [Span(start, stop, recipe.stamp(day, stop)) for start, stop in pairwise(edges)]

    stretches = [Stretch(grid, tuple(spans), table.snapshot.emptied()) for spans in _runs(stale, recipe.group)]
    for number, stretch in enumerate(stretches, 1):
        work.log.info(f"{table.spec.name}: computing {describe(stretch.days)} ({number} of {len(stretches)})")
        files = recipe.compute(stretch)
        # A span without rows needs a file all the same, to carry its stamp.
        nothing = table.snapshot.schema.empty_table().select(["time"])
        filled = {file.span for file in files}
        files += [stretch.target.write(nothing, span) for span in stretch.spans if span not in filled]
        removed = [file for day in stretch.days for file in outdated.pop(day, [])]
        stay = {file for day in stretch.days for file in table.snapshot.by_day.get(day, ())}.difference(removed)
        recipe.approve(replace(table.snapshot, files=(*stay, *files)), stretch.days)
        table.commit(files, removed)
        yield files
    if leftovers := [file for files in outdated.values() for file in files]:
        table.commit([], leftovers)


def _runs(spans: list[Span], group: Callable[[int], Hashable]) -> list[list[Span]]:
    runs: list[list[Span]] = []
    for span in spans:
        last = runs[-1] if runs else None
        if (
            last
            and last[-1].stop_s == span.start_s
            and span.day - last[0].day < _DAYS_PER_COMMIT
            and group(span.day) == group(last[0].day)
        ):
            last.append(span)
        else:
            runs.append([span])
    return runs
