"""Finds the header of a table of readings, and samples its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from pipelines.config.errors import InputError
from pipelines.config.layout import Layout
from pipelines.init.tables.columns import Column
from pipelines.init.tables.decimals import Marks
from pipelines.readers.opening import data_members, placed
from pipelines.readers.stamps import readings
from pipelines.readers.table import Table, as_text, is_remark, match_columns
from pipelines.readers.tabular.headers import open_tables

# Many rows of few columns: ids that repeat across sites may do so only far down a file that is sorted by NE.
_MOST_CELLS = 12_000_000
_MOST_TABLES = 200
_FIRST_COLUMNS, _LAST_COLUMNS = 32, 12
_MOST_MEMBERS = 50
# Every column counts for the decimal mark, but only this far.
_MOST_MARK_CELLS = 2_000_000


@dataclass
class Sample:
    """Of tables with one header."""

    table: Table
    named: Sequence[str]
    """Columns that the user has named."""
    uris: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Columns that may be other than counters: text, and those near either edge."""
    marks: Marks = field(default_factory=Marks)
    parts: list[pa.Table] = field(default_factory=list)
    rows: int = 0

    def add(self, table: Table) -> None:
        if self._is_full:
            return
        for rows in table.batches(()):
            cells = rows.cells
            if not self.kept and len(cells):
                named = match_columns(self.named, table.names).values()
                self.kept = [
                    name
                    for at, name in enumerate(table.names)
                    if not _FIRST_COLUMNS <= at < len(table.names) - _LAST_COLUMNS
                    or name in named
                    or _may_describe(name, cells[name])
                ]
            if self.rows * len(table.names) < _MOST_MARK_CELLS:
                self.marks.add(table, rows, _MOST_MARK_CELLS // len(table.names))
            if len(cells):
                self.parts.append(pa.table([as_text(cells[name]) for name in self.kept], self.kept))
            self.rows += len(cells)
            if self._is_full:
                break

    @property
    def _is_full(self) -> bool:
        return self.rows * len(self.kept) > _MOST_CELLS or len(self.parts) > _MOST_TABLES

    def columns(self) -> list[Column]:
        cells = pa.concat_tables(self.parts)
        return [Column.of(name, self.table.names.index(name), cells[name]) for name in self.kept]


def _may_describe(name: str, cells: pa.ChunkedArray) -> bool:
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return name.lower().endswith("id") or pa.types.is_temporal(cells.type)
    # From the middle, clear of units and totals.
    texts = [text for text in as_text(cells.slice(len(cells) // 2, 5)).to_pylist() if len(text) > 4]
    return name.lower().endswith("id") or any(text.strip("0123456789.,-+eE% ") for text in texts)


def tables_in(uri: str, encoding: str | None) -> Iterator[Table]:
    found = False
    for count, member in enumerate(data_members(uri)):
        if count >= _MOST_MEMBERS:
            break
        if member.kind != "xml" or not member.name:
            with placed(member.name):
                for table in open_tables(member, Layout(encoding=encoding), find_header):
                    found = True
                    yield table
    if not found:
        raise InputError("no header with rows of times and numbers below it was found. Check that it is an export.")


def find_header(rows: list[list[str]]) -> int | None:
    """The fullest row above the first reading. Titles are narrower, and units and groups repeat or leave gaps."""
    cells = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    variety = [len(set(row)) for row in cells]
    best = None
    for at, row in enumerate(cells):
        stamps = [cell for cell in row if readings(cell)]
        if best is not None and stamps and not is_remark(row) and len(row) >= 2:
            covers = len(cells[best]) >= max(2, len(row) - 1, max(map(len, cells)) / 2)
            # Counters that are named by number look like epoch seconds.
            if covers and not (variety[at] > variety[best] and all(map(str.isdigit, stamps)) and _is_names(row)):
                return best
        if all(map(str.isdigit, stamps)) and (best is None or variety[at] > variety[best]):
            best = at
    return None


def _is_names(row: list[str]) -> bool:
    return sum(not cell[0].isdigit() for cell in row) >= 2 and all(len(c) > 6 for c in row if c[0].isdigit())
