"""Finds when the feed stopped. Its NEs get no scores then, and so no alarms."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ml.series.grid import DAY_S
from pipelines.config.days import seconds
from pipelines.feedback.verdicts import FOREVER_S, Verdict, read_verdicts
from pipelines.ingest.elements import Elements
from pipelines.ingest.ledger import Ledger
from pipelines.runtime.work import Work

# Files first read later than this are an archive, from which nothing more is expected.
_LIVE_WITHIN_S = 2 * DAY_S


@dataclass(frozen=True)
class Stop:
    """Bins in which some NEs were due, and had no source that delivered."""

    bins: range
    over: bool
    sources: frozenset[str]
    ne_count: int


def retirements(work: Work, elements: Elements) -> list[Verdict]:
    """Those that people declared, and those of the NEs whose sources were removed."""
    dropped = elements.succession.dropped().items()
    removed = [Verdict(ne, int(work.grid.start_s(since)), FOREVER_S, "retire") for ne, since in dropped]
    return [*read_verdicts(work, "retire"), *removed]


def retired_from(work: Work, elements: Elements) -> dict[str, int]:
    """By NE, the first bin for which it is no longer due."""
    latest_first = sorted(retirements(work, elements), key=lambda verdict: -verdict.start_s)
    return {verdict.ne: int(work.grid.bin_at(verdict.start_s)) for verdict in latest_first}


def feed_stops(work: Work, elements: Elements) -> list[Stop]:
    """Sources that stop together are one stop. One that stops later is another, so that the first cannot hide it."""
    if not elements.due:
        return []
    until = work.settled_bin if _overdue(work, elements) else min(elements.due.stop, work.settled_bin)
    retired, lives = retired_from(work, elements), defaultdict(list)
    for ne, sources in elements.succession.sources_by_ne().items():
        lives[sources].append(range(elements.first_bin[ne], retired.get(ne, FOREVER_S)))
    together = defaultdict(list)
    for sources, due in lives.items():
        for stop in _stops_of(elements, sources, due, until):
            together[stop.bins.start].append(stop)
    return [
        Stop(
            range(start, max(stop.bins.stop for stop in stops)),
            all(stop.over for stop in stops),
            frozenset(source for stop in stops for source in stop.sources),
            sum(stop.ne_count for stop in stops),
        )
        for start, stops in sorted(together.items())
    ]


def _stops_of(elements: Elements, sources: tuple[str, ...], due: list[range], until: int) -> Iterator[Stop]:
    """Of the NEs that have just these sources. `due` holds each one's bins."""
    firsts, ends = np.sort([[life.start, max(life.start, life.stop)] for life in due], axis=0).T
    bins = np.arange(firsts[0], max(until, firsts[0]))
    ne_counts = np.searchsorted(firsts, bins, "right") - np.searchsorted(ends, bins, "right")
    delivered = np.concatenate([elements.delivered.get(source, bins[:0]) for source in sources])
    unfed = (ne_counts > 0) & ~np.isin(bins, delivered)
    current = [source for source in sources if source in elements.configured] or sources
    names = frozenset(map(elements.succession.name, current))
    for first, after in np.flatnonzero(np.diff(unfed, prepend=False, append=False)).reshape(-1, 2).tolist():
        spell = range(int(bins[first]), int(bins[after - 1]) + 1)
        over = after < len(bins) or (delivered >= spell.stop).any() or ends[-1] <= max(spell.stop, elements.due.stop)
        yield Stop(spell, bool(over), names, int(ne_counts[first:after].max()))


def _overdue(work: Work, elements: Elements) -> bool:
    """Whether bins after the newest reading should have come by now."""
    grace_s = work.domain.grace_s
    files = Ledger(work).deliveries_since(int(work.grid.start_s(elements.due.stop)) - 7 * DAY_S)
    if not (seconds(files["read_at"]) - seconds(files["newest_at"]) <= _LIVE_WITHIN_S + grace_s).any():
        return False
    # A feed that comes once a night is not late at noon.
    arrivals = np.unique(seconds(files["modified_at"]))
    pauses = np.diff(arrivals)
    long = pauses[pauses > grace_s]
    comes_in_batches = len(long) > 1 and long.sum() > 0.9 * pauses.sum()
    if not comes_in_batches:
        return True
    return bool(work.now_s > arrivals[-1] + np.median(long) + grace_s)
