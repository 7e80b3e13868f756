"""Opens a Parquet file. Its columns keep their types."""

from collections.abc import Collection, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.config.errors import InputError
from pipelines.readers.table import BATCH_CELLS, Rows, Table, column_names
from pipelines.readers.unpack import Member


def open_parquet(member: Member) -> Table:
    with member.open() as stream:
        schema = pq.ParquetFile(stream).schema_arrow
    if not schema.names:
        raise InputError("the Parquet file has no columns. Export it again.")
    names = column_names(schema.names)
    return Table(names, partial(_batches, member, names))


def _batches(member: Member, names: list[str], _: Collection[str]) -> Iterator[Rows]:
    done = 0
    with member.open() as stream:
        file = pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        for batch in file.iter_batches(max(1, BATCH_CELLS // len(names)), use_threads=False):
            batch.validate(full=True)
            yield Rows(pa.table(list(map(_plain, batch.columns)), names), partial(int.__add__, done + 1))
            done += len(batch)


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        return pa.repeat("(nested)", len(column))
    if pa.types.is_boolean(column.type):
        return column.cast(pa.int8())
    return column
