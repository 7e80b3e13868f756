"""The spellings of a time. They do not overlap, except for the order of day and month, which is declared."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ml.series.grid import DAY_S, Floats, Mask
from pipelines.config.days import day_number
from pipelines.readers.table import CellError, as_text, tidy

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:end]: number for number, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, 9)}
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: ?(?P<zone>dst|utc))?"
)
_DATE = (
    r"'?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{4}|\d\d?|[a-z]{3,9})[-/. 年] ?(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月] ?"
    r"(?P<c>\d{4}|\d\d?)[.日]?"
)
_STAMP = re.compile(rf"{_DATE}(?:(?:t|_|,? |:| - ){_CLOCK})?", re.ASCII)
_COMPACT = re.compile(rf"(?P<a>20\d\d)(?P<b>\d\d)(?P<c>\d\d)(?:[t _.]?(?=\d\d|\d:){_CLOCK})?", re.ASCII)
# A workbook gives a bare time of day a date at the start of its calendar.
_HOUR = re.compile(rf"(?:1899-12-3[01] |(?P<next>1900-01-01 ))?{_CLOCK}", re.ASCII)
_NUMBER = re.compile(r"\d{1,19}([.,]\d*)?(e\+?\d\d?)?", re.ASCII)
_EXCEL_1970 = 25569
_EXCEL_DAYS = (36526, 73051)
# 2001 to 2033. Later ones would look like 2033051803.
_EPOCH_S = (1e9, 2e9)


class Stamps(NamedTuple):
    clock_s: Floats
    """Seconds from 1970 on the clock; NaN for what is no time."""
    zoned: Mask
    """That clock is UTC."""


class Reading(NamedTuple):
    clock_s: float
    zoned: bool


def read_stamps(values: pa.Array, order: str | None) -> Stamps:
    """Raises CellError at a date that contradicts the order or, without one, can be read in two ways."""
    if not pa.types.is_timestamp(values.type):
        values = as_text(values)
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                values[:1].cast(kind)
                values = values.cast(kind)
                break
    if pa.types.is_timestamp(values.type):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        per_s = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[values.type.unit]
        clock_s, zoned = ticks / per_s, np.full(len(values), values.type.tz is not None)
    else:
        read = [_choose(index, readings(text), order) for index, text in enumerate(values.to_pylist())]
        clock_s, zoned = np.array([r.clock_s for r in read], np.float64), np.array([r.zoned for r in read], np.bool_)
    # Rounded, since a workbook's 00:30 may be 00:29:59.999.
    return Stamps(np.where(np.abs(clock_s) < 2e11, np.round(clock_s), np.nan), zoned)


def read_hours(values: pa.Array) -> Floats:
    """Seconds from midnight; NaN for what is no time of day."""
    matches = (_HOUR.fullmatch(text.lower().removesuffix(".0")) for text in as_text(values).to_pylist())
    # In a column of its own, 01:00-02:00 is a range and has no offset.
    return np.round([_time_of_day_s(match) + DAY_S * bool(match["next"]) if match else np.nan for match in matches])


def possible_orders(texts: list[str]) -> list[str | None]:
    """Those that fit every date; `[None]` if the dates need no order."""
    open_dates = [found for found in map(readings, texts) if found and None not in found]
    if not open_dates:
        return [None]
    return [order for order in ORDERS if all(order in found for found in open_dates)]


def spell_date(reading: Reading) -> str:
    return str(np.datetime64(int(reading.clock_s), "s").astype("datetime64[D]"))


def _choose(index: int, found: dict[str | None, Reading], order: str | None) -> Reading:
    if not found:
        return Reading(np.nan, False)
    if None in found or order in found:
        return found.get(None) or found[order]
    if order:
        other = next(iter(found))
        raise CellError(index, f"is not {ORDERS[order]}. Set the source's `date_order` to {other}, or correct it.")
    if len(set(found.values())) > 1:
        either = " or ".join(f"{spell_date(reading)} ({name})" for name, reading in found.items())
        raise CellError(index, f"may be {either}. Write it as one of those, or set the source's `date_order`.")
    return next(iter(found.values()))


def readings(text: str) -> dict[str | None, Reading]:
    """What a cell may mean, by date order; under None if that does not matter. Empty if it is no time."""
    return _readings(text) if 5 <= len(text) <= 60 else {}


@lru_cache(maxsize=1 << 16)
def _readings(text: str) -> dict[str | None, Reading]:
    text = tidy(text).lower()
    match = _STAMP.fullmatch(text) or _COMPACT.fullmatch(text.removesuffix(".0"))
    if not match:
        return _counted(float(text.replace(",", "."))) if _NUMBER.fullmatch(text) else {}
    offset_s = int(match["hours"] or 0) * 3600 + int(match["minutes"] or 0) * 60
    time_s = _time_of_day_s(match) + (offset_s if match["sign"] == "-" else -offset_s)
    if np.isnan(time_s) or offset_s > 14 * 3600:
        return {}
    zoned = bool(match["utc"] or match["sign"] or match["zone"] == "utc")
    found = {}
    for order, (year, month, day) in _orders(match["a"], match["b"], match["c"]).items():
        with suppress(ValueError):
            full_year = int(year) + 2000 * (len(year) == 2)
            days = day_number(date(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day)))
            if len(year) > 1:
                found[order] = Reading(days * DAY_S + time_s, zoned)
    return found


def _orders(a: str, b: str, c: str) -> dict[str | None, tuple[str, str, str]]:
    if a.isalpha():
        return {None: (c, a, b)}
    if len(a) == 4:
        return {None: (a, b, c)}
    if b.isalpha():
        return {None: (c, b, a)}
    orders: dict[str | None, tuple[str, str, str]] = {"dmy": (c, b, a), "mdy": (c, a, b)}
    return orders | {"ymd": (a, b, c)} if len(c) < 4 else orders


def _time_of_day_s(match: re.Match[str]) -> float:
    hour, minute = int(match["hour"] or 0), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    if match["half"]:
        if hour > 12:
            return np.nan
        hour = hour % 12 + 12 * (match["half"] == "p")
    time_s = hour * 3600 + minute * 60 + second
    return time_s if minute < 60 and second < 61 and time_s <= DAY_S else np.nan


def _counted(number: float) -> dict[str | None, Reading]:
    if _EXCEL_DAYS[0] <= number < _EXCEL_DAYS[1]:
        # Five decimals of a day, as Excel shows them, are good to a second only.
        time_s = (number - _EXCEL_1970) * DAY_S
        minute_s = round(time_s / 60) * 60
        return {None: Reading(minute_s if abs(time_s - minute_s) < 5 else time_s, False)}
    in_range = [number / per_s for per_s in (1, 1e3, 1e6, 1e9) if _EPOCH_S[0] <= number / per_s < _EPOCH_S[1]]
    return {None: Reading(in_range[0], True)} if in_range else {}
