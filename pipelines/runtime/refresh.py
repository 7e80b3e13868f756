"""Brings the days of a table up to date: finds the stale spans, runs tasks for them, and commits."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from pipelines.config.days import describe
from pipelines.lake.delta import ConflictError, Table
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import Span
from pipelines.lake.staleness import Recipe, Stretch, find_stale
from pipelines.lake.tables import TABLES, TableSpec
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Outcome, Work

# A commit takes this many days at most, so a killed backfill keeps most of its work.
_DAYS_PER_COMMIT = 16


def refresh(work: Work, table: Table, days: range, due: range, recipe: Recipe) -> Outcome:
    """`due` are the bins that the domain has data for. Rows outside them are removed from `days`.

    The step opens `table` before it reads its inputs, so it never replaces what was made from newer ones.
    """
    seen, grid = table.snapshot, work.grid
    table.widen(recipe.fields)
    stale, outdated = find_stale(seen, grid, days, due, recipe)
    if changing := {span.day for span in stale}.union(outdated):
        final = FinalDays.load(work)
        inputs = {day: recipe.basis(grid.bins(range(day, day + 1))).tables for day in changing}
        changing = {day for day in changing if not _stands(seen, day, inputs[day], recipe, final)}
        stale = [span for span in stale if span.day in changing]
        outdated = {day: files for day, files in outdated.items() if day in changing}
        if recipe.recalls and _recall(work, final, [read for span in stale for read in inputs[span.day]]):
            return Outcome(start_over=True)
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


def _stands(table: Snapshot, day: int, inputs: Sequence[Snapshot], recipe: Recipe, final: FinalDays) -> bool:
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
