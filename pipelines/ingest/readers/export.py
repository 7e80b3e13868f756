"""Reads CSV and Parquet exports."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as pq

from pipelines import storage
from pipelines.config.layout import Layout
from pipelines.days import seconds
from pipelines.errors import InputError, nearest
from pipelines.ingest.readers.chunk import Chunk

_PARQUET_ROWS = 65_536


def read_export(uri: str, layout: Layout) -> Iterator[Chunk]:
    """Raises InputError, whose text names the place, the cause and the mend, but not the file."""
    line = 2
    for batch in _batches(uri, [layout.time[0], *layout.ne]):
        counters = tuple(name for name in batch.column_names if name not in (layout.time[0], *layout.ne))
        values = np.empty((len(counters), len(batch)))
        for index, name in enumerate(counters):
            values[index] = _convert(batch[name], pa.float64(), name, line, "a number").to_numpy(zero_copy_only=False)
        values[np.isinf(values)] = np.nan
        time_s = read_times(batch[layout.time[0]], layout.time[0], layout.timezone or "UTC", line)
        yield Chunk(join_nes(batch, layout.ne), time_s, counters, values)
        line += len(batch)


def read_text_table(uri: str, required: Sequence[str]) -> pa.Table:
    """A small table, such as an inventory, with every column as text."""
    table = pa.Table.from_batches(list(_batches(uri, required)) or [pa.record_batch({n: [] for n in required})])
    return table.cast(pa.schema([(name, pa.string()) for name in table.column_names]))


def join_nes(rows: pa.Table | pa.RecordBatch, columns: Sequence[str]) -> pa.Array:
    nes = pc.binary_join_element_wise(*(rows[name].cast(pa.string()) for name in columns), "/")
    if nes.null_count:
        raise InputError(f"a row has no value in {', '.join(columns)}. Name its NE, or delete the row.")
    return nes


def read_times(column: pa.Array, name: str, timezone: str, line: int) -> np.ndarray:
    if column.null_count:
        raise InputError(f"line {line + pc.index(column.is_null(), True).as_py()}: {name!r} is empty. Give it a time.")
    if not pa.types.is_timestamp(column.type):
        zoned = pc.any(pc.match_substring_regex(column, r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")).as_py()
        column = _convert(column, pa.timestamp("us", "UTC" if zoned else None), name, line, "a time as in ISO 8601")
    return seconds(column if column.type.tz else pc.assume_timezone(column, timezone, ambiguous="earliest"))


def _convert(column: pa.Array, to: pa.DataType, name: str, line: int, wanted: str) -> pa.Array:
    try:
        return column.cast(to, safe=False)
    except pa.ArrowException:
        if len(column) == 1:
            raise InputError(f"line {line}, column {name!r}: {column[0]} is not {wanted}. Correct it.") from None
        half = len(column) // 2
        halves = [
            _convert(column[:half], to, name, line, wanted),
            _convert(column[half:], to, name, line + half, wanted),
        ]
        return pa.concat_arrays(halves)


def _batches(uri: str, required: Sequence[str]) -> Iterator[pa.RecordBatch]:
    system, path = storage.resolve(uri)
    try:
        with system.open_input_file(path) as stream:
            if stream.read_at(4, 0) == b"PAR1":
                parquet = pq.ParquetFile(stream)
                names, batches = parquet.schema_arrow.names, parquet.iter_batches(_PARQUET_ROWS)
            else:
                names = csv.open_csv(system.open_input_stream(path)).schema.names
                as_text = dict.fromkeys(names, pa.string())
                options = csv.ConvertOptions(column_types=as_text, null_values=[""], strings_can_be_null=True)
                batches = csv.open_csv(system.open_input_stream(path), convert_options=options)
            for name in required:
                if name not in names:
                    raise InputError(f"header: there is no column {name!r}. {nearest(name, names)}")
            if len(set(names)) < len(names):
                raise InputError("header: two columns have the same name. Rename one.")
            yield from batches
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{error}. Export it again as CSV or Parquet.") from None
