"""What a file says about one object in one period, in any dialect."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pipelines.config.errors import InputError

# Vendors have up to 1,500 counters in a class, and a distribution has up to a few hundred bins.
MAX_COUNTERS = 100_000
MAX_NAME_CHARS = 2000

_DURATION = re.compile(r"P(?:0+Y)?(?:0+M)?(?:(\d{1,4})D)?(?:T(?:(\d{1,6})H)?(?:(\d{1,6})M)?(?:(\d{1,8})(?:\.0*)?S)?)?")


@dataclass(frozen=True, eq=False)
class Types:
    """A block's counters. Compared by identity: blocks that declare the same share one through a cache."""

    positions: tuple[int, ...]
    """Ascending; `p` in the indexed form, otherwise from 1."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, declared: list[tuple[int, str]]) -> "Types":
        check_counters(len(declared))
        names: dict[int, str] = {}
        seen: Counter[str] = Counter()
        for position, name in sorted(declared):
            if position in names or not name:
                raise InputError(f"counter p={position} is declared twice or has no name. Export the file again.")
            seen[checked_name(name)] += 1
            names[position] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return cls(tuple(names), tuple(names.values()))


class Period(NamedTuple):
    start_s: int
    length_s: int
    zoned: bool
    """Whether its stamp has an offset."""


class Row(NamedTuple):
    ne: str
    object_class: str
    element: str
    period: Period
    types: Types
    results: bytes
    """A list such as `1 NIL 3,4`, or elements: `<r p="2">1</r>` has its position, and `<M1>1</M1>` takes the next."""
    suspect: bool


def check_counters(count: int) -> None:
    if count > MAX_COUNTERS:
        raise InputError(f"a class has more than {MAX_COUNTERS:,} counters and distribution bins. Export fewer.")


def checked_name(name: str) -> str:
    if len(name) > MAX_NAME_CHARS:
        raise InputError(f"the name {name[:40]!r}... has more than {MAX_NAME_CHARS:,} characters. Shorten it.")
    return name


@lru_cache(maxsize=16)
def duration_s(text: str) -> int:
    """Of an ISO 8601 duration; 0 if it is none."""
    match = _DURATION.fullmatch(text.strip())
    days, hours, minutes, seconds = map(int, match.groups("0")) if match else (0, 0, 0, 0)
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


@lru_cache(maxsize=1024)
def period_of(stamp: str, length_s: int, timezone: str, marks_end: bool) -> Period:
    try:
        spelled, days = re.subn(r"T24:00(?!:[1-5]|:0[1-9])", "T00:00", stamp.strip())
        moment = datetime.fromisoformat(spelled) + timedelta(days=days)
        at_s = round(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp())
    except (ValueError, OverflowError):
        raise InputError(f"{stamp[:40]!r} is not a time such as 2026-09-01T14:15:00+02:00. Correct it.") from None
    # Elements close a period a little early (14:14:30 in the standard's example), which must not cost a whole bin.
    early_s = -at_s % min(length_s, 900)
    if early_s <= min(60, length_s // 10):
        at_s += early_s
    return Period(at_s - length_s * marks_end, length_s, moment.tzinfo is not None)
