"""Reads an export of any format."""

from collections.abc import Iterator

from pipelines.config.layout import Layout
from pipelines.readers.chunk import Chunk
from pipelines.readers.opening import data_members, within
from pipelines.readers.registry import reader_for


def read_export(uri: str, layout: Layout) -> Iterator[Chunk]:
    """Raises InputError, whose text names the place, the cause and the mend, but not the file."""
    for member in data_members(uri):
        yield from within(member.name, reader_for([member]).read(member, layout))
