"""What every reader yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from ml.series.grid import Floats, Ints


@dataclass(frozen=True)
class Chunk:
    """Some of a file's readings, in the file's order."""

    nes: pa.Array
    """(row,) text, never null."""
    time_s: Ints
    """(row,): the start of each measured period, in epoch seconds."""
    counters: tuple[str, ...]
    """As the file spells them; no two alike."""
    values: Floats
    """(counter, row); NaN is no value."""
    context: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By NE, what the file says of it: its last non-empty value in the layout's `context` columns, and `site`."""
    refused_rows: int = 0
    """Rows that were left out, or of which a cell was."""
    problem: str = ""
    """Place, cause and mend for the first of them."""
    cut_short: bool = False
    """The file ends in the middle of a row, which is among the refused."""
    local: bool = False
    """Some stamps have no offset, and were read in the layout's zone."""
