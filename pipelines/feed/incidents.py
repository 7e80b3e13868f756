"""Faults of the feed as incidents, without ids. Counters that break together are one incident."""

from collections import defaultdict
from collections.abc import Callable

import pyarrow.compute as pc

from ml.series.grid import DAY_S, Grid
from pipelines.config.errors import some
from pipelines.feed.stops import Stop, feed_stops, retired_from
from pipelines.ingest.elements import Elements
from pipelines.ingest.ledger import Ledger
from pipelines.ingest.names import CounterNames
from pipelines.lake.records import Record, read_records
from pipelines.lake.tables import FEED_FAULTS
from pipelines.runtime.work import Work

# A fault that was over this soon is minor.
_BRIEF_S = 3600


def feed_incidents(work: Work, elements: Elements) -> list[Record]:
    grid, together = work.grid, defaultdict(list)
    faults, stops = read_records(work.table(FEED_FAULTS)), feed_stops(work, elements)
    retired = retired_from(work, elements) if faults else {}
    for fault in faults:
        start = int(grid.bin_at(fault["started_at"]))
        if fault["cleared_at"] is None:
            nes = [ne for ne, source in elements.first_source.items() if source == fault["source"]]
            if nes and all(ne in retired for ne in nes):
                fault["cleared_at"] = int(grid.start_s(max(start + 1, *(retired[ne] for ne in nes))))
        # The newest bin may only be waiting for its finer readings, or for another file.
        waiting = fault["kind"] in ("feed_null", "feed_stopped") and start + 1 >= elements.due.stop
        if start < work.settled_bin and not waiting:
            together[fault["kind"], fault["source"], fault["started_at"]].append(fault)

    display, incidents = CounterNames.load(work).display, []
    stop_at = {int(grid.start_s(stop.bins.start)): stop for stop in stops}
    for (kind, source, started_at), alike in together.items():
        first, ends, name = alike[0], [fault["cleared_at"] for fault in alike], elements.succession.name(source)
        cleared_at, ne_count = max(ends) if all(ends) else None, first["ne_count"]
        stop = stop_at.get(first["cleared_at"]) if kind == "feed_truncated" else None
        if stop and stop.sources == {name} and _within_one_file(work, source, started_at, stop):
            del stop_at[first["cleared_at"]]
            cleared_at, ne_count = _end_s(grid, stop), stop.ne_count
        incidents.append(_incident(grid, kind, started_at, cleared_at, ne_count, f"{name}: {_summary(alike, display)}"))
    for started_at, stop in stop_at.items():
        summary = f"no readings from {', '.join(sorted(stop.sources))}"
        incidents.append(_incident(grid, "feed_stopped", started_at, _end_s(grid, stop), stop.ne_count, summary))
    return incidents


def _within_one_file(work: Work, source: str, cut_s: int, stop: Stop) -> bool:
    """A file in time order loses its last bins whole, but no more of them than a file holds."""
    files = Ledger(work).reach(cut_s - DAY_S, pc.field("source") == source)
    spans_s = [file["newest_s"] - file["oldest_s"] for file in files if file["oldest_s"] <= cut_s]
    return len(stop.bins) * work.grid.period_s <= max(spans_s, default=0)


def _end_s(grid: Grid, stop: Stop) -> int | None:
    return int(grid.start_s(stop.bins.stop)) if stop.over else None


def _summary(faults: list[Record], display: Callable[[str], str]) -> str:
    first = faults[0]
    if first["kind"] == "feed_truncated":
        return f"a file lost its end, and with it {first['ne_count']} NEs; export it again"
    if first["kind"] == "feed_stopped":
        return "its rows came without values"
    counters = some(sorted(display(fault["counter"]) for fault in faults), most=3)
    if first["kind"] == "feed_null":
        return f"{counters} turned null"
    return f"{counters} changed unit, by a factor of {first['factor']:g}; undo it with the source's `changes`"


def _incident(grid: Grid, kind: str, started_at: int, cleared_at: int | None, ne_count: int, summary: str) -> Record:
    return {
        "kind": kind,
        "ne_count": ne_count,
        "state": "cleared" if cleared_at else "active",
        "severity": "minor" if cleared_at and cleared_at - started_at <= _BRIEF_S else "major",
        "started_at": started_at,
        "raised_at": started_at + grid.period_s,
        "cleared_at": cleared_at,
        "summary": summary,
        "alarm_ids": [],
    }
