"""Keeps count of what a batch of rows loses, and says where and why."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from ml.series.grid import Ints, Mask
from pipelines.config.errors import InputError
from pipelines.readers.table import CellError, Rows, column_names, is_remark, is_unnamed, loose, shown
from pipelines.readers.tabular.ids import clean_ids


class Refusals:
    def __init__(self, rows: Rows, keys: Sequence[str]) -> None:
        """A row that holds all the names in `keys` is a header."""
        self.rows, self.names = rows, rows.cells.column_names
        self.keys = {loose(name) for name in keys if not is_unnamed(name)}
        self._key_positions = [self.names.index(name) for name in keys]
        self.kept = np.ones(len(rows.cells), np.bool_)
        self.problem = ""
        self._refused = np.zeros(len(rows.cells), np.bool_)
        self._ragged = 0
        for index, fields in enumerate(rows.ragged):
            if rows.cut_short and index == len(rows.ragged) - 1:
                self._refuse_ragged(index, "the file ends in the middle of this row. Copy or export it again.")
            elif not self._is_no_reading(fields, rows.ragged_line, index):
                self._refuse_ragged(index, misfit(len(fields), len(self.names)))

    @property
    def count(self) -> int:
        return self._ragged + int(self._refused.sum())

    def rows_without(self, sound: Mask, columns: Sequence[str], reason: str) -> None:
        """Leaves out the rows that are not sound, and refuses those of them that held a reading."""
        lost = np.flatnonzero(self.kept & ~sound)
        if not len(lost):
            return
        self.kept &= sound
        cells = zip(*(column.to_pylist() for column in self._as_text(lost)), strict=True)
        for row, fields in zip(lost.tolist(), cells, strict=True):
            # Units such as 0.1% above the readings, or totals without a label below them.
            at_edge = min(row, len(self.kept) - 1 - row) < 2 and not any(fields[at] for at in self._key_positions)
            if not at_edge and not self._is_no_reading(fields, self.rows.line, row):
                self._refused[row] = True
                self.problem = self.problem or self._describe(row, columns, reason)

    def cells(self, rows: Ints, column: str, reason: str) -> None:
        if len(rows):
            self._refused[rows] = True
            self.problem = self.problem or self._describe(int(rows[0]), [column], f"{reason} The row's rest is read.")

    @contextmanager
    def at_cells(self, column: str, row_of: Callable[[int], int]) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise InputError(self._describe(row_of(error.index), [column], str(error))) from None

    def _as_text(self, rows: Ints) -> list[pa.ChunkedArray]:
        return [column.cast("string") for column in self.rows.cells.take(rows).columns]

    def _describe(self, row: int, columns: Sequence[str], reason: str) -> str:
        value = " ".join(self.rows.cells[name][row].cast("string").as_py() or "" for name in columns)
        return f"line {self.rows.line(row)}, column {' and '.join(map(repr, columns))}: {shown(value)} {reason}"

    def _refuse_ragged(self, index: int, reason: str) -> None:
        self._ragged += 1
        self.problem = self.problem or f"line {self.rows.ragged_line(index)}: {reason}"

    def _is_no_reading(self, fields: Sequence[str | None], line: Callable[[int], int], index: int) -> bool:
        if not any(fields):
            return True
        if len(self.keys) < 2 or not self.keys <= {loose(field) for field in fields if field}:
            return is_remark(fields)
        # Counters that are named by number have been read as floats.
        header = column_names(clean_ids(pa.array(fields, pa.string()), strict=False).to_pylist())
        if _named(header) != _named(self.names):
            raise InputError(f"line {line(index)}: a second table starts, with other columns. Save it on its own.")
        return True


def misfit(fields: int, columns: int) -> str:
    return f"it has {fields} fields, and the header {columns}. Correct it; text with a separator in it needs quotes."


def _named(names: Sequence[str]) -> dict[int, str]:
    return {position: loose(name) for position, name in enumerate(names) if not is_unnamed(name)}
