"""Reads an export of any kind."""

from collections.abc import Iterator
from dataclasses import replace

from pipelines.config.layout import Layout
from pipelines.readers.chunk import Chunk
from pipelines.readers.conversion import convert, key_columns
from pipelines.readers.opening import data_members, placed, tables_with
from pipelines.readers.unpack import Member
from pipelines.readers.xml import read_xml


def read_export(uri: str, layout: Layout) -> Iterator[Chunk]:
    """Raises InputError, whose text names the place, the cause and the mend, but not the file."""
    for member in data_members(uri):
        chunks = read_xml(member, layout) if member.kind == "xml" else _read_tables(member, layout)
        yield from _within(member.name, chunks)


def _read_tables(member: Member, layout: Layout) -> Iterator[Chunk]:
    for table in tables_with(member, layout, key_columns(layout)):
        yield from _within(table.sheet and f"sheet {table.sheet!r}", convert(table, layout))


def _within(place: str, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    with placed(place):
        for chunk in chunks:
            yield replace(chunk, problem=f"{place}: {chunk.problem}") if place and chunk.problem else chunk
