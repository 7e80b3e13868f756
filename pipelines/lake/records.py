"""Alarms and incidents as plain records, with times in epoch seconds, and their ids."""

from collections.abc import Container, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipelines.config.days import TIMESTAMP, to_datetime
from pipelines.lake.delta import Table
from pipelines.lake.spans import digest
from pipelines.lake.tables import TableSpec

Record = dict[str, Any]


def read_records(table: Table) -> list[Record]:
    rows = table.snapshot.read(table.spec.schema.names)
    columns = [pc.divide(c.cast(pa.int64()), 1_000_000) if c.type == TIMESTAMP else c for c in rows.columns]
    return pa.table(columns, names=rows.column_names).to_pylist()


def read_standing(table: Table) -> list[Record]:
    return [record for record in read_records(table) if record["state"] != "withdrawn"]


def to_table(spec: TableSpec, records: Iterable[Record]) -> pa.Table:
    in_seconds = pa.schema([f.with_type(pa.timestamp("s", "UTC")) if f.type == TIMESTAMP else f for f in spec.schema])
    return pa.Table.from_pylist(list(records), in_seconds).cast(spec.schema)


def by_start(spec: TableSpec, records: Iterable[Record]) -> pa.Table:
    return to_table(spec, records).sort_by([("started_at", "ascending"), (spec.key[0], "ascending")])


def new_id(prefix: str, start_s: int, subject: object, taken: Container[str]) -> str:
    """The same for the same subject and start, unless an episode that has since moved still holds that id."""
    attempt = 0
    while (name := f"{prefix}-{to_datetime(start_s):%Y%m%d}-{digest(subject, start_s, attempt) >> 32:08x}") in taken:
        attempt += 1
    return name
