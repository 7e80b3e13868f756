"""Sorts the given files into sources: a layout, a path and a sample each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ml.series.grid import DAY_S
from pipelines.config.errors import ConfigError, InputError
from pipelines.config.layout import Layout
from pipelines.config.values import spell_duration
from pipelines.init.files import Given, reader_of, representatives, shown
from pipelines.init.findings import Findings, Hints
from pipelines.init.paths import beside, choose_paths
from pipelines.init.sample import Excerpt, join, read_excerpt
from pipelines.init.surveys import survey
from pipelines.readers.export import read_export
from pipelines.readers.registry import READERS, TABLES, XML, Reader

_MOST_SORTED, _MOST_TABLES = 200, 24


@dataclass(frozen=True)
class Export:
    """Files of one layout."""

    findings: Findings
    period_s: int
    paths: list[str]
    """As the configuration spells them. Several only where no one pattern leaves other files out."""
    uris: set[str]
    excerpt: Excerpt
    notes: list[str]


def find_exports(given: Given, hints: Hints, config: Path, lake: str) -> tuple[list[Export], list[str]]:
    """Also returns why files were left out. A file that was named is never left out: its fault is raised."""
    findings, refused = _survey(given, hints)
    periods = [each.period_s for each in findings if each.period_s]
    if not periods:
        raise ConfigError(
            f"{shown(findings[0].uris[0])}: it holds one period and does not say how long that is. "
            "Name the next export as well."
        )
    exports = []
    for each in findings:
        period_s = each.period_s or max(periods)
        layout = Layout.model_validate(
            {"timezone": hints.timezone or "UTC", **each.layout, "period": spell_duration(period_s)}
        )
        foreign = {uri for other in findings for uri in other.uris}.union(refused).difference(each.uris)
        fits = _Likeness(each.uris, layout, given)
        paths = choose_paths(each.uris, foreign, fits, given, config, lake)
        files = {file.uri: file for found in paths.values() for file in found}
        excerpt = read_excerpt(list(files.values()), layout)
        optional = len(findings) > 1 and given.named.isdisjoint(each.uris)
        if optional and excerpt.chunks and excerpt.whole and not _is_regular(excerpt, period_s):
            why = "its rows follow no period, as in a list of events. If it is an export, name it."
            refused |= {uri: f"{shown(uri)}: {why}" for uri in each.uris}
            continue
        if excerpt.chunks:
            notes = [*each.notes, *_notes(set(files), fits.verdicts, excerpt, each, given)]
            spelled = [beside(path, config.parent) for path in paths]
            exports.append(Export(each, period_s, spelled, set(files), excerpt, notes))
            continue
        problem = next(iter(excerpt.problems), f"{shown(each.uris[0])}: it holds no values. Name an export that does.")
        if not optional:
            raise InputError(problem)
        refused |= dict.fromkeys(each.uris, problem)
    if not exports:
        raise InputError(next(iter(refused.values())))
    taken = {uri for export in exports for uri in export.uris}
    unmatched = "no path matches it. Name it to have it looked at."
    return exports, [refused.get(uri, f"{shown(uri)}: {unmatched}") for uri in given.files if uri not in taken]


def _is_regular(excerpt: Excerpt, period_s: int) -> bool:
    """Labels and tickets lie in the same folders as exports, and have times, names and numbers too."""
    sample = join(excerpt.chunks)
    steps = np.diff(sample.time_s)[sample.follows]
    return DAY_S % period_s == 0 and 2 * int((steps <= period_s).sum()) >= len(steps)


def _notes(
    matched: set[str], verdicts: dict[str, bool], excerpt: Excerpt, findings: Findings, given: Given
) -> Iterator[str]:
    if neighbours := matched.difference(given.files):
        yield f"The path also takes in {len(neighbours):,} that you did not name, such as {shown(min(neighbours))}."
    if unlike := [uri for uri, fits in verdicts.items() if not fits and uri not in given.files]:
        yield f"The path is narrowed to leave out {shown(unlike[0])}, which differs. Check that it fits new files."
    if excerpt.problems and not any(note.endswith(excerpt.problems[0]) for note in findings.notes):
        yield f"Not all can be read, and `run` will say what it refuses. {excerpt.problems[0]}"


def _survey(given: Given, hints: Hints) -> tuple[list[Findings], dict[str, str]]:
    """Also returns the files that cannot be read, with the reasons."""
    by_reader: dict[Reader, list[str]] = {reader: [] for reader in READERS}
    refused: dict[str, str] = {}

    def refuse(uri: str, problem: str) -> None:
        refused[uri] = f"{shown(uri)}: {problem.removeprefix(f'{uri}: ').removeprefix(f'{shown(uri)}: ')}"
        if uri in given.named:
            raise InputError(refused[uri]) from None

    def surveyed(reader: Reader, uris: list[str]) -> list[Findings]:
        """A survey passes over what it cannot read. Surveyed alone, such a file gives its reason."""
        try:
            found = survey(reader, uris, hints) if uris else []
        except InputError as error:
            found = []
            if len(uris) == 1:
                refuse(uris[0], str(error))
                return found
        read = [uri for uri in uris if any(uri in each.uris for each in found)]
        if len(read) == len(uris):
            return found
        alone = [each for uri in uris if uri not in read for each in surveyed(reader, [uri])]
        return surveyed(reader, read) + alone

    for uri in representatives(given.files, _MOST_SORTED):
        try:
            by_reader[reader_of(uri)].append(uri)
        except InputError as error:
            refuse(uri, str(error))
    by_reader[TABLES] = representatives(by_reader[TABLES], _MOST_TABLES)
    findings = [each for reader, uris in by_reader.items() for each in surveyed(reader, uris)]
    if not findings:
        raise InputError(next(iter(refused.values())))
    return findings, refused


class _Likeness:
    """Whether a file that was not surveyed belongs with those that were."""

    def __init__(self, own: Sequence[str], layout: Layout, given: Given) -> None:
        self._own, self._layout, self._given = own, layout, given
        self.verdicts: dict[str, bool] = {}

    def __call__(self, uri: str) -> bool:
        if uri not in self.verdicts:
            try:
                self.verdicts[uri] = self._judge(uri)
            except InputError:
                self.verdicts[uri] = False
        return self.verdicts[uri]

    def _judge(self, uri: str) -> bool:
        if reader_of(uri) is not self._reader:
            return False
        xml = self._reader is XML
        if xml and uri in self._given.files:
            return True
        counters = self._counters(uri)
        if not counters or uri in self._given.files:
            # XML without the class adds nothing, and harms nothing.
            return xml or bool(counters)
        # A neighbour must also share counters: another domain's export may be laid out alike.
        return 2 * len(counters & self._known) >= min(len(counters), len(self._known))

    @cached_property
    def _reader(self) -> Reader:
        return reader_of(self._own[0])

    @cached_property
    def _known(self) -> set[str]:
        known: set[str] = set()
        for uri in representatives(self._own, 6):
            with suppress(InputError):
                known |= self._counters(uri)
        return known

    def _counters(self, uri: str) -> set[str]:
        return next((set(chunk.counters) for chunk in read_export(uri, self._layout) if chunk.values.size), set())
