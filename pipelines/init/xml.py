"""Works out which object class and period some performance XML files have."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from pipelines.config.errors import ConfigError, InputError, some
from pipelines.config.values import spell_duration
from pipelines.init.findings import NO_OFFSET, Findings, Hints, counted
from pipelines.readers.unpack import members
from pipelines.readers.xml.chunks import NO_MEASUREMENTS
from pipelines.readers.xml.parsing import read_rows
from pipelines.readers.xml.rows import Row, Types

_MOST_FILES = 200
_MOST_ROWS = 400_000
_MOST_LISTED = 12
# A relation or an external cell is named after cells, but is none.
_CELL = re.compile(r"(?!.*(?i:relation|external|neighbo|adj)|.*NCell).*(?:Cell|CEL|cell)")


@dataclass
class _Class:
    blocks: set[Types] = field(default_factory=set)
    nes: set[str] = field(default_factory=set)
    rows_by_length: Counter[int] = field(default_factory=Counter)
    zoned: bool = True

    @property
    def counters(self) -> int:
        return len({name for types in self.blocks for name in types.names})


def survey_xml(uris: Sequence[str], hints: Hints) -> list[Findings]:
    """Every dialect reads by the same layout, so there is one finding."""
    # Spread over the list, since neighbouring names come from one element or one period.
    sample = uris[:: -(-len(uris) // _MOST_FILES)]
    classes: dict[str, _Class] = defaultdict(_Class)
    problems = []
    for uri in sample:
        try:
            for row in islice(_rows(uri, _MOST_FILES // len(sample)), _MOST_ROWS // len(sample)):
                seen = classes[row.object_class]
                seen.blocks.add(row.types)
                seen.nes.add(row.ne)
                seen.rows_by_length[row.period.length_s] += 1
                seen.zoned &= row.period.zoned
        except InputError as error:
            problems.append(f"{uri}: {error}")
    if not classes:
        raise InputError(problems[0] if problems else f"{sample[0]}: {NO_MEASUREMENTS}")

    ranked = sorted(classes, key=lambda name: (not _CELL.match(name), -classes[name].counters, name))
    chosen = hints.object or ranked[0]
    if chosen not in classes:
        raise ConfigError(f"--object: the files have no class {chosen!r}. There are: {some(ranked, 100)}.")
    found = classes[chosen]
    # Finer periods add up to the longest; a longer one than the domain's would be refused.
    period_s = max(found.rows_by_length)
    objects = counted(len(found.nes), f"{chosen} object")
    notes = [f"Performance XML: {counted(found.counters, 'counter')} for {objects} in the files looked at."]
    if others := [f"{name} ({classes[name].counters})" for name in ranked if name != chosen]:
        rest = f" and {len(others) - _MOST_LISTED} more" if len(others) > _MOST_LISTED else ""
        listed = ", ".join(others[:_MOST_LISTED]) + rest
        notes.append(f"Other classes, with their counters: {listed}. Take one with --object CLASS.")
    if len(found.rows_by_length) > 1:
        lengths = ", ".join(map(spell_duration, sorted(found.rows_by_length)))
        notes.append(f"Its periods differ ({lengths}); the longest is taken.")
    if not found.zoned and not hints.timezone:
        notes.append(NO_OFFSET)
    if problems:
        notes.append(f"{len(problems)} of the files looked at cannot be read. The first: {problems[0]}")
    return [Findings(tuple(uris), {"object": chosen, "context": ["element"]}, period_s, ("element",), tuple(notes))]


def _rows(uri: str, most_members: int) -> Iterator[Row]:
    for member in islice((member for member in members(uri) if member.kind == "xml"), most_members):
        try:
            for rows in read_rows(member, "UTC"):
                yield from rows
        except InputError as error:
            raise InputError(f"{member.name}: {error}" if member.name else str(error)) from None
