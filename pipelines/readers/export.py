"""Reads an export of any format."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pipelines.config.layout import SITE, Layout
from pipelines.readers.chunk import Chunk
from pipelines.readers.opening import data_members, within
from pipelines.readers.registry import reader_for


def read_export(uri: str, layout: Layout) -> Iterator[Chunk]:
    """Raises InputError, whose text names the place, the cause and the mend, but not the file."""
    for member in data_members(uri):
        for chunk in within(member.name, reader_for([member]).read(member, layout)):
            yield _with_sites(chunk, layout.site) if layout.site else chunk


def site_in(ne: str, pattern: str) -> str:
    """Empty if the name holds none."""
    match = re.search(pattern, ne)
    return (match[1] or "").strip() if match else ""


def _with_sites(chunk: Chunk, pattern: str) -> Chunk:
    context = dict(chunk.context)
    for ne in chunk.nes.unique().to_pylist():
        if site := site_in(ne, pattern):
            context[ne] = {SITE: site, **context.get(ne, {})}
    return replace(chunk, context=context)
