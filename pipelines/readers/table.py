"""What CSV files, sheets and Parquet files have in common: named columns, read some rows at a time."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Ints, Mask
from pipelines.config.errors import InputError

MAX_COLUMNS = 20_000
# The header is looked for among this many rows.
TOP_ROWS = 100
BATCH_CELLS = 1 << 21

HeaderFinder = Callable[[list[list[str]]], int | None]
"""Given the top rows, says which one is the header."""

_UNNAMED = re.compile(r"column \d+")
_INDEX_OF_PANDAS = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_TOTAL = re.compile(r"(?i)((grand|sub) ?)?(totals?|sum|summary|average|avg)\b|\d+ (rows|records)\b")
_NUMERAL = re.compile(r"[-+.,]?\d")
_FOOTER = re.compile(r"(?i)(grand )?totals?:?( ?\d+( \w+)?)?|\(?\d+ (rows|records)\b.*|`{3}|# .*")


@dataclass(frozen=True)
class Rows:
    cells: pa.Table
    """Text, except where the file has types or a column was asked for as floats."""
    line: Callable[[int], int]
    """A row's line in the file. It may be slow, and is for messages."""
    ragged: Sequence[list[str]] = ()
    """The fields of lines that have too few or too many."""
    ragged_line: Callable[[int], int] = int
    cut_short: bool = False


@dataclass(frozen=True)
class Table:
    names: list[str]
    batches: Callable[[Collection[str]], Iterator[Rows]] = field(repr=False)
    """Takes the columns that are likely to be plain numbers, and looks at them again before each batch."""
    header_line: int = 1
    sheet: str = ""
    separator: str = ""
    encoding: str = ""


class CellError(Exception):
    """A cell shows that the whole file would be misread. The text goes after the cell's value."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "").split())


def column_names(header: Sequence[str]) -> list[str]:
    """No two alike, and none empty."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"header: it has more than {MAX_COLUMNS:,} columns. Export fewer counters to a file.")
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for position, cell in enumerate(header, 1):
        name = plain = _INDEX_OF_PANDAS.sub("", tidy(cell)) or f"column {position}"
        while name in names:
            seen[plain] += 1
            name = f"{plain} ({seen[plain] + 1})"
        names[name] = None
    return list(names)


def is_unnamed(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def loose(name: str) -> str:
    """What stays of a name when people retype it."""
    return re.sub(r"[ _-]", "", unicodedata.normalize("NFKC", tidy(name)).casefold())


def match_columns(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """The file's spelling of each wanted column that it has."""
    exact = set(names)
    if all(name in exact for name in wanted):
        return {name: name for name in wanted}
    by_loose = {loose(name): name for name in reversed(names)}
    return {name: name if name in exact else by_loose[loose(name)] for name in wanted if loose(name) in by_loose}


def is_remark(cells: Sequence[Any]) -> bool:
    """Of a row that is no proper reading: whether it is blank, a title, units or a total, so that nothing is lost."""
    filled = [text for cell in cells if cell is not None and (text := str(cell).strip())]
    return not any(map(_NUMERAL.match, filled)) or any(map(_TOTAL.match, filled))


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed, and empty for no value."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def distinct(column: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Each row's index among the column's distinct values, and those. Stamps and names repeat, so convert them once."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary


def mask(flags: pa.Array) -> Mask:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def shown(cell: Any) -> str:
    text = "" if cell is None else str(cell)
    return repr(text if len(text) <= 60 else text[:60] + "…")


def is_footer(cells: Sequence[str]) -> bool:
    """Stricter than `is_remark`, for tables whose rows need no number."""
    filled = [cell for cell in cells if cell]
    return bool(filled and _FOOTER.fullmatch(filled[0]))
