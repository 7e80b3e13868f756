"""One version of a table as a list of Parquet files. It travels to tasks, which read and write without Delta."""

import json
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from ml.series.grid import DAY_S
from pipelines.config.days import TIMESTAMP, to_date
from pipelines.lake import storage
from pipelines.lake.spans import Span, combined, names_a_span, receipt_count

# Rows are sorted by NE, so a shard skips the row groups of other shards.
_ROW_GROUP = 8192
_SMALL_BYTES = 2**20
_BUILT_FROM = b"kpiwatch.built_from"
_UNPARTITIONED_NAME = re.compile(r"[0-9a-f]{32}\.parquet")


@dataclass(frozen=True)
class DataFile:
    path: str
    size: int
    rows: int
    day: int | None
    first_ne: str | None
    last_ne: str | None

    @cached_property
    def span(self) -> Span:
        return Span.of_file(self.path, self.day or 0)

    @cached_property
    def is_ours(self) -> bool:
        return names_a_span(self.path) or bool(_UNPARTITIONED_NAME.fullmatch(self.path))

    @cached_property
    def receipt_for(self) -> int | None:
        """How many other files its span has, if it is a receipt."""
        return None if self.rows else receipt_count(self.path)

    def may_hold(self, nes: Sequence[str]) -> bool:
        if self.first_ne is None or self.last_ne is None:
            return self.rows > 0
        return self.first_ne <= nes[-1] and nes[0] <= self.last_ne


@dataclass(frozen=True)
class Snapshot:
    uri: str
    schema: pa.Schema = field(hash=False)
    files: tuple[DataFile, ...]
    time_range_s: tuple[int, int] | None = None

    @cached_property
    def by_day(self) -> dict[int, list[DataFile]]:
        files = defaultdict(list)
        for file in self.files:
            if file.day is not None:
                files[file.day].append(file)
        return dict(files)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def days(self) -> range:
        """Those that `between` has narrowed it to."""
        start_s, stop_s = self.time_range_s or (0, 0)
        return range(start_s // DAY_S, -(-stop_s // DAY_S))

    @cached_property
    def expired_days(self) -> set[int]:
        """The days with a placeholder: `keep` has deleted rows of theirs."""
        computed = {file.span for file in self.files if file.rows or file.receipt_for is not None}
        return {file.span.day for file in self.files if file.day is not None and file.span not in computed}

    @property
    def is_as_written(self) -> bool:
        """Whether a table that is replaced whole has not been edited by another engine since."""
        return bool(self.files) and all(file.is_ours for file in self.files)

    def is_as_written_on(self, day: int) -> bool:
        files = self.by_day.get(day, [])
        counts = Counter(file.span for file in files if file.receipt_for is None)
        return all(file.is_ours and file.receipt_for in (None, counts[file.span]) for file in files)

    @property
    def spans(self) -> set[Span]:
        return {file.span for file in self.files}

    @property
    def stop_s(self) -> int:
        """The end of its last span, or 0."""
        return max((span.stop_s for span in self.spans), default=0)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def rows_on(self, day: int) -> int:
        return sum(file.rows for file in self.by_day.get(day, ()))

    def between(self, start_s: int, stop_s: int) -> "Snapshot":
        """Narrowed to the rows whose `time` is in that half-open range."""
        narrowed = replace(self, time_range_s=(start_s, stop_s))
        near = (file for day in narrowed.days for file in self.by_day.get(day, ()))
        files = tuple(file for file in near if file.span.start_s < stop_s and start_s < file.span.stop_s)
        return replace(narrowed, files=files)

    def holding(self, nes: Sequence[str]) -> "Snapshot":
        """Narrowed to the files that may hold those sorted NEs."""
        return replace(self, files=tuple(file for file in self.files if nes and file.may_hold(nes)))

    def emptied(self) -> "Snapshot":
        """Enough to write with."""
        return replace(self, files=())

    def stamp(self) -> int:
        return combined(span.stamp for span in self.spans)

    def read(
        self, columns: Sequence[str] | None = None, nes: Sequence[str] | None = None, where: pc.Expression | None = None
    ) -> pa.Table:
        """In no set order. `nes` is sorted."""
        is_small = not self.by_day and sum(file.size for file in self.files) < _SMALL_BYTES
        if not is_small or nes is not None or self.time_range_s:
            return self._scanner(columns, nes, where).to_table()
        rows = _read_once(self)
        if where is not None and len(rows):
            rows = rows.filter(where)
        return rows if columns is None else rows.select(list(columns))

    def batches(
        self, columns: Sequence[str], nes: Sequence[str] | None = None, where: pc.Expression | None = None
    ) -> Iterator[pa.RecordBatch]:
        return (batch for batch in self._scanner(columns, nes, where).to_batches() if len(batch))

    def _scanner(
        self, columns: Sequence[str] | None, nes: Sequence[str] | None, where: pc.Expression | None
    ) -> ds.Scanner:
        keep = pc.scalar(True) if where is None else where
        files = [file for file in (self if nes is None else self.holding(nes)).files if file.rows]
        if nes:
            ne = pc.field("ne")
            keep &= (ne >= nes[0]) & (ne <= nes[-1]) & ne.isin(pa.array(nes, pa.string()))
        if self.time_range_s:
            start, stop = (pa.scalar(edge_s * 1_000_000, TIMESTAMP) for edge_s in self.time_range_s)
            keep &= (pc.field("time") >= start) & (pc.field("time") < stop)
        system, root = storage.resolve(self.uri)
        dataset = ds.FileSystemDataset.from_paths(
            [f"{root}/{file.path}" for file in files],
            schema=self.schema,
            format=ds.ParquetFileFormat(),
            filesystem=system,
            partitions=[pc.scalar(True) if f.day is None else pc.field("day") == to_date(f.day) for f in files],
        )
        # Handing a few rows to other threads takes longer than reading them.
        use_threads = sum(file.size for file in files) > _SMALL_BYTES
        wanted = None if columns is None else list(columns)
        return dataset.scanner(wanted, keep, batch_readahead=2, use_threads=use_threads)

    def write(
        self, rows: pa.Table, span: Span | None = None, built_from: Any = None, receipt_for: int | None = None
    ) -> DataFile:
        """Writes a file that no reader sees until it is committed. Tables by day need the span.

        Columns that the table lacks are refused here, because Delta's commit would take them unchecked.
        """
        rows = rows.cast(pa.schema([self.schema.field(name) for name in rows.column_names]))
        path = f"{uuid.uuid4().hex}.parquet"
        if span:
            times = pc.min_max(rows["time"].cast(pa.int64())).as_py()
            if len(rows) and not span.day == times["min"] // (DAY_S * 10**6) == times["max"] // (DAY_S * 10**6):
                raise ValueError(f"rows of another day than {to_date(span.day)} for {self.uri}")
            path = f"day={to_date(span.day)}/{span.file_name(uuid.uuid4().hex[:16], receipt_for)}"
        if built_from is not None:
            rows = rows.replace_schema_metadata({_BUILT_FROM: json.dumps(built_from)})
        sink = pa.BufferOutputStream()
        plain = [_leaf(column) for column in rows.schema if not pa.types.is_floating(_item_type(column.type))]
        # Dictionaries and statistics of measurements cost more to write than they ever save.
        pq.write_table(rows, sink, row_group_size=_ROW_GROUP, use_dictionary=plain, write_statistics=plain)
        content = sink.getvalue()
        storage.write_bytes(f"{self.uri}/{path}", content)
        nes = pc.min_max(rows["ne"]).as_py() if "ne" in rows.column_names else {}
        return DataFile(path, content.size, len(rows), span.day if span else None, nes.get("min"), nes.get("max"))

    def write_placeholder(self, span: Span) -> DataFile:
        """Carries the stamp of a span whose rows `keep` deletes."""
        return self.write(self.schema.empty_table().select(["time"]), span)

    def write_receipts(self, spans: Sequence[Span], files: Sequence[DataFile]) -> list[DataFile]:
        """For the spans that those files were computed for. One that is a single file of rows needs none."""
        empty, receipts = self.schema.empty_table().select(["time"]), []
        for span in spans:
            own = [file for file in files if file.span == span]
            if len(own) != 1 or not own[0].rows:
                receipts.append(self.write(empty, span, receipt_for=len(own)))
        return receipts

    def built_from(self) -> Any:
        """What a table that is replaced whole recorded of its inputs. None, and so stale, after an outside edit."""
        return self.footer(self.files[0])[1] if self.is_as_written else None

    def footer(self, file: DataFile) -> tuple[pa.Schema, Any]:
        """The file's own schema, and its `built_from`."""
        system, root = storage.resolve(self.uri)
        schema = pq.read_schema(f"{root}/{file.path}", filesystem=system)
        return schema, json.loads((schema.metadata or {}).get(_BUILT_FROM, "null"))


@lru_cache(maxsize=64)
def _read_once(table: Snapshot) -> pa.Table:
    """A run reads its small tables hundreds of times, and a file never changes under its name."""
    return table._scanner(None, None, None).to_table()


def _item_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_list(kind) else kind


def _leaf(column: pa.Field) -> str:
    """Parquet's name for the column that holds the field's values."""
    return f"{column.name}.list.element" if pa.types.is_list(column.type) else column.name
