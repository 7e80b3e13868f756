"""Reads the small tables that people keep by hand, such as inventories and labels. They have no layout."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.config.layout import Layout
from pipelines.errors import InputError
from pipelines.ingest.readers.ids import clean_ids
from pipelines.ingest.readers.opening import data_members, placed, tables_with
from pipelines.ingest.readers.table import CellError, Rows, Table, is_footer, is_unnamed, loose, match_columns, shown

MAX_LIST_CELLS = 20_000_000


class Listing(NamedTuple):
    cells: pa.Table
    """Text; null where a cell is empty."""
    line: Callable[[int], int]


def read_listing(uri: str, required: Sequence[str], optional: Sequence[str] = ()) -> Listing:
    """The file's first table with the required columns. These, and the optional ones, are named as they are given."""
    with placed(""):
        table = next(tables_with(next(data_members(uri)), Layout(), required))
        given = {own: name for name, own in match_columns([*optional, *required], table.names).items()}
        records: list[Sequence[str]] = []
        origins: list[tuple[Callable[[int], int], int]] = []
        key = table.names.index(next(own for own, name in given.items() if name == required[0]))
        for rows in table.batches(()):
            for fields, origin in _records(table, rows):
                if any(fields) and not is_footer(fields) and loose(fields[key]) != loose(table.names[key]):
                    records.append(fields)
                    origins.append(origin)
            if len(records) * len(table.names) > MAX_LIST_CELLS:
                raise InputError(f"it has more than {MAX_LIST_CELLS:,} cells. Keep only the columns that are needed.")

        def line(row: int) -> int:
            return origins[row][0](origins[row][1])

        columns = {}
        for index, own in enumerate(table.names):
            cells = pa.array([fields[index] for fields in records], pa.string())
            try:
                cells = clean_ids(cells, strict=given.get(own) in required)
            except CellError as error:
                value = shown(cells[error.index].as_py())
                raise InputError(f"line {line(error.index)}, column {own!r}: {value} {error}") from None
            if own in given or not is_unnamed(own):
                columns[given.get(own, own)] = pc.if_else(pc.equal(cells, ""), None, cells)
        return Listing(pa.table(columns), line)


def _records(table: Table, rows: Rows) -> list[tuple[Sequence[str], tuple[Callable[[int], int], int]]]:
    width = len(table.names)
    whole = zip(*(column.cast(pa.string()).to_pylist() for column in rows.cells.columns), strict=True)
    records: list[tuple[Sequence[str], tuple[Callable[[int], int], int]]] = [
        ([(cell or "").strip() for cell in fields], (rows.line, row)) for row, fields in enumerate(whole)
    ]
    for row, ragged in enumerate(rows.ragged):
        fields = [cell.strip() for cell in ragged]
        if any(fields[width:]):
            raise InputError(
                f"line {rows.ragged_line(row)}: it has {len(fields)} fields, and the header {width}. "
                "Correct it; text with a separator in it needs quotes."
            )
        # People leave out the empty fields at the end of a line.
        records.append(((fields + [""] * width)[:width], (rows.ragged_line, row)))
    return records


def read_text_table(uri: str, required: Sequence[str]) -> pa.Table:
    """A small table, such as an inventory, with every column as text."""
    return read_listing(uri, required).cells


def join_nes(rows: pa.Table | pa.RecordBatch, columns: Sequence[str]) -> pa.Array:
    nes = pc.binary_join_element_wise(*(rows[name].cast(pa.string()) for name in columns), "/")
    if nes.null_count:
        row = rows.slice(int(np.argmax(nes.is_null())), 1).to_pylist()[0]
        cells = shown(", ".join(str(cell or "") for cell in row.values()))
        raise InputError(f"the row {cells} has no value in {', '.join(columns)}. Name its NE, or delete the row.")
    return nes
