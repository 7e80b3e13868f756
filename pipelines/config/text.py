"""Spells things for people, and keeps users' text as text in a terminal, a message and a spreadsheet."""

import re
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo


def printable(text: str) -> str:
    """Control characters, which could redraw the terminal, are shown by their escapes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda match: ascii(match[0])[1:-1], text)


def inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text


def aligned(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def local(epoch_s: int | None, timezone: str) -> str:
    return "" if epoch_s is None else f"{datetime.fromtimestamp(epoch_s, ZoneInfo(timezone)):%Y-%m-%d %H:%M %Z}"


def lasting(duration_s: int) -> str:
    """In its two largest units."""
    minutes = max(duration_s, 0) // 60
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min")][minutes < 1440 :][:2]
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 min"


def amount(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"


def apart(observed: float, expected: float) -> tuple[str, str]:
    """With enough digits to differ: a success rate's fault is in its last ones."""
    digits = next((n for n in range(4, 9) if f"{observed:.{n}g}" != f"{expected:.{n}g}"), 4)
    return _spelled(observed, digits), _spelled(expected, digits)


def _spelled(value: float, digits: int) -> str:
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 10_000 <= abs(rounded) < 1e15 and rounded % 1 == 0 else f"{value:.{digits}g}"
