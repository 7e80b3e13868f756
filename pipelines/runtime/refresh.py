"""Brings the days of a table up to date: finds the stale spans, runs tasks for them, and commits."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, wraps
from itertools import pairwise

import pyarrow as pa

from ml.series.grid import Grid
from pipelines.config.days import describe, overlap
from pipelines.lake.delta import ConflictError, Table
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import Span, fresh_prefix
from pipelines.lake.staleness import Stretch
from pipelines.lake.tables import TABLES, TableSpec
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Outcome, Work

# A commit takes this many days at most, so a killed backfill keeps most of its work.
_DAYS_PER_COMMIT = 16
_ATTEMPTS = 4


@dataclass(frozen=True)
class Recipe:
    """How a table's days are made.

    `stamp(day, until_s)` digests all that the day's rows before `until_s` depend on, and `reads(day)` gives the parts
    of other tables among that. `compute` writes a stretch's files. A stretch only joins days of one `group`.
    `cut_s` splits a span, so that its first part can stay fresh. `approve` sees days as they would be after their
    commit, and raises to prevent it. Without `recalls`, a day stands as it is once `keep` has emptied an input.
    """

    fields: Sequence[pa.Field]
    stamp: Callable[[int, int], int]
    reads: Callable[[int], Sequence[Snapshot]]
    compute: Callable[[Stretch], list[DataFile]]
    group: Callable[[int], Hashable] = lambda day: None
    cut_s: int = 0
    approve: Callable[[Snapshot, range], None] = lambda table, days: None
    recalls: bool = True


def yielding(step: Callable[[Work, range], Outcome]) -> Callable[[Work, range], Outcome]:
    """Starts a step over, from newer inputs, when another run has written some of its days, or inputs were recalled.

    The step opens its own table before it reads its inputs, so it never replaces what was made from newer ones.
    """

    @wraps(step)
    def patient(work: Work, days: range) -> Outcome:
        rows, computed = 0, frozenset[int]()
        # If the other run wins every time, it is keeping those days up to date.
        for _ in range(_ATTEMPTS):
            outcome = step(work, days)
            rows, computed = rows + outcome.rows, computed | outcome.computed
            if not outcome.overtaken:
                break
            work = work.later()
        return replace(outcome, rows=rows, computed=computed)

    return patient


def refresh(work: Work, table: Table, days: range, due: range, recipe: Recipe) -> Outcome:
    """`due` are the bins that the domain has data for. Rows outside them are removed from `days`."""
    seen, grid = table.snapshot, work.grid
    table.widen(recipe.fields)
    stale, outdated = find_stale(seen, grid, days, due, recipe)
    if changing := {span.day for span in stale}.union(outdated):
        final = FinalDays.load(work)
        changing = {day for day in changing if not _stands(seen, day, recipe, final)}
        stale = [span for span in stale if span.day in changing]
        outdated = {day: files for day, files in outdated.items() if day in changing}
        inputs = [read for day in {span.day for span in stale} for read in recipe.reads(day)]
        if recipe.recalls and _recall(work, final, inputs):
            return Outcome(overtaken=True)
    stretches = [Stretch(grid, tuple(spans), table.snapshot.emptied()) for spans in _runs(stale, recipe.group)]
    written: list[DataFile] = []
    overtaken: set[int] = set()
    for number, stretch in enumerate(stretches, 1):
        if not _untouched(seen, work.table(table.spec).snapshot, stretch.days):
            overtaken.update(stretch.days)
            continue
        work.log.info(f"{table.spec.name}: computing {describe(stretch.days)} ({number} of {len(stretches)})")
        files = recipe.compute(stretch)
        files += stretch.target.write_receipts(stretch.spans, files)
        removed = [file for day in stretch.days for file in outdated.pop(day, [])]
        stay = {file for day in stretch.days for file in seen.by_day.get(day, ())}.difference(removed)
        recipe.approve(replace(table.snapshot, files=(*stay, *files)), stretch.days)
        overtaken |= _commit_untouched(work, table.spec, seen, files, removed)
        written += [file for file in files if file.day not in overtaken]
    overtaken |= _commit_untouched(work, table.spec, seen, [], [file for files in outdated.values() for file in files])
    newest = work.table(table.spec).snapshot
    stored, computed = {day: newest.rows_on(day) for day in days}, frozenset(file.span.day for file in written)
    return Outcome(sum(file.rows for file in written), stored, computed, bool(overtaken))


def _stands(table: Snapshot, day: int, recipe: Recipe, final: FinalDays) -> bool:
    inputs = recipe.reads(day)
    if day in table.by_day and not recipe.recalls and any(read.expired_days for read in inputs):
        return True
    return final.is_final(table, day, inputs)


def _recall(work: Work, final: FinalDays, inputs: Iterable[Snapshot]) -> bool:
    """Makes stale the days of the inputs that `keep` has emptied, so that they are computed again. Says if any were."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for read in inputs:
        wanted[read.name] |= read.expired_days - final.lost_days(read)
    for spec in TABLES:
        if days := wanted[spec.name]:
            seen = work.table(spec).snapshot
            placeholders = [file for day in days & seen.expired_days for file in seen.by_day[day]]
            _commit_untouched(work, spec, seen, [], placeholders)
    return any(wanted.values())


def find_stale(
    table: Snapshot, grid: Grid, days: Iterable[int], due: range, recipe: Recipe
) -> tuple[list[Span], dict[int, list[DataFile]]]:
    """The spans to compute, and by day the files that they replace."""
    stale, outdated = [], {}
    for day in days:
        bins = grid.bins(range(day, day + 1))
        bins = range(bins.start, min(bins.stop, due.stop) if overlap(bins, due) else bins.start)
        files = table.by_day.get(day, [])
        start_s, stop_s = int(grid.start_s(bins.start)), int(grid.start_s(bins.stop))
        stored = {file.span for file in files} if table.is_as_written_on(day) else set()
        kept = fresh_prefix(stored, start_s, stop_s, partial(recipe.stamp, day))
        if replaced := [file for file in files if file.span not in kept]:
            outdated[day] = replaced
        start_s = kept[-1].stop_s if kept else start_s
        edges = sorted({start_s, min(max(recipe.cut_s, start_s), stop_s), stop_s})
        stale += [Span(start, stop, recipe.stamp(day, stop)) for start, stop in pairwise(edges)]
    return stale, outdated


def _untouched(seen: Snapshot, now: Snapshot, days: Iterable[int]) -> set[int]:
    return {day for day in days if seen.by_day.get(day) == now.by_day.get(day)}


def _commit_untouched(
    work: Work, spec: TableSpec, seen: Snapshot, add: list[DataFile], remove: list[DataFile]
) -> set[int]:
    """Commits the days that are still as `seen`, and returns the others."""
    days = {file.span.day for file in (*add, *remove)}
    while days:
        table = work.table(spec)
        ours = _untouched(seen, table.snapshot, days)
        # Each conflict means that another run got on, so this ends.
        with suppress(ConflictError):
            if ours:
                table.commit([f for f in add if f.day in ours], [f for f in remove if f.day in ours])
            return days - ours
    return days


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
