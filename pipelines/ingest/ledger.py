"""The `files` table: which files have been read, by content.

Its rows are committed before the readings that they describe, and count only once the `readings` table carries
their batch number. A run killed between the two commits therefore leaves rows that the next run drops.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipelines.days import TIMESTAMP, seconds
from pipelines.ingest.discovery import Found
from pipelines.lake.tables import FILES, READINGS
from pipelines.work import Work

BATCH_MARK = "kpiwatch/batch"


def read_id(content_id: str, layout_id: str) -> str:
    return f"{content_id}-{layout_id}"


class Ledger:
    def __init__(self, work: Work) -> None:
        self.batch = work.table(READINGS).mark(BATCH_MARK)
        self._table = work.table(FILES)

    def _rows(self, columns: list[str] | None, where: pc.Expression) -> pa.Table:
        return self._table.snapshot.read(columns, where=where & (pc.field("batch") <= self.batch))

    def drop_unfinished(self) -> None:
        if self._table.mark(BATCH_MARK) > self.batch:
            finished = self._table.snapshot.write(self._rows(None, pc.scalar(True)))
            self._table.commit([finished], self._table.snapshot.files, (BATCH_MARK, self.batch))

    def seen(self, layout_id: str, since_us: int, refused: bool) -> set[Found]:
        recent = pc.field("modified_at") >= pa.scalar(since_us, TIMESTAMP)
        wanted = recent & (pc.field("layout_id") == layout_id) & ((pc.field("status") == "refused") == refused)
        rows = self._rows(["path", "size", "modified_at"], wanted)
        modified_us = rows["modified_at"].cast(pa.int64()).to_pylist()
        return set(map(Found, rows["path"].to_pylist(), rows["size"].to_pylist(), modified_us))

    def contents_read(self, layout_id: str, among: Collection[str]) -> set[str]:
        known = pc.field("content_id").isin(pa.array(among, pa.string()))
        wanted = known & (pc.field("layout_id") == layout_id) & (pc.field("status") == "read")
        return set(self._rows(["content_id"], wanted)["content_id"].to_pylist())

    def add_batch(self, entries: list[dict[str, Any]]) -> int:
        self.batch += 1
        self._table.append(FILES.table([entry | {"batch": self.batch} for entry in entries]), (BATCH_MARK, self.batch))
        return self.batch

    def superseded(self, layout_ids: Collection[str]) -> list[str]:
        """The reads that no longer count, because the same content was read again after its settings changed."""
        was_read = pc.field("status") == "read"
        columns = ["content_id", "layout_id", "batch"]
        outdated = self._rows(columns, was_read & ~pc.field("layout_id").isin(list(layout_ids)))
        if not len(outdated):
            return []
        reads = defaultdict(list)
        for row in self._rows(columns, was_read & pc.field("content_id").isin(outdated["content_id"])).to_pylist():
            current = row["layout_id"] in layout_ids
            reads[row["content_id"]].append((float("inf") if current else row["batch"], row["layout_id"]))
        return sorted(
            read_id(content_id, layout_id)
            for content_id, layouts in reads.items()
            for rank, layout_id in layouts
            if rank < max(layouts)[0]
        )

    def reach(self, since_s: int, where: pc.Expression) -> list[dict[str, Any]]:
        """Of files with stamps from then on: their source, their oldest and newest stamp, and if they are cut short."""
        recent = pc.field("newest_at") >= pa.scalar(since_s * 1_000_000, TIMESTAMP)
        rows = self._rows(["source", "oldest_at", "newest_at", "cut_short"], recent & where)
        stamps = {f"{end}_s": seconds(rows[f"{end}_at"]) for end in ("oldest", "newest")}
        return pa.table({"source": rows["source"], "cut_short": rows["cut_short"]} | stamps).to_pylist()

    def deliveries_since(self, since_s: int) -> pa.Table:
        """When the files that reach that far were modified and read, and their newest stamps."""
        recent = pc.field("newest_at") >= pa.scalar(since_s * 1_000_000, TIMESTAMP)
        return self._rows(["modified_at", "read_at", "newest_at"], recent)
