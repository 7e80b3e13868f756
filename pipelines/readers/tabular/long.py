"""Lays a long table's rows out with a column per counter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pipelines.config.errors import InputError
from pipelines.readers.chunk import Chunk
from pipelines.readers.table import BATCH_CELLS, MAX_COLUMNS, distinct


def widen(long: Chunk, counters: pa.Array, seen: set[str]) -> Iterator[Chunk]:
    """`long` has one value a row, of the counter named in `counters`. Of two values for one place, the later wins."""
    counter_codes, names = distinct(counters)
    seen.update(names.to_pylist())
    if len(seen) > MAX_COLUMNS:
        raise InputError(f"it names more than {MAX_COLUMNS:,} counters. Check the source's `counter`.")
    time_codes, times = distinct(pa.array(long.time_s))
    places, keys = distinct(pa.array(distinct(long.nes)[0] * len(times) + time_codes))
    a_row = np.empty(len(keys), np.int64)
    a_row[places] = np.arange(len(places))
    values = long.values[0]
    filled = ~np.isnan(values)
    # Unsorted rows make a sparse table, so it is cut into pieces.
    step = max(1, BATCH_CELLS // len(names))
    for first in range(0, len(keys), step):
        rows = a_row[first : first + step]
        own = filled & (places >= first) & (places < first + step)
        wide = np.full((len(names), len(rows)), np.nan)
        wide[counter_codes[own], places[own] - first] = values[own]
        yield replace(
            long, nes=long.nes.take(rows), time_s=long.time_s[rows], counters=tuple(names.to_pylist()), values=wide
        )
        long = replace(long, context={}, refused_rows=0, problem="", cut_short=False)
