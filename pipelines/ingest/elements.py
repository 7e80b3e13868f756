"""Who has reported, since when, and for which bins each source delivered. It decides which bins are due."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Grid, Ints, Mask
from pipelines.config.days import seconds, timestamps
from pipelines.ingest.ledger import Unused
from pipelines.ingest.succession import Succession
from pipelines.lake.arrays import within
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import digest
from pipelines.lake.staleness import Basis, stored_basis
from pipelines.lake.tables import COUNTERS, ELEMENTS, FEED, READINGS
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Outcome, Work

_VERSION = 1


@dataclass(frozen=True)
class Elements:
    grid: Grid
    first_bins: dict[tuple[str, str], int]
    """By NE and source."""
    delivered: dict[str, Ints]
    """By source, the sorted bins for which it reported any NE."""
    ne_counts: dict[str, Ints]
    """By source, how many NEs it reported in each of those bins."""
    configured: tuple[str, ...]
    """The sources as they are now."""

    @classmethod
    def load(cls, work: Work) -> "Elements":
        rows = work.table(FEED).snapshot.read().sort_by("time")
        bins, counts = work.grid.bin_at(seconds(rows["time"])), rows["ne_count"].to_numpy()
        of = {s: pc.equal(rows["source"], s).to_numpy() for s in sorted(rows["source"].unique().to_pylist())}
        delivered, ne_counts = ({source: column[mask] for source, mask in of.items()} for column in (bins, counts))
        configured = tuple(source.label for source in work.domain.sources)
        return cls(work.grid, _stored_first_bins(work), delivered, ne_counts, configured)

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

    def readings_per_day(self) -> dict[int, int]:
        """Of the days that have any."""
        counts = self.readings_per_bin(self.grid.bins(self.days)).reshape(-1, self.grid.per_day).sum(axis=1)
        return {day: int(count) for day, count in zip(self.days, counts, strict=True) if count}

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


def update_elements(work: Work) -> Outcome:
    """Looks again only at the days whose readings have changed."""
    domain, grid = work.domain, work.grid
    with work.lock("elements"):
        feed, readings, unused = work.table(FEED), work.table(READINGS).snapshot, Unused(work)
        days = {day for file in readings.files for day in _grid_days(grid, file.span.start_s, file.span.stop_s)}
        by_day = {day: within(readings, grid, grid.bins(range(day, day + 1))) for day in days}
        basis = {}
        for day, own in by_day.items():
            if day >= domain.first_day:
                start_s, stop_s = own.time_range_s or (0, 0)
                settings = {"period": grid.period_s, "out of use": unused.between(start_s, stop_s)}
                basis[day] = Basis(_VERSION, [own], settings).since(start_s)
        if early := sum(readings.rows_on(day) for day in readings.by_day if day < domain.first_day):
            work.log.warning(
                f"{early:,} readings are from before `start: {domain.start}`. Move it earlier to use them."
            )

        known = stored_basis(feed.snapshot) if work.table(ELEMENTS).snapshot.is_as_written else set()
        if feed.exists and known == set(basis.values()) and (known or not feed.snapshot.rows):
            return Outcome()
        final = FinalDays.load(work).without_readings
        unchanged = final | {day for day, span in basis.items() if span in known}
        stored = _stored_first_bins(work)
        first_bins = {key: first for key, first in stored.items() if first // grid.per_day in unchanged}
        # These may now begin on any later day.
        sought = stored.keys() - first_bins.keys()
        rows = feed.snapshot.read()
        parts = [rows.filter(np.isin(grid.bin_at(seconds(rows["time"])) // grid.per_day, list(unchanged)))]
        for day in sorted(basis.keys() - final):
            if day in unchanged and not sought:
                continue
            for source, (nes, reported) in _who_reported(by_day[day], grid, day, unused.read_ids).items():
                for ne, offset in zip(nes, reported.argmax(axis=1).tolist(), strict=True):
                    first = day * grid.per_day + offset
                    first_bins[ne, source] = min(first, first_bins.get((ne, source), first))
                    sought.discard((ne, source))
                if day not in unchanged:
                    parts.append(_feed_rows(grid, source, day, reported))
        if not known:
            _date_by_counters(work, final, first_bins)

        keys = sorted(first_bins)
        first_at = timestamps(grid.start_s(np.array([first_bins[key] for key in keys])))
        elements = pa.table([[ne for ne, _ in keys], [source for _, source in keys], first_at], schema=ELEMENTS.schema)
        work.table(ELEMENTS).replace(elements)
        # Committed last: a run killed before this looks at the same days again, to the same effect.
        feed.replace(pa.concat_tables(parts), list(basis.values()))
        return Outcome(len(elements), facts={"nes": len({ne for ne, _ in keys})})


def _feed_rows(grid: Grid, source: str, day: int, reported: Mask) -> pa.Table:
    counts = reported.sum(axis=0)
    (offsets,) = counts.nonzero()
    times = timestamps(grid.start_s(day * grid.per_day + offsets))
    return pa.table([[source] * len(offsets), times, counts[offsets]], schema=FEED.schema)


def _date_by_counters(work: Work, days: Iterable[int], first_bins: dict[tuple[str, str], int]) -> None:
    """Where the readings are gone, `counters` still tells since when an NE has reported, if not through whom."""
    counters, grid = work.table(COUNTERS).snapshot, work.grid
    first_source = dict(sorted(first_bins, key=first_bins.__getitem__, reverse=True))
    for day in days:
        rows = within(counters, grid, grid.bins(range(day, day + 1))).read(["ne", "time"])
        firsts = rows.group_by("ne").aggregate([("time", "min")])
        for ne, first in zip(firsts["ne"].to_pylist(), grid.bin_at(seconds(firsts["time_min"])).tolist(), strict=True):
            key = ne, first_source.get(ne, work.domain.sources[0].label)
            first_bins[key] = min(first, first_bins.get(key, first))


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
