"""Takes in one file's chunks: stages the rows that can be used, and counts the others."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from ml.series.grid import DAY_S, Mask
from pipelines.config.errors import InputError
from pipelines.ingest.ledger import Entry
from pipelines.ingest.names import CounterNames
from pipelines.ingest.sightings import Plan
from pipelines.ingest.staging import Part, Staging
from pipelines.readers.chunk import Chunk

_YEAR_1990_S = 7305 * DAY_S


@dataclass
class Intake:
    plan: Plan
    horizon_s: int
    staging: Staging
    names: CounterNames
    rows: int = 0
    refused_rows: int = 0
    problem: str = ""
    cut_short: bool = False
    local: bool = False
    described: dict[str, dict[str, str]] = field(default_factory=dict)
    edges_s: list[int] = field(default_factory=list)
    future_s: list[int] = field(default_factory=list)

    def take(self, chunks: Iterable[Chunk]) -> None:
        """Raises InputError if the file is refused."""
        for chunk in chunks:
            self.refused_rows += chunk.refused_rows
            self.problem = self.problem or chunk.problem
            self.cut_short |= chunk.cut_short
            self.local |= chunk.local
            for ne, attributes in chunk.context.items():
                self.described.setdefault(ne, {}).update(attributes)
            self._stage(chunk, self._usable(chunk))
        if self.refused_rows and not (self.rows or self.future_s or self.plan.since_s):
            raise InputError(self.problem)

    def _usable(self, chunk: Chunk) -> Mask:
        """One stamp in the future would make every NE silent until then."""
        future = chunk.time_s > self.horizon_s
        wrong = future | (chunk.time_s < _YEAR_1990_S)
        if future.any():
            self.future_s.append(int(chunk.time_s[future].min()))
        if wrong.any():
            first = int(wrong.argmax())
            ne, stamp = chunk.nes[first].as_py(), chunk.time_s[first].astype("datetime64[s]")
            when = "in the future, and is read when that has come" if future[first] else "before 1990"
            self.problem = self.problem or f"NE {ne!r} is stamped {stamp} UTC, {when}. Check the stamp and `timezone`."
            self.refused_rows += int(wrong.sum())
        return ~wrong & (chunk.time_s >= (self.plan.since_s or 0))

    def _stage(self, chunk: Chunk, usable: Mask) -> None:
        if not usable.any():
            return
        nes, time_s, values, entry = chunk.nes, chunk.time_s, chunk.values, self.plan.entry
        if not usable.all():
            nes, time_s, values = nes.filter(pa.array(usable)), time_s[usable], values[:, usable]
        columns = tuple(self.names.assign(chunk.counters))
        self.staging.add(Part(nes, time_s, columns, values, entry.read_id, self.rows, entry.ranked_at, entry.source))
        self.rows += len(time_s)
        self.edges_s += [int(time_s.min()), int(time_s.max())]

    def entry(self) -> Entry:
        return replace(
            self.plan.entry,
            rows=self.rows,
            refused_rows=self.refused_rows,
            problem=self.problem or None,
            cut_short=self.cut_short,
            oldest_at=min(self.edges_s) * 1_000_000 if self.rows else None,
            newest_at=max(self.edges_s) * 1_000_000 if self.rows else None,
            timezone=self.plan.entry.timezone if self.local else None,
            waiting_from=min(self.future_s) * 1_000_000 if self.future_s else None,
        )
