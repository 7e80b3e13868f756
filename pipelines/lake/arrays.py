"""Between a table's rows and the `(ne, bin, column)` arrays that `ml` works on."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ml.series.grid import Floats, Grid, Ints, Mask
from pipelines.config.days import seconds, timestamps
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.staleness import Stretch


def within(table: Snapshot, grid: Grid, bins: range) -> Snapshot:
    return table.between(int(grid.start_s(bins.start)), int(grid.start_s(bins.stop)))


def read_arrays(
    table: Snapshot, grid: Grid, nes: Sequence[str], bins: range, columns: Sequence[str]
) -> tuple[Floats, Mask]:
    """Values `(ne, bin, column)`, NaN where there is none, and which `(ne, bin)` have a row."""
    values = np.full((len(columns), len(nes) * len(bins)), np.nan)
    reported = np.zeros(len(nes) * len(bins), dtype=bool)
    names = pa.array(nes, pa.string())
    stored = {name: index for index, name in enumerate(columns) if name in table.schema.names}
    for batch in within(table, grid, bins).batches(["ne", "time", *stored], nes):
        cells = positions(batch["ne"], names) * len(bins) + grid.bin_at(seconds(batch["time"])) - bins.start
        reported[cells] = True
        for name, index in stored.items():
            values[index][cells] = to_floats(batch[name])
    shape = (len(nes), len(bins))
    return values.reshape(len(columns), *shape).transpose(1, 2, 0), reported.reshape(shape)


def positions(column: pa.Array | pa.ChunkedArray, names: pa.Array) -> Ints:
    return pc.index_in(column, names).to_numpy().astype(np.int64)


def to_floats(column: pa.Array | pa.ChunkedArray) -> Floats:
    return column.to_numpy(zero_copy_only=False)


def from_floats(values: NDArray[np.floating]) -> pa.Array:
    """NaN becomes null."""
    missing = np.isnan(values)
    return pa.array(values, mask=missing if missing.any() else None)


def row_lists(array: NDArray) -> pa.Array:
    """Each row, flattened, as one list."""
    flat = np.ravel(array)
    return pa.ListArray.from_arrays(np.arange(len(array) + 1, dtype=np.int32) * (len(flat) // len(array)), flat)


def write_arrays(stretch: Stretch, nes: Sequence[str], keep: Mask, columns: Mapping[str, pa.Array]) -> list[DataFile]:
    """Writes the `(ne, bin)` cells that `keep` marks. Each column holds all the cells, NE after NE."""
    cells = pa.table(dict(columns))
    names = pa.array(nes, pa.string())
    first = stretch.bins.start
    files = []
    for span in stretch.spans:
        bins = stretch.bins_of(span)
        ne, offset = np.nonzero(keep[:, bins.start - first : bins.stop - first])
        if len(ne):
            rows = cells.take(ne * keep.shape[1] + offset + bins.start - first)
            rows = rows.add_column(0, "time", timestamps(stretch.grid.start_s(offset + bins.start)))
            files.append(stretch.target.write(rows.add_column(0, "ne", names.take(ne)), span))
    return files
