"""What a look at some files starts from, and what it finds."""

from dataclasses import dataclass
from typing import Any

NO_OFFSET = "Its stamps have no offset. Unless they are in UTC, give --timezone."


@dataclass(frozen=True)
class Hints:
    """The flags of `kpiwatch init`. Each overrules what the files suggest."""

    time: str | None = None
    ne: tuple[str, ...] = ()
    timezone: str | None = None
    date_order: str | None = None
    """`dmy`, `mdy` or `ymd`."""
    object: str | None = None
    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Findings:
    """Of files that share one layout."""

    uris: tuple[str, ...]
    layout: dict[str, Any]
    """`Layout`'s settings as `kpiwatch.yaml` spells them, without those at their default and without `period`."""
    period_s: int | None
    """None if the files hold a single period and do not say how long it is."""
    parents: tuple[str, ...]
    """Those of the layout's `context` columns that group NEs, narrowest first."""
    notes: tuple[str, ...]
    """What was understood, a short sentence each."""
    has_site: bool = False
    """Whether the first parent is named as a site."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
