"""What training and scoring leave out, because the feed was broken, or the NE retired or in maintenance."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ml.grid import Floats, Grid, Mask
from ml.metrics import Event
from pipelines.alarms.records import read_records
from pipelines.days import overlap
from pipelines.feed.faults import update_feed_faults
from pipelines.ingest.census import Census
from pipelines.ingest.meaning import resolve_meaning
from pipelines.lake.spans import combined, digest
from pipelines.lake.tables import FEED_FAULTS
from pipelines.verdicts import read_verdicts
from pipelines.work import Work


@dataclass(frozen=True)
class Exclusion:
    bins: range
    nes: frozenset[str]
    columns: tuple[str, ...] | None
    """Whose values are left out; None for all. The NEs' silence is never their own."""


@dataclass(frozen=True)
class Exclusions:
    spells: tuple[Exclusion, ...] = ()

    @classmethod
    def fresh(cls, work: Work, census: Census) -> "Exclusions":
        """Of what `counters` holds now."""
        update_feed_faults(work)
        faults, spells = read_records(work.table(FEED_FAULTS)), []
        meaning = resolve_meaning(work) if faults else None
        for fault in faults:
            stop = work.grid.bin_at(fault["cleared_at"]) if fault["cleared_at"] else census.due.stop
            nes = fault["nes"] or [ne for ne, source in census.first_source.items() if source == fault["source"]]
            columns = meaning.affected_by([fault["counter"]]) if meaning and fault["factor"] else []
            spells.append(Exclusion(range(work.grid.bin_at(fault["started_at"]), stop), frozenset(nes), tuple(columns)))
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

    def stamp(self, bins: range) -> int:
        spells = ((overlap(spell.bins, bins), spell) for spell in self.spells)
        # A fault of the feed covers NEs that join later too, which changes nothing for the days before.
        return combined(digest(on, s.columns or (s.columns is None and sorted(s.nes))) for on, s in spells if on)

    def hide(self, values: Floats, nes: Sequence[str], bins: range, columns: Sequence[str]) -> Mask:
        """Empties the wrong values of `(ne, bin, column)`, and returns the `(ne, bin)` that may be silent."""
        excused = np.zeros(values.shape[:2], dtype=bool)
        for spell in self.spells:
            rows, during = [row for row, ne in enumerate(nes) if ne in spell.nes], overlap(spell.bins, bins)
            if during:
                held = slice(during.start - bins.start, during.stop - bins.start)
                excused[rows, held] = True
                for column in columns if spell.columns is None else set(spell.columns).intersection(columns):
                    values[rows, held, list(columns).index(column)] = np.nan
        return excused
