"""A data file's name holds its span: a stretch of time, and the stamp of all that its rows were computed from.

A day is one span or, while it is open, several in a row: new bins are appended.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from ml.series.grid import DAY_S

_NAME = re.compile(r"(-?\d+)_(-?\d+)_([0-9a-f]{16})_[0-9a-f]+(?:_of(\d+))?\.parquet")


class Span(NamedTuple):
    start_s: int
    stop_s: int
    stamp: int

    @property
    def day(self) -> int:
        return self.start_s // DAY_S

    def file_name(self, unique: str, receipt_for: int | None = None) -> str:
        """A receipt is an empty file that says how many others the span has, so that a deleted one shows."""
        count = "" if receipt_for is None else f"_of{receipt_for}"
        return f"{self.start_s}_{self.stop_s}_{self.stamp:016x}_{unique}{count}.parquet"

    @classmethod
    def of_file(cls, path: str, day: int) -> "Span":
        """A file that another engine wrote spans its whole day."""
        if match := _NAME.fullmatch(path.rpartition("/")[2]):
            return cls(int(match[1]), int(match[2]), int(match[3], 16))
        return cls(day * DAY_S, (day + 1) * DAY_S, digest(path))


def names_a_span(path: str) -> bool:
    return bool(_NAME.fullmatch(path.rpartition("/")[2]))


def receipt_count(path: str) -> int | None:
    """None for a file that is no receipt."""
    match = _NAME.fullmatch(path.rpartition("/")[2])
    return int(match[4]) if match and match[4] else None


def digest(*parts: object) -> int:
    """64 bits, the same in every release. Ids rest on it, so parts are only text, numbers and lists of them."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


def combined(stamps: Iterable[int]) -> int:
    """A sum, so order does not matter and files can be merged into one that keeps their joint stamp."""
    return sum(stamps) % 2**64
