"""Keeps the `feed_faults` table up to date, from where the profile first changed."""

from collections.abc import Iterator

import numpy as np

from ml.feed import Profile, has_values, level_steps, turned_null, unit_changes
from ml.grid import DAY_S, Grid
from pipelines.alarms.records import Record, by_start, read_records
from pipelines.feed.profile import fresh_profile, read_profile
from pipelines.feed.truncation import truncations
from pipelines.ingest.census import Census
from pipelines.lake.spans import first_change_s
from pipelines.lake.tables import FEED_FAULTS
from pipelines.work import Outcome, Work

_DAYS_AT_ONCE = 16


def update_feed_faults(work: Work) -> Outcome:
    with work.lock("feed_faults"):
        grid, census = work.grid, Census.load(work)
        if not census.due:
            return Outcome()
        profile, table = fresh_profile(work, census), work.table(FEED_FAULTS)
        changed_s = first_change_s(table.snapshot.built_from() or [], profile.spans)
        if changed_s is None:
            return Outcome()
        changed_s = max(changed_s, work.first_open_day * DAY_S)
        stored = read_records(table)
        cut = [fault for fault in stored if fault["kind"] == "feed_truncated"]
        cut_since_s = min([changed_s, *(fault["started_at"] for fault in cut if fault["cleared_at"] > changed_s)])
        faults = [fault for fault in cut if fault["started_at"] < cut_since_s]
        faults += truncations(work, census, int(grid.bin_at(cut_since_s)))

        for fault in stored:
            if fault["counter"] and fault["started_at"] < changed_s:
                faults.append(fault if (fault["cleared_at"] or 0) < changed_s else fault | {"cleared_at": None})
        for source, delivered in census.delivered.items():
            for first in range(int(grid.bin_at(changed_s)), census.due.stop, _DAYS_AT_ONCE * grid.per_day):
                # The bin before may lie across a stop of the feed.
                before = min(first - grid.per_day, int(delivered[max(int(np.searchsorted(delivered, first)) - 1, 0)]))
                held = range(before, first + _DAYS_AT_ONCE * grid.per_day)
                faults += _follow(*read_profile(profile, grid, source, held), grid, first, source, faults)
        table.replace(by_start(FEED_FAULTS, faults), sorted(map(list, profile.spans)))
        return Outcome(len(faults))


def _follow(
    counters: list[str], profile: Profile, grid: Grid, first_bin: int, source: str, known: list[Record]
) -> Iterator[Record]:
    """Clears the known faults that end from `first_bin` on, and yields those that begin."""
    lasting = {(f["kind"], f["counter"]): f for f in known if f["source"] == source and f["cleared_at"] is None}
    if not len(profile.bins):
        return
    factors, steps = unit_changes(profile), level_steps(profile)
    turned, present = turned_null(profile, grid.per_day), has_values(profile)
    for (_, counter), fault in lasting.items():
        if counter not in counters:
            fault["cleared_at"] = int(grid.start_s(first_bin))
    for row in np.flatnonzero(profile.bins >= first_bin):
        now_s, ended = int(grid.start_s(profile.bins[row])), set()
        for (kind, counter), fault in lasting.items():
            if fault["cleared_at"] is None:
                column = counters.index(counter)
                if present[row, column] if kind == "feed_null" else steps[row, column] / np.log(fault["factor"]) < -0.5:
                    fault["cleared_at"] = now_s
                    ended.add((kind, counter))
        for kind, begins in ("feed_unit", np.isfinite(factors[row])), ("feed_null", turned[row]):
            for column in np.flatnonzero(begins).tolist():
                key = kind, counters[column]
                if key not in ended and (key not in lasting or lasting[key]["cleared_at"]):
                    lasting[key] = {"kind": kind, "source": source, "counter": key[1], "nes": []}
                    lasting[key] |= {"started_at": now_s, "cleared_at": None, "ne_count": int(profile.ne_count[row])}
                    lasting[key]["factor"] = float(factors[row, column]) if kind == "feed_unit" else None
                    yield lasting[key]
