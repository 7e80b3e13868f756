"""The `descriptions` table: what the exports themselves say of their NEs. It outlives the files, as readings do."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from pipelines.lake.tables import DESCRIPTIONS
from pipelines.work import Work


class Descriptions:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._changed = False

    @cached_property
    def _newest(self) -> dict[tuple[str, str], tuple[int, str]]:
        rows = self._work.table(DESCRIPTIONS).records()
        return {(row["ne"], row["attribute"]): (row["modified_us"], row["value"]) for row in rows}

    def add(self, described: Mapping[str, Mapping[str, str]], modified_us: int) -> None:
        for ne, attributes in described.items():
            for attribute, value in attributes.items():
                if (modified_us, value) > self._newest.get((ne, attribute), (-(2**63), "")):
                    self._newest[ne, attribute] = modified_us, value
                    self._changed = True

    def save(self) -> None:
        if self._changed:
            rows = [
                {"ne": ne, "attribute": attribute, "value": value, "modified_us": modified_us}
                for (ne, attribute), (modified_us, value) in sorted(self._newest.items())
            ]
            self._work.table(DESCRIPTIONS).replace(DESCRIPTIONS.table(rows))
        self._changed = False

    def by_ne(self) -> dict[str, Mapping[str, str]]:
        described: dict[str, dict[str, str]] = defaultdict(dict)
        for (ne, attribute), (_, value) in self._newest.items():
            described[ne][attribute] = value
        return dict(described)
