"""Faults of the feed as incidents, without ids. Counters that break together are one incident."""

from collections import defaultdict
from collections.abc import Callable

from pipelines.alarms.records import Record, read_records
from pipelines.errors import some
from pipelines.feed.stops import feed_stops
from pipelines.ingest.census import Census
from pipelines.ingest.names import CounterNames
from pipelines.lake.tables import FEED_FAULTS
from pipelines.work import Work


def feed_incidents(work: Work, census: Census) -> list[Record]:
    grid, together = work.grid, defaultdict(list)
    for fault in read_records(work.table(FEED_FAULTS)):
        start = int(grid.bin_at(fault["started_at"]))
        # The newest bin may only be waiting for its finer readings, or for another file.
        if start < work.settled_bin and (fault["kind"] != "feed_null" or start + 1 < census.due.stop):
            together[fault["kind"], fault["source"], fault["started_at"]].append(fault)
    display = CounterNames.load(work).display
    incidents = [_incident(faults, grid.period_s, display) for faults in together.values()]

    cut_until = {incident["cleared_at"]: incident for incident in incidents if incident["kind"] == "feed_truncated"}
    for stop in feed_stops(work, census):
        # A file in time order loses its last bins whole.
        if cut := cut_until.get(stop["started_at"]):
            cut |= {name: stop[name] for name in ("state", "cleared_at", "ne_count")}
        else:
            incidents.append(stop)
    return incidents


def _incident(faults: list[Record], period_s: int, display: Callable[[str], str]) -> Record:
    first, ends = faults[0], [fault["cleared_at"] for fault in faults]
    counters = some(sorted(display(fault["counter"] or "") for fault in faults), most=3)
    if first["kind"] == "feed_unit":
        summary = f"{counters} changed unit, by a factor of {first['factor']:g}; undo it with the source's `changes`"
    elif first["kind"] == "feed_null":
        summary = f"{counters} turned null"
    else:
        summary = f"a file lost its end, and with it {first['ne_count']} NEs; export it again"
    return {
        "kind": first["kind"],
        "ne_count": first["ne_count"],
        "state": "cleared" if all(ends) else "active",
        "severity": "major",
        "started_at": first["started_at"],
        "raised_at": first["started_at"] + period_s,
        "cleared_at": max(ends) if all(ends) else None,
        "summary": f"{first['source']}: {summary}",
        "alarm_ids": [],
    }
