"""Runs the suites on days of `counters`, and keeps the results in the `checks` table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipelines.config.days import day_number, overlap, to_date
from pipelines.config.errors import BlockedError, some
from pipelines.counters.checks import suites
from pipelines.counters.checks.summary import DaySummary
from pipelines.counters.meaning import watched
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.arrays import within
from pipelines.lake.delta import Table
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.staleness import Basis
from pipelines.lake.tables import CHECKS
from pipelines.runtime.work import Work

# A counter that is negative more often than this is a signed quantity, such as a power in dBm.
_STRAY_SHARE = 0.01
_USUAL_DAYS = 7
_VERSION = 1
_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")


class Validation:
    def __init__(self, work: Work, elements: Elements) -> None:
        self.work = work
        self.elements = elements

    def approve(self, counters: Snapshot, days: Sequence[int]) -> None:
        """`counters` holds those days as they would be after the commit."""
        rows = self._validate(counters, days)
        if blocked := [row for row in rows if not row["passed"] and row["check"] in suites.BLOCKING]:
            message = (
                f"{counters.uri}: {blocked[0]['day']} was not committed, because {blocked[0]['findings'][0]}. "
                "The readings are kept. If another tool changed this table, delete the table and run again."
            )
            raise BlockedError(message, _by_check(rows))

    def failures(self, counters: Snapshot, days: range) -> dict[str, list[str]]:
        """By check. Days that were validated under other expectations are validated again."""
        rows = [row for row in _stored_results(self.work.table(CHECKS)) if day_number(row["day"]) in days]
        fresh = {day_number(r["day"]) for r in rows if r["stamp"] == self._stamp(counters, day_number(r["day"]))}
        readable = {day for day in counters.by_day if counters.is_as_written_on(day)} - counters.expired_days
        stale = [day for day in days if day in readable and day not in fresh]
        return _by_check([row for row in rows if day_number(row["day"]) in fresh] + self._validate(counters, stale))

    def _stamp(self, counters: Snapshot, day: int) -> str:
        grid, domain = self.work.grid, self.work.domain
        settings = {"checks": [[check.expect, check.arguments] for check in domain.checks], "watch": domain.watch}
        return f"{Basis(_VERSION, [within(counters, grid, grid.bins(range(day, day + 1)))], settings).stamp():016x}"

    def _validate(self, counters: Snapshot, days: Sequence[int]) -> list[dict[str, Any]]:
        if not days:
            return []
        summaries = {day: DaySummary.of(counters, day) for day in days}
        on_days = [self._day_row(day, summary) for day, summary in summaries.items()]
        on_columns = [row for day, summary in summaries.items() for row in self._column_rows(day, summary)]
        found = defaultdict(list)
        for day, check, finding in (
            *suites.findings(suites.ON_DAYS, on_days),
            *suites.findings(suites.ON_COLUMNS, on_columns),
            *self._configured(counters, [day for day in days if summaries[day].rows]),
        ):
            found[day, check].append(finding)
        rows = [
            {"day": to_date(day), "check": check, "passed": not found[day, check], "findings": found[day, check]}
            | {"stamp": self._stamp(counters, day)}
            for day in days
            for check in suites.CHECKS
        ]
        with self.work.lock("checks"):
            table = self.work.table(CHECKS)
            others = [row for row in _stored_results(table) if day_number(row["day"]) not in summaries]
            table.replace(CHECKS.table(others + rows))
        return rows

    def _day_row(self, day: int, summary: DaySummary) -> dict[str, Any]:
        grid, elements = self.work.grid, self.elements
        bins = overlap(grid.bins(range(day, day + 1)), elements.due)
        earlier = range(bins.start - _USUAL_DAYS * grid.per_day, bins.start)
        now, usual = (counts[counts > 0] for counts in map(elements.readings_per_bin, (bins, earlier)))
        settled = range(bins.start, min(bins.stop, self.work.settled_bin))
        return {
            "day": day,
            "misfit_count": len(summary.misfits),
            "misfits": some(summary.misfits),
            "bad_keys": summary.bad_keys,
            "coverage": float(now.mean() / (usual.mean() if len(usual) else np.median(now))) if len(now) else 0.0,
            "undelivered_bins": int((elements.readings_per_bin(settled) == 0).sum()),
        }

    def _column_rows(self, day: int, summary: DaySummary) -> Iterator[dict[str, Any]]:
        for column in dict.fromkeys([*self._watched, *summary.columns]) if summary.rows else ():
            values, negative, overflown = map(int, summary.columns.get(column, (0, 0, 0)))
            yield {
                "day": day,
                "column": column,
                "stray_negatives": negative if negative < _STRAY_SHARE * values else 0,
                "overflown": overflown,
                "watched_null_share": 1 - values / summary.rows if column in self._watched else 0.0,
            }

    @cached_property
    def _watched(self) -> dict[str, None]:
        return dict.fromkeys(watched(self.work))

    def _configured(self, counters: Snapshot, days: Sequence[int]) -> Iterator[tuple[int, str, str]]:
        grid, names = self.work.grid, CounterNames.load(self.work)
        for number, check in enumerate(self.work.domain.checks, 1):
            arguments = check.arguments
            columns: list[str] = []
            for key in arguments.keys() & _COLUMN_ARGUMENTS:
                listed = isinstance(arguments[key], list)
                named = [names.column(str(name)) for name in (arguments[key] if listed else [arguments[key]])]
                arguments[key], columns = named if listed else named[0], columns + named
            if unknown := [column for column in columns if column not in counters.schema.names]:
                raise self.work.misconfigured(f"checks.{number}", names.unknown(unknown[0], counters.schema.names))
            for day in days:
                start_s, stop_s = (int(grid.start_s(edge * grid.per_day)) for edge in (day, day + 1))
                rows = counters.between(start_s, stop_s).read(sorted(set(columns)) or ["ne", "time"])
                try:
                    if finding := suites.configured_finding(rows, check.expect, arguments):
                        yield day, "configured", finding
                except ValueError as error:
                    problem = f"{error}. Look up the expectation's name and arguments in Great Expectations' gallery."
                    raise self.work.misconfigured(f"checks.{number}", problem) from None


def _stored_results(table: Table) -> list[dict[str, Any]]:
    """After another engine's edit none has a stamp, so each day is checked again."""
    return [row if table.snapshot.is_as_written else row | {"stamp": None} for row in table.records()]


def _by_check(rows: list[dict[str, Any]]) -> dict[str, list[str]]:
    failures: dict[str, list[str]] = {check: [] for check in suites.CHECKS}
    for row in sorted(rows, key=lambda row: row["day"]):
        failures[row["check"]] += [f"{row['day']}: {finding}" for finding in row["findings"]]
    return failures
