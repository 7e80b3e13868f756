"""The `files` table: which files have been read, by content, and which of those reads are in use.

Its rows are committed before the readings that they describe, and count only once the `readings` table carries
their batch number. A run killed between the two commits therefore leaves rows that the next run drops.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipelines.config.days import TIMESTAMP, seconds
from pipelines.ingest.discovery import Found
from pipelines.lake.tables import FILES, READINGS, RETRACTIONS
from pipelines.runtime.work import Work

BATCH_MARK = "kpiwatch/batch"
WAS_READ = pc.field("status") == "read"
# The clocks of NEs and of this machine differ a little.
_CLOCK_SKEW_S = 600
_WITH_MICROSECONDS = pa.schema(f.with_type(pa.int64()) if f.type == TIMESTAMP else f for f in FILES.schema)


@dataclass(frozen=True)
class Entry:
    """A row of `files`. Instants are microseconds from 1970."""

    path: str
    size: int
    modified_at: int
    content_id: str
    layout_id: str
    source: str
    read_at: int
    batch: int
    status: str
    rows: int | None = None
    refused_rows: int | None = None
    problem: str | None = None
    cut_short: bool | None = None
    oldest_at: int | None = None
    newest_at: int | None = None
    read_id: str = ""
    ranked_at: int = 0
    timezone: str | None = None
    stamps: str | None = None
    waiting_from: int | None = None

    @classmethod
    def stored(cls, row: dict[str, Any]) -> "Entry":
        """The first release stored no `read_id` or `ranked_at`: it read each content once for each layout."""
        row["read_id"] = row["read_id"] or f"{row['content_id']}-{row['layout_id']}"
        row["ranked_at"] = row["ranked_at"] or row["modified_at"]
        return cls(**row)

    @property
    def found(self) -> Found:
        return Found(self.path, self.size, self.modified_at)


def to_rows(entries: Collection[Entry]) -> pa.Table:
    unread = {"read_id": None, "ranked_at": None}
    return FILES.table([vars(entry) | ({} if entry.status == "read" else unread) for entry in entries])


def among(column: str, values: Collection[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(values, pa.string()))


def horizon_s(work: Work) -> int:
    """Later stamps are in the future."""
    return int(work.now_s) + _CLOCK_SKEW_S


class Ledger:
    def __init__(self, work: Work) -> None:
        self.batch = work.table(READINGS).mark(BATCH_MARK)
        self._table = work.table(FILES)
        self._work = work

    def rows(self, columns: list[str] | None, where: pc.Expression | None = None) -> pa.Table:
        finished = pc.field("batch").is_null() | (pc.field("batch") <= self.batch)
        return self._table.snapshot.read(columns, where=finished if where is None else where & finished)

    def entries(self, where: pc.Expression | None = None) -> list[Entry]:
        """In the order in which they were made."""
        rows = self.rows(FILES.schema.names, where).sort_by(
            [(c, "ascending") for c in ("batch", "modified_at", "path")]
        )
        return [Entry.stored(row) for row in rows.cast(_WITH_MICROSECONDS).to_pylist()]

    def reads_of(self, content_ids: Collection[str]) -> dict[str, list[Entry]]:
        reads = defaultdict(list)
        for read in self.entries(WAS_READ & among("content_id", content_ids)):
            reads[read.content_id].append(read)
        return reads

    def drop_unfinished(self) -> None:
        if self._table.mark(BATCH_MARK) > self.batch:
            self.rewrite(self.rows(None))

    def rewrite(self, rows: pa.Table) -> None:
        replaced = self._table.snapshot.files
        self._table.widen()
        self._table.commit([self._table.snapshot.write(rows)], replaced, (BATCH_MARK, self.batch))

    def add_batch(self, entries: list[Entry]) -> int:
        self.batch += 1
        self._table.append(to_rows([replace(e, batch=self.batch) for e in entries]), (BATCH_MARK, self.batch))
        return self.batch

    @cached_property
    def retracted(self) -> set[str]:
        """By `read_id`."""
        return set(self._work.table(RETRACTIONS).snapshot.read(["read_id"])["read_id"].drop_null().to_pylist())

    def retracted_contents(self) -> dict[str, list[Entry]]:
        """The contents that have no read in use, with their reads."""
        reads = self.reads_of({read_id.partition("-")[0] for read_id in self.retracted})
        return {content: own for content, own in reads.items() if all(r.read_id in self.retracted for r in own)}

    def no_longer_early(self) -> list[Entry]:
        """The reads that left out rows from the future, whose time has now come."""
        waiting = self.rows(["content_id"], pc.field("waiting_from").is_valid())["content_id"].to_pylist()
        newest = {(r.content_id, r.layout_id): r for reads in self.reads_of(waiting).values() for r in reads}
        until_us = horizon_s(self._work) * 1_000_000
        return [read for read in newest.values() if read.waiting_from and read.waiting_from <= until_us]

    def out_of_use(self) -> list[str]:
        domain = self._work.domain
        return self.superseded({source.layout_id(domain.timezone, domain.period_s) for source in domain.sources})

    def superseded(self, layout_ids: Collection[str]) -> list[str]:
        """The reads that no longer count: retracted, or repeated after their source's settings changed."""
        outdated = self.rows(["content_id"], WAS_READ & ~among("layout_id", layout_ids))["content_id"]
        labels = [source.label for source in self._work.domain.sources]

        def replaces(new: Entry, old: Entry) -> bool:
            if new.read_id in self.retracted or new.layout_id == old.layout_id or old.layout_id in layout_ids:
                return False
            # Several sources may take different parts of one file, and may even share their label.
            if old.source in labels and new.source in labels and new.source != old.source:
                return False
            if labels.count(old.source) > 1 and new.read_at == old.read_at:
                return False
            return new.layout_id in layout_ids or new.batch > old.batch

        contents = self.reads_of(outdated.to_pylist()).values()
        repeated = {old.read_id for reads in contents for old in reads if any(replaces(new, old) for new in reads)}
        return sorted(repeated | self.retracted)

    def reach(self, since_s: int, where: pc.Expression) -> list[dict[str, Any]]:
        """Of files with stamps from then on: their source, their oldest and newest stamp, and if they are cut short."""
        rows = self.rows(["source", "oldest_at", "newest_at", "cut_short"], self._reaching(since_s) & where)
        stamps = {f"{end}_s": seconds(rows[f"{end}_at"]) for end in ("oldest", "newest")}
        return pa.table({"source": rows["source"], "cut_short": rows["cut_short"]} | stamps).to_pylist()

    def deliveries_since(self, since_s: int) -> pa.Table:
        """When the files that reach that far were modified and read, and their newest stamps."""
        return self.rows(["modified_at", "read_at", "newest_at"], self._reaching(since_s))

    def _reaching(self, since_s: int) -> pc.Expression:
        return (pc.field("newest_at") >= pa.scalar(since_s * 1_000_000, TIMESTAMP)) & ~among("read_id", self.retracted)


class Unused:
    """The reads that are out of use, by the time that they cover: a retraction makes only its own days stale."""

    def __init__(self, work: Work) -> None:
        ledger = Ledger(work)
        self.read_ids = ledger.out_of_use()
        reads = ledger.reads_of({read_id.partition("-")[0] for read_id in self.read_ids}).values()
        self._edges_us = {r.read_id: (r.oldest_at or 0, r.newest_at or 0) for own in reads for r in own}

    def between(self, start_s: int, stop_s: int) -> list[str]:
        def reaches(read_id: str) -> bool:
            # A read whose entry another engine has deleted may be anywhere.
            oldest_us, newest_us = self._edges_us.get(read_id, (0, 2**63))
            return oldest_us < stop_s * 1_000_000 and start_s * 1_000_000 <= newest_us

        return [read_id for read_id in self.read_ids if reaches(read_id)]
