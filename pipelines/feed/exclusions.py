"""What training and scoring leave out, because the feed was broken, or the NE retired or in maintenance."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ml.metrics import Event
from ml.series.grid import Floats, Grid, Mask
from pipelines.config.days import overlap
from pipelines.counters.meaning import resolve_meaning
from pipelines.feedback.verdicts import read_verdicts
from pipelines.ingest.elements import Elements
from pipelines.lake.records import FeedFault
from pipelines.lake.tables import FEED_FAULTS
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Exclusion:
    bins: range
    nes: frozenset[str]
    columns: tuple[str, ...] | None
    """Whose values are left out; None for all."""
    fault: str | None = None
    """The kind of fault of the feed, if it is one. Each excuses only what it can have touched."""

    @property
    def subject(self) -> object:
        if not self.fault:
            return sorted(self.nes)
        # The other faults cover NEs that join later too, which changes nothing for the days before.
        return self.fault, sorted(self.nes) if self.fault == "feed_truncated" else self.columns


@dataclass(frozen=True)
class Exclusions:
    spells: tuple[Exclusion, ...] = ()

    @classmethod
    def load(cls, work: Work, elements: Elements) -> "Exclusions":
        faults, spells = FeedFault.read(work.table(FEED_FAULTS)), []
        meaning = resolve_meaning(work) if faults else None
        for fault in faults:
            stop = work.grid.bin_at(fault.cleared_at) if fault.cleared_at else elements.due.stop
            nes = fault.nes or [ne for ne, source in elements.first_source.items() if source == fault.source]
            bins = range(work.grid.bin_at(fault.started_at), stop)
            if fault.kind == "feed_truncated":
                # An NE that another source should have reported is silent of its own accord.
                elsewhere = elements.expected(nes, bins, apart_from=fault.source)
                nes = [ne for ne, due in zip(nes, elsewhere, strict=True) if not due.all()]
            columns = meaning.affected_by([fault.counter]) if meaning and fault.counter else []
            spells.append(Exclusion(bins, frozenset(nes), tuple(columns), fault.kind))
        return cls(tuple(spells)).without(work.grid, read_verdicts(work, "retire", "maintenance"))

    def without(self, grid: Grid, spells: Iterable[Event]) -> "Exclusions":
        together = defaultdict(set)
        for spell in spells:
            together[range(grid.bin_at(spell.start_s), grid.bin_at(spell.end_s - 1) + 1)].add(spell.ne)
        return Exclusions((*self.spells, *(Exclusion(bins, frozenset(nes), None) for bins, nes in together.items())))

    def of(self, nes: Sequence[str], bins: range) -> "Exclusions":
        """Small enough to travel with a task."""
        own = frozenset(nes)
        near = (replace(spell, nes=spell.nes & own) for spell in self.spells if overlap(spell.bins, bins))
        return Exclusions(tuple(spell for spell in near if spell.nes))

    def spelled(self, bins: range) -> list[object]:
        """What it leaves out of those bins, as plain values for a `Basis`."""
        spells = ((overlap(spell.bins, bins), spell) for spell in self.spells)
        return sorted(([during.start, during.stop, spell.subject] for during, spell in spells if during), key=str)

    def hide(self, values: Floats, nes: Sequence[str], bins: range, columns: Sequence[str]) -> None:
        """Empties the wrong values of `(ne, bin, column)`."""
        for spell, rows, during in self._cells(nes, bins):
            if spell.columns is None:
                values[rows, during] = np.nan
            elif spell.fault == "feed_unit":
                for index in np.flatnonzero(np.isin(columns, spell.columns)):
                    # Zero is zero in any unit, and is how an outage shows.
                    values[rows, during, index] = np.where(values[rows, during, index] == 0, 0, np.nan)

    def excused(self, reported: Mask, nes: Sequence[str], bins: range, columns: Sequence[str]) -> Mask:
        """The `(ne, bin)` that may have no value in any of the columns."""
        excused = np.zeros_like(reported)
        touched = np.zeros((*reported.shape, len(columns)), dtype=bool)
        for spell, rows, during in self._cells(nes, bins):
            if spell.columns is None or spell.fault == "feed_truncated":
                excused[rows, during] = True
            elif spell.fault == "feed_stopped":
                excused[rows, during] |= reported[rows, during]
            else:
                touched[rows, during] |= np.isin(columns, spell.columns)
        # A broken counter takes no row away, and no other counter.
        return excused | (reported & touched.all(axis=2))

    def _cells(self, nes: Sequence[str], bins: range) -> Iterator[tuple[Exclusion, list[int], slice]]:
        for spell in self.spells:
            if during := overlap(spell.bins, bins):
                rows = [row for row, ne in enumerate(nes) if ne in spell.nes]
                yield spell, rows, slice(during.start - bins.start, during.stop - bins.start)
