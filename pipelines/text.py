"""Keeps users' text as text in a terminal and in a spreadsheet."""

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
