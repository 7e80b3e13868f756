"""A sampled column, as codes into its distinct values."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Ints, Mask
from pipelines.readers.table import distinct, mask
from pipelines.readers.tabular.ids import clean_ids
from pipelines.readers.tabular.numbers import filled_cells, mostly_words, normalised, spelled_with


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    position: int
    codes: Ints
    """(row,)"""
    values: pa.Array
    """Text, each used by some row; empty for no value."""

    @classmethod
    def of(cls, name: str, position: int, cells: pa.Array | pa.ChunkedArray) -> "Column":
        codes, values = distinct(cells)
        merged, values = distinct(clean_ids(values, strict=False))
        return cls(name, position, merged[codes], values)

    def take(self, rows: Ints | Mask) -> "Column":
        codes, used = distinct(pa.array(self.codes[rows]))
        return Column(self.name, self.position, codes, self.values.take(used))

    def named(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.words))

    @cached_property
    def words(self) -> str:
        """Its name: `cellId` and `CELL_ID` are `cell id`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", self.name).lower().strip()

    def share(self, flags: Mask) -> float:
        """Of the rows that have a value, those whose value is flagged."""
        return float(self.counts[flags & self.filled].sum() / max(1, self.counts[self.filled].sum()))

    def matches(self, pattern: str) -> Mask:
        return mask(pc.match_substring_regex(self.values, pattern))

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))

    @cached_property
    def filled(self) -> Mask:
        return mask(filled_cells(self.values).is_valid())

    @cached_property
    def is_text(self) -> bool:
        text = normalised(self.values, self.name)
        numbers = spelled_with(text, ".") | spelled_with(text, ",")
        words = self.filled & ~numbers
        return mostly_words(self.counts[words].sum(), words.sum(), self.counts[numbers].sum(), numbers.sum())

    @cached_property
    def is_whole(self) -> bool:
        return self.share(self.matches(r"^\d+$")) > 0.99

    @cached_property
    def blank_share(self) -> float:
        return float(self.counts[self.matches("^$")].sum() / max(1, len(self.codes)))


def combine(codes: Ints, other: Ints) -> tuple[Ints, int]:
    """Codes for the pairs, and how many there are."""
    pairs, values = distinct(pa.array(codes * (int(other.max(initial=0)) + 1) + other))
    return pairs, len(values)


def follows(column: Column, groups: Ints) -> bool:
    """Whether each group has one value. A few may have two, as when cells are renamed or moved."""
    filled = column.filled[column.codes]
    count = len(distinct(pa.array(groups[filled]))[1])
    return bool(filled.any()) and combine(groups[filled], column.codes[filled])[1] <= 1.1 * count
