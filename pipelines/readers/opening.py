"""Opens the exports in a file, and says where in it a problem lies."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from pipelines.config.errors import InputError
from pipelines.readers.chunk import Chunk
from pipelines.readers.unpack import Member, members

_PAPERWORK = re.compile(r"(?i)(^|/)(readme|licen[cs]e|manifest)[^/]*$|\.(md|pdf|docx?|md5|sha\d*|log|xs[dl])$")


def data_members(uri: str) -> Iterator[Member]:
    """Without the notes and checksums that travel in a zip."""
    found = False
    for member in members(uri):
        if not _PAPERWORK.search(member.name):
            found = True
            yield member
    if not found:
        raise InputError("the archive holds no export. Export it again.")


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Turns what the libraries raise into InputErrors, and starts each with the place."""
    prefix = f"{place}: " if place else ""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    except UnicodeError:
        raise InputError(
            f"{prefix}it is not text in the expected encoding. Save it as UTF-8, or set the source's `encoding`."
        ) from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{prefix}it is damaged ({str(error).strip()[:200]}). Copy or export it again.") from None


def within(place: str, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Starts the chunks' problems, and any error, with the place."""
    with placed(place):
        for chunk in chunks:
            yield replace(chunk, problem=f"{place}: {chunk.problem}") if place and chunk.problem else chunk
