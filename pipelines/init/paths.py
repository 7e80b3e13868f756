"""Chooses a source's `path`: wide enough for tomorrow's export, too narrow for anything else in its folder."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pipelines.ingest.discovery import Found, find_files
from pipelines.init.files import Given, is_document, representatives, shape
from pipelines.lake import storage

_MOST_TRIED = 12
_DATED = re.compile(r"(\w+=)?(\d{4}([-_.]?\d\d){0,4}|\d\d?|\d\d[-_.]\d\d[-_.]\d{4})")
_ENDING = re.compile(r"(\.[A-Za-z]\w{0,6})?(\.(gz|zip))?$", re.IGNORECASE)


def choose_paths(
    own: Sequence[str], foreign: set[str], fits: Callable[[str], bool], given: Given, config: Path, lake: str
) -> dict[str, list[Found]]:
    """Absolute patterns, as a rule one, with the files that each finds. `fits` judges a file that was not surveyed."""

    def first_safe(uris: Sequence[str]) -> dict[str, list[Found]]:
        for pattern in dict.fromkeys(_candidates(uris, given, config.parent)):
            try:
                found = find_files(pattern, config.parent, lake)
            except OSError:
                continue
            matched = {file.uri for file in found}
            if (
                matched.issuperset(uris)
                and matched.isdisjoint(foreign)
                and not any(is_document(file, config) for file in found)
                and all(map(fits, representatives(matched.difference(own), _MOST_TRIED)))
            ):
                return {pattern: found}
        return {}

    paths = first_safe(own)
    for uri in own:
        if not any(file.uri == uri for found in paths.values() for file in found):
            alike = [other for other in own if shape(other) == shape(uri)]
            paths |= first_safe(alike) or {other: [given.files[other]] for other in alike}
    return paths


def beside(place: str, folder: Path) -> str:
    """Relative to the configuration's folder if it is in or next to that, so that the two can move together."""
    if storage.is_remote(place):
        return place
    relative = os.path.relpath(place, folder)
    next_door = relative.count("../") == 1 and len(folder.parts) > 3 and not folder.is_symlink()
    inside = not relative.startswith(("..", "~"))
    return relative if inside or (next_door and "**" not in relative.split("/")[:2]) else place


def _candidates(uris: Sequence[str], given: Given, home: Path) -> Iterator[str]:
    """Widest first."""
    yield from given.patterns
    folders, names = zip(*(uri.rsplit("/", 1) for uri in uris), strict=True)
    shared = _common_start([f"{folder}/" for folder in folders]).rpartition("/")[0]
    nested = len(set(folders)) > 1
    places = [f"{_undated(folder, home)}/**" for folder in given.folders if f"{shared}/".startswith(f"{folder}/")]
    # Folders that were not given are never searched to any depth: they may hold a whole disk.
    if len(shapes := {_undated(folder, home) for folder in folders}) == 1:
        places += shapes
    elif nested and shared.count("/") > 1 and not home.is_relative_to(shared):
        places.append(f"{shared}/**")
    if not nested:
        places.append(shared)
    for place in places:
        patterns = list(_name_patterns(names))
        # Beside the configuration, inventories, labels and lists of alarms will turn up, so a stem is tried first.
        if place.removesuffix("/**") == str(home):
            patterns.append(patterns.pop(0))
        yield from (f"{place}/{pattern}" for pattern in patterns)


def _undated(folder: str, home: Path) -> str:
    """Tomorrow's export goes in tomorrow's folder: `pm/2026/09/01` gives `pm/*/*/*`."""
    rest, wild = folder, ""
    while rest.count("/") > 2 and not home.is_relative_to(rest):
        parent, _, name = rest.rpartition("/")
        if not (dated := _DATED.fullmatch(name)) or parent == "s3:/":
            break
        rest, wild = parent, f"/{dated[1] or ''}*{wild}"
    return rest + wild if re.search(r"\d{4}", folder[len(rest) :]) else folder


def _name_patterns(names: Sequence[str]) -> Iterator[str]:
    stems, endings = zip(*((name[: m.start()], m[0]) for name in names if (m := _ENDING.search(name))), strict=True)
    shortest = min(endings, key=len)
    alike = {ending.lower() for ending in endings}
    ending = shortest if len(alike) == 1 else f"{shortest}*" if all(e.startswith(shortest) for e in endings) else ""
    yield _one_star(f"*{ending}")
    shapes = [shape(stem) for stem in stems]
    if start := _common_start(shapes).partition("*")[0]:
        yield _one_star(f"{start}*{ending}")
    if end := _common_start([each[::-1] for each in shapes]).partition("*")[0][::-1]:
        yield _one_star(f"{start}*{end}{ending or '*'}")
    if len(set(shapes)) == 1:
        yield _one_star(f"{shapes[0]}{ending or '*'}")
    # Names that differ only by a number, such as a measurement's id, keep it and lose just their dates.
    if len(undated := {re.sub(r"20\d\d(?:[-_.:+ T]?\d\d)+", "*", name) for name in names}) == 1:
        yield undated.pop()


def _common_start(texts: Sequence[str]) -> str:
    first, last = min(texts), max(texts)
    return first[: next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))]


def _one_star(pattern: str) -> str:
    return re.sub(r"\*+", "*", pattern)
