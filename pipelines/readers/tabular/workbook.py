"""Opens the sheets of an XLSX workbook, with every cell as the text that a CSV file would hold."""

import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.config.errors import InputError, some
from pipelines.config.layout import Layout
from pipelines.readers.table import BATCH_CELLS, TOP_ROWS, HeaderFinder, Rows, Table, column_names, match_columns
from pipelines.readers.unpack import Member, explained

MAX_WORKBOOK_BYTES = 1 << 30
# A sheet is held whole, at 32 bytes for each cell of the rectangle that it spans, filled or not.
MAX_SHEET_CELLS = 30_000_000

_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,7})\d""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]{1,7}(\d{1,12})""")
_MEND = "Export it as CSV, or in parts."


def open_sheets(member: Member, layout: Layout, find_header: HeaderFinder) -> Iterator[Table]:
    with member.open() as stream:
        content = stream.read(MAX_WORKBOOK_BYTES + 1)
    _check_size(content)
    book = _guarded(partial(fastexcel.read_excel, content))
    sheets = book.sheet_names
    # Saving one sheet on its own often renames it.
    if layout.sheet and len(sheets) > 1:
        sheets = list(match_columns(layout.sheet, sheets).values())
        if not sheets:
            raise InputError(f"it has no sheet {some(layout.sheet)}. Set `sheet` to one of {some(book.sheet_names)}.")
    for sheet in sheets:
        load = partial(_load, book, sheet)
        text = load("string")
        top = [[cell or "" for cell in row.values()] for row in text.slice(0, TOP_ROWS).to_pylist()]
        if (at := find_header(top)) is not None:
            names = column_names(top[at])
            yield Table(names, partial(_batches, text, load, names, at + 1, layout.decimal), at + 1, sheet)


def _check_size(content: bytes) -> None:
    too_large = InputError(f"the workbook unpacks to more than {MAX_WORKBOOK_BYTES >> 30} GiB. {_MEND}")
    if len(content) > MAX_WORKBOOK_BYTES:
        raise too_large
    with explained(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise too_large
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("it is an Office file, but no .xlsx workbook. Save it as .xlsx or CSV.")
        for entry in archive.infolist():
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError("the workbook is packed by a method other than deflate. Save it again.")
            if "sheets/" in entry.filename:
                _check_extent(archive, entry)


def _check_extent(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    """By the cells' own addresses: the size that a sheet declares is often wrong."""
    rows, columns, block = 0, 0, b""
    with archive.open(entry) as stream:
        while more := stream.read(1 << 22):
            block = block[-40:] + more
            rows = max([rows, *map(int, set(_ROW.findall(block)))])
            for letters in set(_COLUMN.findall(block)):
                columns = max(columns, sum(26**place * (code - 64) for place, code in enumerate(letters.upper()[::-1])))
            if rows * columns > MAX_SHEET_CELLS:
                raise InputError(f"a sheet spans more than {MAX_SHEET_CELLS:,} cells. {_MEND}")


def _guarded(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except BaseException as error:
        # A panic in Rust is no Exception, and its class cannot be imported.
        if isinstance(error, fastexcel.FastExcelError) or type(error).__name__ == "PanicException":
            cause = str(error).partition("\n")[0]
            raise InputError(f"the workbook is damaged ({cause}). Save or export it again.") from None
        raise


def _load(book: fastexcel.ExcelReader, sheet: str, kind: fastexcel.DType) -> pa.RecordBatch:
    return _guarded(lambda: book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind, eager=True))


def _batches(
    text: pa.RecordBatch,
    load: Callable[[fastexcel.DType], pa.RecordBatch],
    names: list[str],
    first: int,
    decimal: str,
    _: Collection[str],
) -> Iterator[Rows]:
    numbers = load("float")
    # Only a true number converts to a date, which tells 1.234 from the text "1.234".
    dates = load("datetime") if decimal == "," else None
    step = max(1, BATCH_CELLS // len(names))
    for start in range(first, len(text), step):
        within = slice(start, start + step)
        columns = []
        for index in range(len(names)):
            column = _exact(text[index][within], numbers[index][within])
            if dates is not None:
                column = _with_commas(column, numbers[index][within], dates[index][within])
            columns.append(column)
        yield Rows(pa.table(columns, names), partial(int.__add__, start + 1))


def _exact(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """fastexcel spells a number to nine decimals. Text stays as it is, with its leading zeros."""
    if numbers.null_count == len(numbers):
        return text
    spelled = pc.if_else(pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$"), text, None).cast(pa.float64())
    return pc.if_else(pc.not_equal(spelled, numbers).fill_null(False), numbers.cast(pa.string()), text)


def _with_commas(text: pa.Array, numbers: pa.Array, dates: pa.Array) -> pa.Array:
    could_be_thousands = pc.and_(pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}\.\d{3}$"), dates.is_null())
    is_number = np.logical_and(numbers.is_valid(), np.logical_not(could_be_thousands.fill_null(False)))
    return pc.if_else(is_number, pc.replace_substring(text, ".", ","), text)
