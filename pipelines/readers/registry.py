"""The formats that are read. A new one is a module or a folder, and a line in `READERS`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pipelines.config.layout import Layout
from pipelines.readers.chunk import Chunk
from pipelines.readers.tabular import read_tables
from pipelines.readers.unpack import Member
from pipelines.readers.xml import read_xml


@dataclass(frozen=True)
class Reader:
    name: str
    recognises: Callable[[Member], bool]
    """By content, such as `Member.head`. A file's name never decides."""
    read: Callable[[Member, Layout], Iterator[Chunk]]
    """Raises InputError, whose text names the place, the cause and the mend, but not the file."""


XML = Reader("XML", lambda member: member.kind == "xml", read_xml)
TABLES = Reader("Tables", lambda _: True, read_tables)

# The first that recognises a file reads it. Delimited text has no signature, so tables take all that is left.
READERS = [
    XML,
    TABLES,
]


def reader_for(members: Sequence[Member]) -> Reader:
    """The first that recognises any of them."""
    return next(reader for reader in READERS if any(map(reader.recognises, members)))
