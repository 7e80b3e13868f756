"""Keeps the `feed_faults` table up to date, from where the profile first changed."""

from collections.abc import Iterator

import numpy as np

from ml.feed import (
    LOOKBACK_DAYS,
    RULES_VERSION,
    Profile,
    has_values,
    turned_empty,
    turned_null,
    unit_changes,
    unit_undone,
)
from ml.series.grid import DAY_S, Grid, Mask
from pipelines.feed.profile import Followed, read_profile
from pipelines.feed.truncation import truncations
from pipelines.ingest.elements import Elements
from pipelines.lake.records import FeedFault
from pipelines.lake.staleness import Basis, changes
from pipelines.lake.tables import FEED_FAULTS, PROFILE
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Outcome, Work

_DAYS_AT_ONCE = 16


def update_feed_faults(work: Work) -> Outcome:
    with work.lock("feed_faults"):
        grid, elements = work.grid, Elements.load(work)
        if not elements.due:
            return Outcome()
        profile, table, followed = work.table(PROFILE).snapshot, work.table(FEED_FAULTS), Followed.of(work)
        rules = Basis(RULES_VERSION, settings={"traffic": followed.traffic, "graded": followed.graded})
        basis = [rules.since(int(grid.start_s(elements.due.start))), *profile.spans]
        if not (changed := changes(table.snapshot, basis)):
            return Outcome()
        changed_s = min(changed).start_s
        stored = FeedFault.read(table)
        cut = [fault for fault in stored if fault.kind == "feed_truncated"]
        cut_since_s = min([changed_s, *(fault.started_at for fault in cut if (fault.cleared_at or 0) > changed_s)])
        # Finding one takes the readings of its first bin, and of the bin before.
        final = {day + later for day in FinalDays.load(work).without_readings for later in (0, 1)}
        faults = [fault for fault in cut if fault.started_at < cut_since_s or fault.started_at // DAY_S in final]
        found = truncations(work, elements, int(grid.bin_at(cut_since_s)))
        faults += [fault for fault in found if fault.started_at // DAY_S not in final]

        for fault in stored:
            if fault.kind != "feed_truncated" and fault.started_at < changed_s:
                if fault.cleared_at and fault.cleared_at >= changed_s:
                    fault.cleared_at = None
                faults.append(fault)
        lookback = LOOKBACK_DAYS * grid.per_day
        for source, delivered in elements.delivered.items():
            for first in range(int(grid.bin_at(changed_s)), elements.due.stop, _DAYS_AT_ONCE * grid.per_day):
                # The bin before may lie across a stop of the feed.
                before = min(first - lookback, int(delivered[max(int(np.searchsorted(delivered, first)) - 1, 0)]))
                bins = range(before, first + _DAYS_AT_ONCE * grid.per_day)
                faults += _follow(*read_profile(profile, grid, source, bins), followed, grid, first, source, faults)
        faults.sort(key=lambda fault: (fault.started_at, fault.kind))
        table.replace(FeedFault.to_table(faults), basis)
        return Outcome(len(faults))


def _follow(
    counters: list[str],
    profile: Profile,
    followed: Followed,
    grid: Grid,
    first_bin: int,
    source: str,
    known: list[FeedFault],
) -> Iterator[FeedFault]:
    """Clears the known faults that end from `first_bin` on, and yields those that begin."""
    if not len(profile.bins):
        return
    present = has_values(profile)

    def ends(fault: FeedFault) -> Mask:
        if fault.kind == "feed_stopped":
            return present.sum(axis=1) > 0
        if fault.counter is None or fault.counter not in counters:
            return np.ones(len(profile.bins), dtype=bool)
        column = counters.index(fault.counter)
        return unit_undone(profile, column, fault.factor) if fault.factor else present[:, column]

    def clear(fault: FeedFault, since_bin: int) -> None:
        over = profile.bins[ends(fault) & (profile.bins >= since_bin)]
        fault.cleared_at = int(grid.start_s(over[0])) if len(over) else None

    latest = {(f.kind, f.counter): f for f in known if f.source == source and f.cleared_at is None}
    for fault in latest.values():
        clear(fault, first_bin)

    factors = unit_changes(profile, followed.roles(counters), grid.per_day)
    onsets: list[tuple[int, str, str | None, float | None]] = []
    onsets += [(row, "feed_unit", counters[c], float(factors[row, c])) for row, c in np.argwhere(np.isfinite(factors))]
    onsets += [(row, "feed_null", counters[c], None) for row, c in np.argwhere(turned_null(profile, grid.per_day))]
    onsets += [(int(row), "feed_stopped", None, None) for row in np.flatnonzero(turned_empty(profile))]
    for row, kind, counter, factor in onsets:
        start_s, before = int(grid.start_s(profile.bins[row])), latest.get((kind, counter))
        # The step that ends a changed unit does not begin another.
        if profile.bins[row] >= first_bin and (not before or (before.cleared_at or start_s) < start_s):
            ne_count = int(profile.ne_count[row])
            fault = FeedFault(
                kind=kind, source=source, started_at=start_s, ne_count=ne_count, counter=counter, factor=factor
            )
            clear(fault, int(profile.bins[row]) + 1)
            latest[kind, counter] = fault
            yield fault
