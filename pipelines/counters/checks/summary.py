"""What Great Expectations is shown of a day. It has no Arrow engine, so each file carries a summary in its footer."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Grid
from pipelines.config.days import seconds
from pipelines.lake.arrays import to_floats
from pipelines.lake.snapshot import Snapshot

# What 32- and 64-bit counters show when they overflow or have no value.
_ALL_ONES = 2.0**32 - 1
_OVERFLOWN = 2.0**63


def summarise(rows: pa.Table, grid: Grid) -> dict[str, Any]:
    """Of rows that should be sorted by NE and time."""
    ne, time_s = rows["ne"], seconds(rows["time"].fill_null(0))
    same_ne = pc.equal(ne[1:], ne[:-1]).fill_null(False).to_numpy()
    in_order = pc.greater(ne[1:], ne[:-1]).fill_null(False).to_numpy() | (same_ne & (np.diff(time_s) > 0))
    off_grid = (time_s - grid.phase_s) % grid.period_s != 0
    columns = {}
    for name in rows.column_names[2:]:
        values = to_floats(rows[name])
        low, high = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
        negative = np.count_nonzero(values < 0) if low < 0 else 0
        overflown = np.count_nonzero((values == _ALL_ONES) | (values >= _OVERFLOWN)) if high >= _ALL_ONES else 0
        columns[name] = [len(rows) - rows[name].null_count, int(negative), int(overflown)]
    bad_keys = ne.null_count + rows["time"].null_count + int((~in_order).sum() + off_grid.sum())
    return {"bad_keys": bad_keys, "columns": columns}


@dataclass(frozen=True)
class DaySummary:
    rows: int
    bad_keys: int
    """Null, repeated or off the grid."""
    misfits: list[str]
    """Columns that the table lacks, or holds as another type."""
    columns: dict[str, np.ndarray]
    """How many values each has, how many of them are negative, and how many overflown."""

    @classmethod
    def of(cls, counters: Snapshot, day: int) -> "DaySummary":
        files = sorted((f for f in counters.by_day.get(day, ()) if f.rows), key=lambda f: (f.span, f.first_ne or ""))
        bad_keys = sum(a.span == b.span and (a.last_ne or "") >= (b.first_ne or "") for a, b in pairwise(files))
        types = dict(zip(counters.schema.names, counters.schema.types, strict=True))
        misfits: set[str] = set()
        columns: dict[str, np.ndarray] = {}
        for file in files:
            schema, summary = counters.footer(file)
            misfits |= {field.name for field in schema if types.get(field.name) != field.type}
            bad_keys += summary["bad_keys"]
            for name, counts in summary["columns"].items():
                columns[name] = columns.get(name, 0) + np.array(counts)
        return cls(sum(file.rows for file in files), bad_keys, sorted(misfits), columns)
