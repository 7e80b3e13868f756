"""Gathers readings from many files into a few large Parquet files, in bounded memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import DAY_S, Floats, Ints
from pipelines.config.days import TIMESTAMP, timestamps
from pipelines.lake.arrays import from_floats
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import Span, digest
from pipelines.lake.tables import REAL
from pipelines.runtime.engine import run_on_threads

BUFFER_VALUES = 4_000_000


@dataclass(frozen=True)
class Part:
    """A chunk whose counters have their columns, and which knows its file."""

    nes: pa.Array
    time_s: Ints
    columns: tuple[str, ...]
    values: Floats
    read_id: str
    first_row: int
    modified_us: int
    source: str


class Staging:
    """Readings on their way to a commit: some in memory, the rest in files that no reader sees yet."""

    def __init__(self, readings: Snapshot) -> None:
        self._readings = readings.emptied()
        self._parts: list[Part] = []
        self._rows = 0
        self._held_columns: dict[str, None] = {}
        self.columns: dict[str, None] = {}
        self.files: list[DataFile] = []

    def add(self, part: Part) -> None:
        self._parts.append(part)
        self._rows += len(part.time_s)
        self._held_columns |= dict.fromkeys(part.columns)
        self.columns |= self._held_columns
        if self._rows * (len(self._held_columns) + 8) > BUFFER_VALUES:
            self.spill()

    def take_over(self, other: "Staging") -> None:
        self.files += other.files
        self.columns |= other.columns
        for part in other._parts:
            self.add(part)

    def spill(self) -> None:
        parts, columns = self._parts, list(self._held_columns)
        self._parts, self._rows, self._held_columns = [], 0, {}
        if not parts:
            return
        rows = _joined(parts, columns)
        time_s = np.concatenate([part.time_s for part in parts])
        day = time_s // DAY_S
        ne_rank = pc.rank(rows["ne"], tiebreaker="dense").to_numpy()
        order = np.lexsort((time_s, ne_rank, day))
        counters = [pa.field(name, REAL) for name in columns if name not in self._readings.schema.names]
        target = Snapshot(self._readings.uri, pa.schema([*self._readings.schema, *counters]), ())
        stamp = digest([(part.read_id, part.first_row) for part in parts])

        def write(picked: Ints) -> DataFile:
            first_s, last_s = int(time_s[picked].min()), int(time_s[picked].max())
            return target.write(rows.take(picked), Span(first_s, last_s + 1, digest(stamp, first_s)))

        days = np.split(order, np.flatnonzero(np.diff(day[order])) + 1)
        self.files += run_on_threads([partial(write, picked) for picked in days])


def _joined(parts: list[Part], columns: list[str]) -> pa.Table:
    sizes = [len(part.time_s) for part in parts]
    place = {name: index for index, name in enumerate(columns)}
    values = np.full((len(columns), sum(sizes)), np.nan)
    for part, stop in zip(parts, np.cumsum(sizes), strict=True):
        values[[place[name] for name in part.columns], stop - len(part.time_s) : stop] = part.values
    part_of_row = np.repeat(np.arange(len(parts)), sizes)
    return pa.table(
        {
            "ne": pa.concat_arrays([part.nes for part in parts]),
            "time": timestamps(np.concatenate([part.time_s for part in parts])),
            "_read_id": pa.array([part.read_id for part in parts]).take(part_of_row),
            "_row": np.concatenate([np.arange(size) + part.first_row for part, size in zip(parts, sizes, strict=True)]),
            "_modified_at": pa.array([part.modified_us for part in parts], TIMESTAMP).take(part_of_row),
            "_source": pa.array([part.source for part in parts]).take(part_of_row),
            **{name: from_floats(values[index]) for name, index in place.items()},
        }
    )
