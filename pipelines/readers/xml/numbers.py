"""Converts the results of many rows in one compiled pass."""

import math
import re
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ml.series.grid import Ints

_LESS, _GREATER, _COMMA, _SPACE, _POINT, _MINUS, _ZERO, _NINE, _R = b"<>, .-09r"
_NUMBER = re.compile(rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?")
_TRUTH = {b"true": 1.0, b"false": 0.0}
_UPPER_N = ord("N")


class Numbers(NamedTuple):
    places: NDArray[np.int32]
    """(value, 3): its row, its counter, and 0 or, in a distribution, its bin counted from 1."""
    values: NDArray[np.float64]
    """(value,), finite, in the file's order."""
    bins: Ints
    """(counter,): the most that any row has; 0 unless it is a distribution."""
    sound: NDArray[np.bool_]
    """(row,): false where the results do not match the declared counters. Such a row gives no values."""


def convert(text: bytes, rows: Ints, positions: Ints, counters: Ints, counter_count: int) -> Numbers:
    """`text` is `Row.results` end to end. `rows` is (row, 4): the length of its text, whether it is suspect, and its
    block's start and stop in `positions` and `counters`, which give each declared `p` and its counter's index."""
    places, values, bins, sound, odd = _scan(np.frombuffer(text, np.uint8), rows, positions, counters, counter_count)
    if len(odd):
        values[odd[:, 0]] = [_odd_number(text[start:stop].lower()) for _, start, stop in odd.tolist()]
        finite = np.isfinite(values)
        places, values = places[finite], values[finite]
    return Numbers(places, values, bins, sound)


def _odd_number(text: bytes) -> float:
    return float(text) if _NUMBER.fullmatch(text) else _TRUTH.get(text, math.nan)


@njit(cache=True, nogil=True, inline="always")
def _plain_number(text: NDArray[np.uint8], start: int, stop: int) -> float:
    """NaN unless it is a decimal of up to 15 digits, for which one division rounds exactly as `float` does."""
    negative = text[start] == _MINUS
    whole, digits, divisor, pointed = 0, 0, 1.0, False
    for at in range(start + negative, stop):
        if _ZERO <= text[at] <= _NINE and digits < 15:
            whole, digits = whole * 10 + (text[at] - _ZERO), digits + 1
            divisor *= 10.0 if pointed else 1.0
        elif text[at] == _POINT and not pointed:
            pointed = True
        else:
            return math.nan
    return (-whole if negative else whole) / divisor if digits else math.nan


@njit(cache=True, nogil=True)
def _scan(text: NDArray[np.uint8], rows: Ints, positions: Ints, counters: Ints, counter_count: int) -> tuple:
    """As `Numbers`, and (value, 3) of those left to Python: the value's index, and its start and stop in the text."""
    most = len(text) // 2 + len(rows)
    places, values, odd = np.empty((most, 3), np.int32), np.empty(most), np.empty((most, 3), np.int32)
    bins, sound = np.zeros(counter_count, np.int64), np.ones(len(rows), np.bool_)
    count = odd_count = end = 0
    for row in range(len(rows)):
        at, suspect, first, last = end, rows[row, 1], rows[row, 2], rows[row, 3]
        end += rows[row, 0]
        count_before, odd_before, slot, listed = count, odd_count, first - 1, False
        while at < end:
            if text[at] <= _SPACE:
                at += 1
                continue
            slot += 1
            tagged = text[at] == _LESS
            listed |= not tagged
            if tagged:
                indexed, p = text[at + 1] == _R, 0
                while text[at] != _GREATER:
                    if indexed and _ZERO <= text[at] <= _NINE:
                        p = p * 10 + (text[at] - _ZERO)
                    at += 1
                at += 1
                if indexed and (slot >= last or positions[slot] != p):
                    slot = first
                    above = last
                    while slot < above:
                        middle = (slot + above) // 2
                        slot, above = (middle + 1, above) if positions[middle] < p else (slot, middle)
                    if slot < last and positions[slot] != p:
                        slot = last
            if slot >= last:
                sound[row] = False
                break
            bin_number, more = 0, True
            while more:
                start = at
                while at < end and text[at] != _COMMA and text[at] != _LESS and (tagged or text[at] > _SPACE):
                    at += 1
                stop, more = at, at < end and text[at] == _COMMA
                at += more
                if more or bin_number:
                    bin_number += 1
                    bins[counters[slot]] = max(bins[counters[slot]], bin_number)
                while start < stop and text[start] <= _SPACE:
                    start += 1
                while start < stop and text[stop - 1] <= _SPACE:
                    stop -= 1
                # NIL and NULL are too common to leave to Python.
                if start < stop and not suspect and text[start] != _UPPER_N:
                    places[count, 0], places[count, 1], places[count, 2] = row, counters[slot], bin_number
                    values[count] = _plain_number(text, start, stop)
                    if math.isnan(values[count]):
                        odd[odd_count, 0], odd[odd_count, 1], odd[odd_count, 2] = count, start, stop
                        odd_count += 1
                    count += 1
            if tagged:
                while text[at] != _GREATER:
                    at += 1
                at += 1
        # In a list that is one short, any value may belong to its neighbour.
        if not sound[row] or (listed and slot != last - 1):
            sound[row], count, odd_count = False, count_before, odd_before
    return places[:count], values[:count], bins, sound, odd[:odd_count]
