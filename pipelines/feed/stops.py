"""Finds when the feed stopped. Its NEs get no scores then, and so no alarms."""

from collections import defaultdict

import numpy as np

from ml.grid import DAY_S
from pipelines.alarms.records import Record
from pipelines.days import seconds
from pipelines.ingest.census import Census
from pipelines.ingest.ledger import Ledger
from pipelines.work import Work

# Files first read later than this are an archive, from which nothing more is expected.
_LIVE_WITHIN_S = 2 * DAY_S


def feed_stops(work: Work, census: Census) -> list[Record]:
    """Incidents without ids: spells in which some NEs had no source that delivered."""
    if not census.due:
        return []
    grid = work.grid
    stop = work.settled_bin if _overdue(work, census) else min(census.due.stop, work.settled_bin)
    bins = np.arange(census.due.start, stop)
    groups = _first_bins_by_sources(census)
    unfed = {
        sources: (bins >= min(firsts)) & ~np.isin(bins, np.concatenate([census.delivered[s] for s in sources]))
        for sources, firsts in groups.items()
    }
    edges = np.flatnonzero(np.diff(np.any(list(unfed.values()), axis=0), prepend=False, append=False))
    stops = []
    for first, after in edges.reshape(-1, 2).tolist():
        struck = [sources for sources, mask in unfed.items() if mask[first:after].any()]
        start, end = census.due.start + first, census.due.start + after
        resumed = end < census.due.stop and all(
            any(census.delivered[source][-1] >= end for source in sources) for sources in struck
        )
        stops.append(
            {
                "kind": "feed_stopped",
                "ne_count": sum(first_bin < end for sources in struck for first_bin in groups[sources]),
                "state": "cleared" if resumed else "active",
                "severity": "minor" if resumed and (end - start) * grid.period_s < 3600 else "major",
                "started_at": int(grid.start_s(start)),
                "raised_at": int(grid.start_s(start + 1)),
                "cleared_at": int(grid.start_s(end)) if resumed else None,
                "summary": f"no readings from {', '.join(sorted({s for sources in struck for s in sources}))}",
                "alarm_ids": [],
            }
        )
    return stops


def _first_bins_by_sources(census: Census) -> dict[tuple[str, ...], list[int]]:
    sources_of = defaultdict(list)
    for ne, source in sorted(census.first_bins):
        sources_of[ne].append(source)
    groups = defaultdict(list)
    for ne, sources in sources_of.items():
        groups[tuple(sources)].append(census.first_bin[ne])
    return groups


def _overdue(work: Work, census: Census) -> bool:
    """Whether bins after the newest reading should have come by now."""
    grace_s = work.domain.grace_s
    files = Ledger(work).deliveries_since(int(work.grid.start_s(census.due.stop)) - 7 * DAY_S)
    if not (seconds(files["read_at"]) - seconds(files["newest_at"]) <= _LIVE_WITHIN_S + grace_s).any():
        return False
    # A feed that comes once a night is not late at noon.
    arrivals = np.unique(seconds(files["modified_at"]))
    pauses = np.diff(arrivals)
    long = pauses[pauses > grace_s]
    rhythm_s = np.median(long) if len(long) > 1 and long.sum() > 0.9 * pauses.sum() else None
    return rhythm_s is None or bool(work.now_s > arrivals[-1] + rhythm_s + grace_s)
