"""Faults of the feed as incidents, without ids. Counters that break together are one incident."""

from collections import defaultdict
from collections.abc import Callable

import pyarrow.compute as pc

from ml.alarms import policy
from ml.series.grid import DAY_S, Grid
from pipelines.config.errors import some
from pipelines.feed.stops import Stop, feed_stops, retired_from
from pipelines.ingest.elements import Elements
from pipelines.ingest.ledger import Ledger
from pipelines.ingest.names import CounterNames
from pipelines.lake.records import FeedFault, Incident
from pipelines.lake.tables import FEED_FAULTS
from pipelines.runtime.work import Work


def feed_incidents(work: Work, elements: Elements) -> list[Incident]:
    grid, display = work.grid, CounterNames.load(work).display
    stop_at = {int(grid.start_s(stop.bins.start)): stop for stop in feed_stops(work, elements)}
    incidents = []
    for alike in _faults_together(work, elements):
        first = alike[0]
        name, ne_count = elements.succession.name(first.source), first.ne_count
        ends_s = [fault.cleared_at for fault in alike if fault.cleared_at]
        cleared_at = max(ends_s) if len(ends_s) == len(alike) else None
        if first.kind == "feed_truncated" and first.cleared_at in stop_at:
            stop = stop_at[first.cleared_at]
            if stop.sources == {name} and _within_one_file(work, first.source, first.started_at, stop):
                del stop_at[first.cleared_at]
                cleared_at, ne_count = _end_s(grid, stop), stop.ne_count
        summary = f"{name}: {_summary(alike, display)}"
        incidents.append(_incident(grid, first.kind, first.started_at, cleared_at, ne_count, summary))
    for started_at, stop in stop_at.items():
        summary = f"no readings from {', '.join(sorted(stop.sources))}"
        incidents.append(_incident(grid, "feed_stopped", started_at, _end_s(grid, stop), stop.ne_count, summary))
    return incidents


def _faults_together(work: Work, elements: Elements) -> list[list[FeedFault]]:
    """Those of one kind, source and start. A fault ends when all its source's NEs are retired."""
    grid, together = work.grid, defaultdict(list)
    faults = FeedFault.read(work.table(FEED_FAULTS))
    retired = retired_from(work, elements) if faults else {}
    for fault in faults:
        start = int(grid.bin_at(fault.started_at))
        if fault.cleared_at is None:
            nes = [ne for ne, source in elements.first_source.items() if source == fault.source]
            if nes and all(ne in retired for ne in nes):
                fault.cleared_at = int(grid.start_s(max(start + 1, *(retired[ne] for ne in nes))))
        # The newest bin may only be waiting for its finer readings, or for another file.
        waiting = fault.kind in ("feed_null", "feed_stopped") and start + 1 >= elements.due.stop
        if start < work.settled_bin and not waiting:
            together[fault.kind, fault.source, fault.started_at].append(fault)
    return list(together.values())


def _within_one_file(work: Work, source: str, cut_s: int, stop: Stop) -> bool:
    """A file in time order loses its last bins whole, but no more of them than a file holds."""
    files = Ledger(work).reach(cut_s - DAY_S, pc.field("source") == source)
    spans_s = [file["newest_s"] - file["oldest_s"] for file in files if file["oldest_s"] <= cut_s]
    return len(stop.bins) * work.grid.period_s <= max(spans_s, default=0)


def _end_s(grid: Grid, stop: Stop) -> int | None:
    return int(grid.start_s(stop.bins.stop)) if stop.over else None


def _summary(faults: list[FeedFault], display: Callable[[str], str]) -> str:
    first = faults[0]
    if first.kind == "feed_truncated":
        return f"a file lost its end, and with it {first.ne_count} NEs; export it again"
    if first.kind == "feed_stopped":
        return "its rows came without values"
    counters = some(sorted(display(fault.counter) for fault in faults if fault.counter), most=3)
    if first.kind == "feed_null":
        return f"{counters} turned null"
    return f"{counters} changed unit, by a factor of {first.factor:g}; undo it with the source's `changes`"


def _incident(grid: Grid, kind: str, started_at: int, cleared_at: int | None, ne_count: int, summary: str) -> Incident:
    brief = cleared_at is not None and cleared_at - started_at <= policy.BRIEF_FEED_FAULT_S
    return Incident(
        kind=kind,
        ne_count=ne_count,
        state="cleared" if cleared_at else "active",
        severity="minor" if brief else "major",
        started_at=started_at,
        raised_at=started_at + grid.period_s,
        cleared_at=cleared_at,
        summary=summary,
    )
