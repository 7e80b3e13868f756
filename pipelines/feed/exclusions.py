"""What training and scoring leave out, because the feed was broken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipelines.alarms.records import read_records
from pipelines.days import overlap
from pipelines.dense import Floats, Mask
from pipelines.feed.faults import update_feed_faults
from pipelines.ingest.census import Census
from pipelines.ingest.meaning import resolve_meaning
from pipelines.lake.spans import digest
from pipelines.lake.tables import FEED_FAULTS
from pipelines.work import Work


@dataclass(frozen=True)
class Exclusion:
    bins: range
    nes: frozenset[str]
    columns: tuple[str, ...]
    """Whose values are wrong. If none, the NEs' silence is not their own."""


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
        return cls(tuple(spells))

    def of(self, nes: Sequence[str], bins: range) -> "Exclusions":
        """Small enough to travel with a task."""
        near = (spell for spell in self.spells if overlap(spell.bins, bins))
        return Exclusions(tuple(replace(spell, nes=spell.nes.intersection(nes)) for spell in near))

    def stamp(self, bins: range) -> int:
        spells = [(overlap(spell.bins, bins), spell.columns) for spell in self.spells]
        return digest(sorted((during.start, during.stop, columns) for during, columns in spells if during))

    def hide(self, values: Floats, nes: Sequence[str], bins: range, columns: Sequence[str]) -> Mask:
        """Empties the wrong values of `(ne, bin, column)`, and returns the `(ne, bin)` that may be silent."""
        excused = np.zeros(values.shape[:2], dtype=bool)
        for spell in self.spells:
            rows, during = [row for row, ne in enumerate(nes) if ne in spell.nes], overlap(spell.bins, bins)
            if during:
                held = slice(during.start - bins.start, during.stop - bins.start)
                excused[rows, held] = True
                for column in set(spell.columns).intersection(columns):
                    values[rows, held, list(columns).index(column)] = np.nan
        return excused
