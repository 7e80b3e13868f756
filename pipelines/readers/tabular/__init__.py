"""Reads tables of counters: delimited text, workbooks and Parquet.

`headers` finds a file's tables, which `delimited`, `workbook` and `parquet` open. `conversion` turns their rows into
chunks, with `ids`, `numbers` and `long`, and `refusals` words what it leaves out.
"""

from collections.abc import Iterator

from pipelines.config.layout import Layout
from pipelines.readers.chunk import Chunk
from pipelines.readers.opening import within
from pipelines.readers.tabular.conversion import convert, key_columns
from pipelines.readers.tabular.headers import tables_with
from pipelines.readers.unpack import Member


def read_tables(member: Member, layout: Layout) -> Iterator[Chunk]:
    for table in tables_with(member, layout, key_columns(layout)):
        yield from within(table.sheet and f"sheet {table.sheet!r}", convert(table, layout))
