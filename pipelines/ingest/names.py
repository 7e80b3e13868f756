"""Counters' own names, and the plain identifiers of their columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from pipelines.config.errors import nearest
from pipelines.lake.spans import digest
from pipelines.lake.tables import COUNTER_NAMES
from pipelines.runtime.work import Work

_TAKEN = ("ne", "time", "day")


def plain_name(original: str) -> str:
    """`L.RRC.ConnReq.Att` is `l_rrc_connreq_att`. Letters with no ASCII form leave a digest, to keep names apart."""
    text = "".join(c for c in unicodedata.normalize("NFKD", original) if not unicodedata.combining(c)).lower()
    name = re.sub(r"[^a-z0-9]+", "_", text).strip("_")
    if not name or any(c.isalpha() and not c.isascii() for c in text):
        name = _set_apart(name, original)
    return f"c_{name}" if name[0].isdigit() or name in _TAKEN else name


def _set_apart(name: str, original: str) -> str:
    return f"{name or 'c'}_{digest(original):016x}"[: len(name or "c") + 7]


class CounterNames:
    """A name keeps its column for good, whatever files come later."""

    def __init__(self, columns: dict[str, str] | None = None, sources: dict[str, list[str]] | None = None) -> None:
        self.columns = columns or {}
        self.sources = sources or {}
        """By column, the sources that have delivered it."""

    @classmethod
    def load(cls, work: Work) -> "CounterNames":
        rows = work.table(COUNTER_NAMES).records()
        return cls({row["original"]: row["name"] for row in rows}, {row["name"]: row["sources"] for row in rows})

    def save(self, work: Work) -> None:
        table = work.table(COUNTER_NAMES)
        rows = [
            {"original": o, "name": name, "sources": self.sources.get(name, [])} for o, name in self.columns.items()
        ]
        if table.records() != rows:
            table.replace(COUNTER_NAMES.table(rows))

    def delivered(self, columns: Iterable[str], source: str) -> None:
        for column in columns:
            if source not in self.sources.setdefault(column, []):
                self.sources[column].append(source)

    def assign(self, originals: Sequence[str]) -> list[str]:
        """Columns for the counters of one file. Spellings from different files share a column; from one, never."""
        new = [original for original in originals if original not in self.columns]
        if new:
            taken = {self.columns[original] for original in originals if original in self.columns}
            # The shortest spelling gets the plain name, so `Drops` and `Drops (%)` do not depend on column order.
            names = {}
            for original in sorted(new, key=lambda original: (len(original), original)):
                name = plain_name(original)
                names[original] = _set_apart(name, original) if name in taken else name
                taken.add(names[original])
            self.columns |= {original: names[original] for original in new}
        columns = [self.columns[original] for original in originals]
        if len(set(columns)) < len(columns):
            first = dict(zip(reversed(columns), reversed(originals), strict=True))
            self.columns |= {o: _set_apart(c, o) for o, c in zip(originals, columns, strict=True) if first[c] != o}
            return self.assign(originals)
        return columns

    def column(self, name: str) -> str:
        """Users may write a counter either way."""
        return self.columns.get(name) or (name if re.fullmatch(r"[a-z][a-z0-9_]*", name) else plain_name(name))

    def unknown(self, name: str, columns: Iterable[str]) -> str:
        return f"no file has had a counter {name!r}. {nearest(self.column(name), columns)}"

    @cached_property
    def originals(self) -> dict[str, str]:
        """By column, the spelling that was seen last. For reading only: it does not follow `assign`."""
        return {name: original for original, name in self.columns.items()}

    def display(self, kpi: str) -> str:
        """A column, or a ratio of two, as the operator spells it."""
        return " / ".join(self.originals.get(part, part) for part in kpi.split("/"))
