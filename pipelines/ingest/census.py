"""Who has reported, since when, and for which bins each source delivered. It decides which bins are due."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.grid import Grid, Ints, Mask
from pipelines.days import seconds, timestamps
from pipelines.dense import within
from pipelines.ingest.ledger import Ledger
from pipelines.ingest.succession import Succession
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import digest
from pipelines.lake.tables import ELEMENTS, FEED, READINGS
from pipelines.work import Outcome, Work


@dataclass(frozen=True)
class Census:
    grid: Grid
    first_bins: dict[tuple[str, str], int]
    """By NE and source."""
    delivered: dict[str, Ints]
    """By source, the sorted bins for which it reported any NE."""
    ne_counts: dict[str, Ints]
    """By source, how many NEs it reported in each of those bins."""
    superseded: list[str]
    """Reads in `readings` that no longer count."""
    configured: tuple[str, ...]
    """The sources as they are now."""

    @classmethod
    def load(cls, work: Work) -> "Census":
        feed = work.table(FEED).snapshot
        rows = feed.read().sort_by("time")
        bins, counts = work.grid.bin_at(seconds(rows["time"])), rows["ne_count"].to_numpy()
        of = {s: pc.equal(rows["source"], s).to_numpy() for s in sorted(rows["source"].unique().to_pylist())}
        delivered, ne_counts = ({source: column[mask] for source, mask in of.items()} for column in (bins, counts))
        superseded = (feed.built_from() or {}).get("superseded", [])
        configured = tuple(source.label for source in work.domain.sources)
        return cls(work.grid, _stored_first_bins(work), delivered, ne_counts, superseded, configured)

    @cached_property
    def succession(self) -> Succession:
        return Succession.of(self.first_bins, self.delivered, self.configured)

    @cached_property
    def due(self) -> range:
        """The bins from the domain's oldest reading to its newest."""
        edges = [int(bins[end]) for bins in self.delivered.values() for end in (0, -1)]
        return range(min(edges), max(edges) + 1) if edges else range(0)

    @property
    def days(self) -> range:
        per_day = self.grid.per_day
        return range(self.due.start // per_day, -(-self.due.stop // per_day))

    def with_next_day(self, days: range) -> range:
        """Adds the day that is about to begin, if the newest reading completes the last of `days`."""
        return range(days.start, days.stop + (days.stop * self.grid.per_day == self.due.stop))

    @cached_property
    def first_bin(self) -> dict[str, int]:
        """By NE, in sorted order."""
        first: dict[str, int] = {}
        for (ne, _), bin_number in sorted(self.first_bins.items()):
            first[ne] = min(bin_number, first.get(ne, bin_number))
        return first

    @cached_property
    def first_source(self) -> dict[str, str]:
        by_arrival = sorted(self.first_bins, key=lambda key: (self.first_bins[key], key), reverse=True)
        return dict(by_arrival)

    def readings_per_bin(self, bins: range) -> Ints:
        """NEs that reported, added up over the sources."""
        counts = np.zeros(len(bins), dtype=np.int64)
        for source, delivered in self.delivered.items():
            first, stop = np.searchsorted(delivered, [bins.start, bins.stop])
            counts[delivered[first:stop] - bins.start] += self.ne_counts[source][first:stop]
        return counts

    def nes_before(self, stop_bin: int) -> list[str]:
        return [ne for ne, first in self.first_bin.items() if first < stop_bin]

    def expected(self, nes: Sequence[str], bins: range, apart_from: str | None = None) -> Mask:
        """`(ne, bin)`: one of the NE's sources delivered, so silence is the NE's own and not the feed's."""
        numbers = np.asarray(bins)
        expected = np.zeros((len(nes), len(bins)), dtype=bool)
        for source, delivered in self.delivered.items():
            if source != apart_from:
                first = np.array([self.succession.due_from.get((ne, source), bins.stop) for ne in nes])
                expected |= (numbers >= first[:, None]) & np.isin(numbers, delivered)
        return expected

    def stamp(self, stop_bin: int) -> int:
        """Of which NEs are due before that bin."""
        firsts, stamps = self._arrivals
        return stamps[bisect_left(firsts, stop_bin)]

    @cached_property
    def _arrivals(self) -> tuple[list[int], list[int]]:
        arrivals = sorted((first, digest(key)) for key, first in self.succession.due_from.items())
        return [first for first, _ in arrivals], list(accumulate((stamp for _, stamp in arrivals), initial=0))


def still_counts(superseded: list[str]) -> pc.Expression | None:
    return ~pc.field("_read_id").isin(superseded) if superseded else None


def take_census(work: Work) -> Outcome:
    """Readings are only added to, so only days with new files are looked at again."""
    domain, grid = work.domain, work.grid
    with work.lock("census"):
        feed, readings = work.table(FEED), work.table(READINGS).snapshot
        superseded = Ledger(work).superseded(
            {source.layout_id(domain.timezone, domain.period_s) for source in domain.sources}
        )
        rules = digest(grid.period_s, grid.phase_s, domain.first_day, superseded)
        days = {day for file in readings.files for day in _grid_days(grid, file.span.start_s, file.span.stop_s)}
        by_day = {day: within(readings, grid, grid.bins(range(day, day + 1))) for day in days}
        stamps = {str(day): by_day[day].stamp() for day in sorted(days) if day >= domain.first_day}
        if early := sum(readings.rows_on(day) for day in readings.by_day if day < domain.first_day):
            work.log.warning(
                f"{early:,} readings are from before `start: {domain.start}`. Move it earlier to use them."
            )

        before = feed.snapshot.built_from() or {}
        anew = before.get("rules") != rules
        changed = [int(day) for day, stamp in stamps.items() if anew or before["days"].get(day) != stamp]
        first_open = work.first_open_day
        changed = [day for day in changed if day >= first_open]
        if not changed and not anew:
            return Outcome()
        holds_until = first_open * grid.per_day if anew else np.inf
        first_bins = {key: first for key, first in _stored_first_bins(work).items() if first < holds_until}
        rows = feed.snapshot.read()
        bins = grid.bin_at(seconds(rows["time"]))
        parts = [rows.filter((bins < holds_until) & ~np.isin(bins // grid.per_day, changed))]
        for day in changed:
            for source, (nes, reported) in _who_reported(by_day[day], grid, day, superseded).items():
                for ne, offset in zip(nes, reported.argmax(axis=1).tolist(), strict=True):
                    first = day * grid.per_day + offset
                    first_bins[ne, source] = min(first, first_bins.get((ne, source), first))
                counts = reported.sum(axis=0)
                (offsets,) = counts.nonzero()
                times = timestamps(grid.start_s(day * grid.per_day + offsets))
                parts.append(pa.table([[source] * len(offsets), times, counts[offsets]], schema=FEED.schema))

        keys = sorted(first_bins)
        first_at = timestamps(grid.start_s(np.array([first_bins[key] for key in keys])))
        elements = pa.table([[ne for ne, _ in keys], [source for _, source in keys], first_at], schema=ELEMENTS.schema)
        work.table(ELEMENTS).replace(elements)
        # Committed last: a run killed before this looks at the same days again, to the same effect.
        feed.replace(pa.concat_tables(parts), {"rules": rules, "days": stamps, "superseded": superseded})
        return Outcome(len(elements), facts={"nes": len({ne for ne, _ in keys})})


def _grid_days(grid: Grid, start_s: int, stop_s: int) -> set[int]:
    return {int(grid.bin_at(edge_s)) // grid.per_day for edge_s in (start_s, stop_s - 1)}


def _stored_first_bins(work: Work) -> dict[tuple[str, str], int]:
    rows = work.table(ELEMENTS).snapshot.read()
    keys = zip(rows["ne"].to_pylist(), rows["source"].to_pylist(), strict=True)
    return dict(zip(keys, work.grid.bin_at(seconds(rows["first_at"])).tolist(), strict=True))


def _who_reported(readings: Snapshot, grid: Grid, day: int, superseded: list[str]) -> dict[str, tuple[list[str], Mask]]:
    """By source, its NEs and their `(ne, bin)` that have a reading."""
    rows_of: dict[str, dict[str, int]] = defaultdict(dict)
    reported: dict[str, Mask] = defaultdict(lambda: np.zeros((0, grid.per_day), dtype=bool))
    for batch in readings.batches(["ne", "time", "_source"], where=still_counts(superseded)):
        for source in batch["_source"].unique().to_pylist():
            rows, known = batch.filter(pc.equal(batch["_source"], source)), rows_of[source]
            nes = rows["ne"].dictionary_encode()
            places = np.array([known.setdefault(ne, len(known)) for ne in nes.dictionary.to_pylist()])
            if len(known) > len(reported[source]):
                reported[source] = np.pad(reported[source], ((0, len(known)), (0, 0)))
            offsets = grid.bin_at(seconds(rows["time"])) - day * grid.per_day
            reported[source][places[nes.indices.to_numpy()], offsets] = True
    return {source: (list(known), reported[source][: len(known)]) for source, known in rows_of.items()}
