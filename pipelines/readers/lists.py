"""Reads the small tables that people keep by hand, such as inventories and labels. They have no layout."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.config.errors import InputError
from pipelines.config.layout import Layout
from pipelines.readers.opening import data_members, placed
from pipelines.readers.table import (
    CellError,
    Rows,
    Table,
    as_text,
    is_footer,
    is_remark,
    is_unnamed,
    loose,
    match_columns,
    shown,
)
from pipelines.readers.tabular.headers import tables_with
from pipelines.readers.tabular.ids import attributes, clean_ids
from pipelines.readers.tabular.refusals import misfit

MAX_LIST_CELLS = 10_000_000


class Listing(NamedTuple):
    cells: pa.Table
    """Text; null where a cell is empty."""
    line: Callable[[int], int]


class _Record(NamedTuple):
    fields: list[str]
    line: Callable[[], int]


def read_listing(uri: str, required: Sequence[str], optional: Sequence[str] = ()) -> Listing:
    """The file's first table with the required columns. These, and the optional ones, are named as they are given."""
    with placed(""):
        table = next(tables_with(next(data_members(uri)), Layout(), required))
        spelled = match_columns([*optional, *required], table.names)
        given = {own: name for name, own in spelled.items()}
        records = _entries(table, table.names.index(spelled[required[0]]))
        columns = {}
        for index, own in enumerate(table.names):
            cells = pa.array([record.fields[index] for record in records], pa.string())
            try:
                cells = clean_ids(cells, strict=given.get(own) in required)
            except CellError as error:
                fields, line = records[error.index]
                raise InputError(f"line {line()}, column {own!r}: {shown(fields[index])} {error}") from None
            if own in given or not is_unnamed(own):
                columns[given.get(own, own)] = attributes(cells)
        return Listing(pa.table(columns), lambda row: records[row].line())


def _entries(table: Table, key: int) -> list[_Record]:
    """Without blank rows, footers, repeated headers, and units below the header."""
    records: list[_Record] = []
    for rows in table.batches(()):
        for record in _records(rows, len(table.names)):
            fields = record.fields
            is_units = not records and not fields[key] and is_remark(fields)
            if any(fields) and not (is_units or is_footer(fields) or loose(fields[key]) == loose(table.names[key])):
                records.append(record)
        if len(records) * len(table.names) > MAX_LIST_CELLS:
            raise InputError(f"it has more than {MAX_LIST_CELLS:,} cells. Keep only the columns that are needed.")
    return records


def _records(rows: Rows, width: int) -> Iterator[_Record]:
    for row, whole in enumerate(zip(*(as_text(column).to_pylist() for column in rows.cells.columns), strict=True)):
        yield _Record(list(whole), partial(rows.line, row))
    for row, ragged in enumerate(rows.ragged):
        fields = [cell.strip() for cell in ragged]
        if any(fields[width:]):
            raise InputError(f"line {rows.ragged_line(row)}: {misfit(len(fields), width)}")
        # People leave out the empty fields at the end of a line.
        yield _Record((fields + [""] * width)[:width], partial(rows.ragged_line, row))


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
