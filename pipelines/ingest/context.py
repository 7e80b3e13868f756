"""The NE inventory, dated: an edit applies from the first day that has not been scored."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pipelines.config.days import day_number, to_date
from pipelines.config.errors import InputError, some
from pipelines.config.schema import Inventory
from pipelines.ingest.descriptions import Descriptions
from pipelines.ingest.discovery import look_at
from pipelines.ingest.elements import Elements
from pipelines.lake.spans import combined, digest
from pipelines.lake.tables import CONTEXT
from pipelines.readers.lists import join_nes, read_text_table
from pipelines.runtime.final_days import first_unscored_day
from pipelines.runtime.work import Outcome, Work

Attributes = Mapping[str, str]


class Context:
    def __init__(self, edits: dict[int, dict[str, Attributes]]) -> None:
        """`edits` holds, by the day from which they apply, the NEs whose attributes changed."""
        self.edits = edits
        self._days = sorted(edits)
        self._stamps = [combined(digest(ne, sorted(a.items())) for ne, a in edits[day].items()) for day in self._days]

    @classmethod
    def load(cls, work: Work) -> "Context":
        edits: dict[int, dict[str, Attributes]] = defaultdict(dict)
        for row in work.table(CONTEXT).records():
            edits[day_number(row["valid_from"])][row["ne"]] = dict(row["attributes"])
        return cls(dict(edits))

    def of(self, ne: str, day: int) -> Attributes:
        """Empty for an NE that the inventory lacks."""
        applied = self._days[: bisect_right(self._days, day)]
        return next((self.edits[edited][ne] for edited in reversed(applied) if ne in self.edits[edited]), {})

    def parents_of(self, ne: str, day: int, parents: Sequence[str]) -> list[str]:
        """Those that it has, narrowest first."""
        return [value for parent in parents if (value := self.of(ne, day).get(parent))]

    def on(self, day: int) -> dict[str, Attributes]:
        return {ne: a for edited in self._days if edited <= day for ne, a in self.edits[edited].items() if a}

    def stamp(self, day: int) -> int:
        return digest(self._stamps[: bisect_right(self._days, day)])


def update_context(work: Work) -> Outcome:
    inventory = work.domain.context
    listed = Descriptions(work).by_ne()
    if inventory and inventory.path:
        stated = _read_inventory(work, inventory, inventory.path, {name for a in listed.values() for name in a})
        listed |= {ne: {**listed.get(ne, {}), **attributes} for ne, attributes in stated.items()}
    with work.lock("context"):
        stored = Context.load(work)
        from_day = max([first_unscored_day(work), *stored.edits])
        before = stored.on(from_day - 1)
        edit = {
            ne: listed.get(ne, {}) for ne in before.keys() | listed.keys() if listed.get(ne, {}) != before.get(ne, {})
        }
        edits = {day: nes for day, nes in stored.edits.items() if day < from_day} | ({from_day: edit} if edit else {})
        rows = [
            {"ne": ne, "valid_from": to_date(day), "attributes": list(attributes.items())}
            for day, nes in edits.items()
            for ne, attributes in sorted(nes.items())
        ]
        table = work.table(CONTEXT)
        changed = edits != stored.edits or not table.exists
        if changed:
            table.replace(CONTEXT.table(rows))
    missing = [ne for ne in Elements.load(work).first_bin if ne not in listed] if inventory else []
    if inventory and missing:
        lacking = inventory.path or "the sources' `context` columns"
        work.log.warning(f"{len(missing)} NEs are not in {lacking}, and are scored without context: {some(missing)}.")
    return Outcome(len(rows) * changed, facts={"nes_in_inventory": len(listed), "nes_not_in_inventory": len(missing)})


def _read_inventory(work: Work, inventory: Inventory, path: str, described: set[str]) -> dict[str, Attributes]:
    if not look_at(path):
        raise work.misconfigured("context.path", f"there is no file {path}. Paths are relative to this file.")
    try:
        table = read_text_table(path, [*inventory.ne, *(name for name in inventory.parents if name not in described)])
        nes = join_nes(table, inventory.ne).to_pylist()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    # A site is often both part of the NE's name and its parent.
    kept = [name for name in table.column_names if name not in inventory.ne or name in inventory.parents]
    listed: dict[str, Attributes] = {}
    for ne, row in zip(nes, table.to_pylist(), strict=True):
        attributes = {name: row[name] for name in kept if row[name]}
        if listed.setdefault(ne, attributes) != attributes:
            raise InputError(f"{path}: NE {ne!r} has two rows that differ. Keep one.")
    return listed
