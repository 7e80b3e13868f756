"""The `descriptions` table: what the exports themselves say of their NEs. It outlives the files, as readings do."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from pipelines.ingest.ledger import Entry, Ledger
from pipelines.lake.tables import DESCRIPTIONS
from pipelines.runtime.work import Work


class _Value(NamedTuple):
    ne: str
    attribute: str
    value: str


class _Given(NamedTuple):
    """Of the reads that gave a value only two are kept, so that the table does not grow with the files."""

    modified_us: int
    first_read_id: str | None
    last_read_id: str | None


class Descriptions:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._changed = False

    @cached_property
    def _given(self) -> dict[_Value, _Given]:
        rows = self._work.table(DESCRIPTIONS).records()
        return {
            _Value._make(row[c] for c in _Value._fields): _Given._make(row[c] for c in _Given._fields) for row in rows
        }

    def add(self, described: Mapping[str, Mapping[str, str]], read: Entry) -> None:
        for ne, attributes in described.items():
            for attribute, value in attributes.items():
                key = _Value(ne, attribute, value)
                before = self._given.get(key, _Given(read.ranked_at, read.read_id, None))
                self._given[key] = _Given(max(before.modified_us, read.ranked_at), before.first_read_id, read.read_id)
                self._changed = True

    def save(self) -> None:
        if self._changed:
            rows = [key._asdict() | self._given[key]._asdict() for key in sorted(self._given)]
            self._work.table(DESCRIPTIONS).replace(DESCRIPTIONS.table(rows))
        self._changed = False

    def by_ne(self) -> dict[str, Mapping[str, str]]:
        retracted = Ledger(self._work).retracted
        described: dict[str, dict[str, str]] = defaultdict(dict)
        for key, given in sorted(self._given.items(), key=lambda item: (item[1].modified_us, item[0])):
            if given.first_read_id not in retracted or given.last_read_id not in retracted:
                described[key.ne][key.attribute] = key.value
        return dict(described)
