"""Days are numbered from 1970 in UTC, and instants are epoch seconds. These convert at the edges."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ml.series.grid import Ints

TIMESTAMP = pa.timestamp("us", tz="UTC")
_EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def to_date(day: int) -> date:
    return _EPOCH + timedelta(days=day)


def to_datetime(epoch_s: float) -> datetime:
    return datetime.fromtimestamp(epoch_s, UTC)


def timestamps(epoch_s: ArrayLike) -> pa.Array:
    return pa.array(np.asarray(epoch_s, dtype=np.int64) * 1_000_000, TIMESTAMP)


def seconds(column: pa.Array | pa.ChunkedArray) -> Ints:
    return column.cast(TIMESTAMP).cast(pa.int64()).to_numpy() // 1_000_000


def overlap(days: range, other: range) -> range:
    return range(max(days.start, other.start), min(days.stop, other.stop))


def spanning(ranges: Iterable[range]) -> range:
    """From the first to the last day of those that are not empty."""
    own = [days for days in ranges if days]
    return range(min(days.start for days in own), max(days.stop for days in own)) if own else range(0)


def describe(days: range) -> str:
    return str(to_date(days[0])) if len(days) == 1 else f"{to_date(days[0])} to {to_date(days[-1])}"
