"""Faults that a user can mend. Their text is the whole message: file, place, cause and mend."""

import difflib
from collections.abc import Iterable


class KpiwatchError(Exception):
    exit_status = 1


class ConfigError(KpiwatchError):
    exit_status = 2


class InputError(KpiwatchError):
    """A file cannot be read as declared."""


class BlockedError(KpiwatchError):
    """A day failed a check that blocks its commit."""

    def __init__(self, message: str, checks: dict[str, list[str]]) -> None:
        super().__init__(message)
        self.checks = checks


class NotYetError(KpiwatchError):
    """A step has too little to work on. The run ends well, and what it has stored stays."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the likely typo, or else what there is."""
    names = list(known)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if close := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"There are: {some(names)}." if names else "There are none."


def some(names: Iterable[str], most: int = 8) -> str:
    listed = [repr(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
