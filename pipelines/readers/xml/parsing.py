"""Streams a file through libxml2, which decodes it and checks that it is well-formed.

A call per element would cost more than all the rest. So each run of plainly spelled results is swapped for one
empty element, a mark, and is taken up when the parser reports that mark. One inside a comment is never reported.
"""

import re
import secrets
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from pipelines.config.errors import InputError, some
from pipelines.readers.unpack import Member
from pipelines.readers.xml.dialects import DIALECTS, RUN, Omes, ThreeGpp
from pipelines.readers.xml.rows import Row

MAX_DEPTH = 32
# Bounds all that is held until an object ends: its results, its block's declarations, any one text or comment.
MAX_GAP_BYTES = 16 << 20
BLOCK_BYTES = 1 << 18

# No file can hold it by chance.
_MARK = f"_{secrets.token_hex(6)}"
_MARKED = f'<{_MARK} n="%d"/>'.encode()
# Some writers put a stylesheet line, a comment or a blank line before the declaration.
_LATE_DECLARATION = re.compile(rb"(\xef\xbb\xbf|)((?:\s|<\?xml-[^>]*+>|<!--(?>.*?-->))++)(<\?xml\s[^>]*+>)", re.DOTALL)


def read_rows(member: Member, timezone: str) -> Iterator[list[Row]]:
    """Some rows at a time, of every class. Until the last, the file may still prove malformed."""
    from lxml import etree

    target = _Target(timezone)
    parser = _parser(target)
    gap_bytes = 0
    try:
        for block in _blocks(member):
            parser.feed(target.marked(block))
            gap_bytes = 0 if target.rows else gap_bytes + len(block)
            if gap_bytes > MAX_GAP_BYTES:
                raise InputError(f"no measured object ends within {MAX_GAP_BYTES >> 20} MiB. Export fewer counters.")
            # The last block's rows wait for the end, so a small file gives all its rows or none.
            if len(block) == BLOCK_BYTES and target.rows:
                yield target.rows.copy()
                target.rows.clear()
        _finish(parser)
    except etree.XMLSyntaxError as error:
        raise InputError(_malformation(member, error)) from None
    except InputError as error:
        raise InputError(f"{target.dialect.place}: {error}" if target.dialect else str(error)) from None
    yield target.rows


def _parser(target: Any) -> Any:
    from lxml import etree

    # A target with `doctype` keeps no declarations, so "internal" resolves only XML's own five entities.
    return etree.XMLParser(target=target, resolve_entities="internal", load_dtd=False, no_network=True)


def _finish(parser: Any) -> None:
    from lxml import etree

    parser.close()
    # libxml2 only logs an unknown prefix or entity, and reads on without it.
    for entry in parser.feed_error_log:
        if "UNDECLARED_ENTITY" in entry.type_name or entry.type_name == "NS_ERR_UNDEFINED_NAMESPACE":
            raise etree.XMLSyntaxError(entry.message, entry.type, entry.line, entry.column)


def _blocks(member: Member) -> Iterator[bytes]:
    with member.open() as stream:
        block = stream.read(BLOCK_BYTES)
        if late := _LATE_DECLARATION.match(block):
            block = late[1] + late[3] + late[2] + block[late.end() :]
        while block:
            yield block
            block = stream.read(BLOCK_BYTES)


def _malformation(member: Member, error: Any) -> str:
    """Marks shift the lines, so the file is parsed again as it is."""
    from lxml import etree

    parser = _parser(_Silent())
    try:
        for block in _blocks(member):
            parser.feed(block)
        _finish(parser)
    except etree.XMLSyntaxError as exact:
        error = exact
    cause = re.sub(r"\s*, line \d+, column \d+$", "", error.msg).strip()[:200]
    if "entity" in cause.lower():
        return f"line {error.lineno}: {cause}. Entities are not read: write the text out, and & as &amp;."
    return f"line {error.lineno}: the XML is cut short or malformed ({cause}). Copy or export it again."


class _Silent:
    def doctype(self, *_: str | None) -> None:
        pass

    def close(self) -> None:
        pass


class _Target(_Silent):
    def __init__(self, timezone: str) -> None:
        self.timezone = timezone
        self.rows: list[Row] = []
        self.dialect: ThreeGpp | Omes | None = None
        self.depth = self.marks = 0
        self.runs: deque[tuple[int, bytes]] = deque()
        self.texts: list[str] = []
        self.data = self.texts.append

    def marked(self, block: bytes) -> bytes:
        # A zero byte means UTF-16, whose bytes spell no run.
        return block if b"\0" in block else RUN.sub(self._mark, block)

    def _mark(self, run: re.Match[bytes]) -> bytes:
        self.marks += 1
        self.runs.append((self.marks, run[0]))
        return _MARKED % self.marks

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        self.texts.clear()
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"elements are nested more than {MAX_DEPTH} deep. Export the file again.")
        if self.dialect is None:
            if tag not in DIALECTS:
                root = "a result" if tag == _MARK else f"<{tag[:60]}>"
                raise InputError(
                    f"the root is {root}, not one of {some(DIALECTS)}. Export 3GPP PM XML, OMeS or a table."
                )
            self.dialect = DIALECTS[tag](self.rows, self.timezone)
        elif tag == _MARK:
            self.dialect.run(self._take(int(attributes["n"])))
        else:
            self.dialect.start(tag, attributes)

    def _take(self, mark: int) -> bytes:
        while True:
            number, run = self.runs.popleft()
            # Earlier ones were in comments.
            if number == mark:
                return run

    def end(self, tag: str) -> None:
        tag = tag.rpartition("}")[2]
        self.depth -= 1
        if self.dialect and tag != _MARK:
            text = "".join(self.texts)
            if _MARK in text:  # CDATA that looked like a run.
                text = re.sub(rf'<{_MARK} n="(\d+)"/>', lambda mark: self._take(int(mark[1])).decode(), text)
            self.dialect.end(tag, text)
        self.texts.clear()
