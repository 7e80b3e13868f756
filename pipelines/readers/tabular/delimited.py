"""Opens CSV and its kin. Python's `csv` finds the header; pyarrow parses the rest, a block of whole lines at a time."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TextIO

import charset_normalizer
import pyarrow as pa
import pyarrow.csv

from pipelines.config.errors import InputError
from pipelines.config.layout import Layout
from pipelines.readers.table import TOP_ROWS, HeaderFinder, Rows, Table, column_names, is_remark
from pipelines.readers.tabular.numbers import NO_VALUE
from pipelines.readers.unpack import Member

MAX_LINE_CHARS = 2 << 20
# More than this is a quote that was never closed.
MAX_LINES_IN_A_ROW = 50
MAX_RAGGED_IN_A_BLOCK = 10_000
BLOCK_CHARS = 8 << 20

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
# In a fixed order and with one code page: a guess by language would spell an NE differently from file to file.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]


def open_delimited(member: Member, layout: Layout, find_header: HeaderFinder) -> Table | None:
    encoding = layout.encoding or _encoding(member)
    with _open(member, encoding) as text:
        head = "".join(islice(_lines(text, 4 * MAX_LINE_CHARS), 2 * TOP_ROWS))
    if not head.strip():
        raise InputError("it is empty. Export it again.")
    found = []
    for separator in _SEPARATORS:
        records = list(islice(_records(head, separator), TOP_ROWS))
        rows = [fields for _, _, fields in records]
        if (at := find_header(rows)) is not None:
            found.append((_fitted(rows[at], rows[at + 1 :]), separator, *records[at][:2]))
    if not found:
        return None
    header, separator, first_line, last_line = max(found, key=lambda option: sum(map(bool, option[0])))
    names = column_names(header)
    batches = partial(_batches, member, encoding, separator, layout.decimal, names, last_line)
    return Table(names, batches, first_line, separator=separator, encoding=encoding)


def _encoding(member: Member) -> str:
    with member.open() as stream:
        head = stream.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES and (end := head.rfind(b"\n")) > 0:
        # Whole characters only, in UTF-16 too.
        head = head[: end + end % 2]
    fitting = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not fitting:
        raise UnicodeError
    return min((match.encoding for match in fitting), key=_ENCODINGS.index)


def _open(member: Member, encoding: str) -> TextIO:
    return io.TextIOWrapper(member.open(), encoding)


def _lines(text: TextIO, most_chars: int) -> Iterator[str]:
    while most_chars > 0 and (line := text.readline(MAX_LINE_CHARS + 1)):
        if len(line) > MAX_LINE_CHARS:
            raise InputError(f"a line is longer than {MAX_LINE_CHARS:,} characters. Check that it is a table.")
        most_chars -= len(line)
        yield line


def _records(text: str, separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """First line, last line and fields."""
    reader, done = csv.reader(io.StringIO(text.removeprefix("\ufeff")), delimiter=separator), 0
    # A field over csv's limit means another separator, or a stray quote.
    with suppress(csv.Error):
        for fields in reader:
            yield done + 1, reader.line_num, fields
            done = reader.line_num


def _fitted(header: list[str], body: list[list[str]]) -> list[str]:
    """Some writers end only the header with a separator, and some only the rows."""
    readings = [row for row in body if not is_remark(row)]
    if not readings:
        return header
    ((width, _),) = Counter(map(len, readings)).most_common(1)
    if width <= len(header):
        return header if "".join(header[width:]).strip() else header[:width]
    spare_are_empty = not any("".join(row[len(header) :]).strip() for row in readings)
    return header + [""] * (width - len(header)) if spare_are_empty else header


def _batches(
    member: Member, encoding: str, separator: str, decimal: str, names: list[str], done: int, floats: Collection[str]
) -> Iterator[Rows]:
    with _open(member, encoding) as text:
        for _ in range(done):
            text.readline()
        while block := _next_block(text):
            content = block.encode()
            lines = content.count(b"\n")
            parser = _Block(content, done, separator, names)
            yield parser.plain(floats, decimal, lines + (not block.endswith("\n"))) or parser.careful()
            done += lines


def _next_block(text: TextIO) -> str:
    block = text.read(BLOCK_CHARS)
    rest, quotes = [], block.count('"') if '"' in block else 0
    for line in islice(_lines(text, 2 * MAX_LINE_CHARS), MAX_LINES_IN_A_ROW):
        rest.append(line)
        quotes += line.count('"')
        if quotes % 2 == 0:
            break
    return "".join([block, *rest])


class _Block:
    def __init__(self, content: bytes, lines_before: int, separator: str, names: list[str]) -> None:
        self.content, self.lines_before, self.separator, self.names = content, lines_before, separator, names

    def plain(self, floats: Collection[str], decimal: str, lines: int) -> Rows | None:
        """If each line is a row and each of `floats` a bare number, which cannot be misread."""
        types = {name: pa.float64() if name in floats else pa.string() for name in self.names}
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(self.content),
                pyarrow.csv.ReadOptions(column_names=self.names, block_size=MAX_LINE_CHARS),
                pyarrow.csv.ParseOptions(delimiter=self.separator),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=NO_VALUE, decimal_point=decimal),
            )
        except pa.ArrowInvalid:
            return None
        return Rows(cells, lambda row: self.lines_before + row + 1) if len(cells) == lines else None

    def careful(self) -> Rows:
        ragged: list[list[str]] = []
        ragged_texts: list[str] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged_texts.append(row.text)
            ragged.append(next(_records(row.text, self.separator), (0, 0, [row.text]))[2])
            return "skip" if len(ragged) <= MAX_RAGGED_IN_A_BLOCK else "error"

        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(self.content),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=self.names, block_size=len(self.content) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=set_aside
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
            )
        except pa.ArrowInvalid:
            raise InputError(
                f"line {self._line(False, 0)} and many more do not have the header's {len(self.names)} fields. "
                "Export it again, as one table with its text in quotes."
            ) from None
        rows = len(cells) + len(ragged)
        if b'"' in self.content and self.content.count(b"\n") + (not self.content.endswith(b"\n")) > rows:
            self._check_quotes()
        # A footer often lacks its line end too, but it has words.
        cut_short = (
            bool(ragged)
            and not self.content.endswith(b"\n")
            and self.content.rpartition(b"\n")[2] == ragged_texts[-1].encode()
            and len(ragged[-1]) < len(self.names)
            and not (is_remark(ragged[-1]) and (" " in ragged_texts[-1] or not any(map(str.isalnum, ragged_texts[-1]))))
        )
        return Rows(cells, partial(self._line, True), ragged, partial(self._line, False), cut_short)

    def _check_quotes(self) -> None:
        """A quote that is never closed takes the rows after it for its own text."""
        text, done = self.content.decode(), 0
        for first, last, fields in _records(text, self.separator):
            holds_rows = any("\n" in cell and cell.count(self.separator) >= len(self.names) - 1 for cell in fields)
            if last - first >= MAX_LINES_IN_A_ROW or (last > first and holds_rows):
                break
            done = last
        if done < text.count("\n"):
            raise InputError(f"line {self.lines_before + done + 1}: a quote is not closed. Close or remove it.")

    def _line(self, whole: bool, index: int) -> int:
        records = _records(self.content.decode(), self.separator)
        lines = (first for first, _, fields in records if fields and (len(fields) == len(self.names)) == whole)
        return self.lines_before + next(islice(lines, index, None), 1)
