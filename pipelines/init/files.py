"""The files that `init` was given, and a few that can stand for thousands."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TypeVar

from pipelines.config.errors import ConfigError, InputError
from pipelines.config.values import locate
from pipelines.ingest.discovery import Found, find_files, look_at
from pipelines.lake import storage
from pipelines.readers.registry import Reader, reader_for
from pipelines.readers.unpack import members

_Item = TypeVar("_Item")
_DOCUMENT = re.compile(
    r"(?i)\.(ya?ml|md|json|pdf|docx?|pptx?|html?|png|jpe?g|py|ipynb|sh|log|xs[dl])(\.gz)?$|/(readme|license)[^/]*$"
)


@dataclass(frozen=True)
class Given:
    files: dict[str, Found]
    """By absolute URI."""
    named: frozenset[str]
    """Those that were named one by one. Others came with a folder or a pattern, and may be no exports."""
    folders: tuple[str, ...]
    patterns: tuple[str, ...]


def gather(arguments: Sequence[str], config: Path, lake: str) -> Given:
    files: dict[str, Found] = {}
    named, folders, patterns = set[str](), list[str](), list[str]()
    for argument in arguments:
        try:
            argument.encode()
            place = locate(argument, Path.cwd())
            place = place if storage.is_remote(place) else os.path.normpath(place)
            file = look_at(place)
            found = [file] if file else [f for f in find_files(place, Path.cwd(), lake) if not is_document(f, config)]
        except UnicodeError:
            raise InputError(f"{argument!a}: a file's name is not UTF-8. Rename it.") from None
        except ValueError as error:
            raise ConfigError(f"{argument.rpartition('@')[2]}: {error}.") from None
        except OSError as error:
            raise InputError(f"{argument}: it cannot be listed ({error}). Check its path and permissions.") from None
        if not found:
            raise ConfigError(
                f"{argument}: there is no such export. Name files, a folder that holds some, or a pattern."
            )
        files |= {file.uri: file for file in found}
        if not file:
            (patterns if re.search(r"[*?]", place) else folders).append(place)
        elif not is_document(file, config):  # A shell's `*` names the README too.
            named.add(place)
    return Given(files, frozenset(named), tuple(folders), tuple(patterns))


def is_document(file: Found, config: Path) -> bool:
    return file.uri == str(config) or bool(_DOCUMENT.search(file.uri))


def reader_of(uri: str) -> Reader:
    """By content; a zip goes by its first few files."""
    first = list(islice(members(uri), 8))
    if not first:
        raise InputError("the archive is empty. Export it again.")
    return reader_for(first)


def shape(name: str) -> str:
    """What the names of one recurring export share: `cells_2026-09-01.csv` gives `cells_*.csv`."""
    return re.sub(r"\d+(?:[-_.:+ T]\d+)*", "*", name)


def spread(items: Sequence[_Item], most: int) -> list[_Item]:
    """At even steps, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[step * (len(items) - 1) // max(most - 1, 1)] for step in range(most)]


def representatives(uris: Iterable[str], most: int) -> list[str]:
    """Every shape of name gets a turn before any gets a second, so that a rare export is not missed."""
    groups: dict[str, list[str]] = defaultdict(list)
    for uri in sorted(uris):
        groups[shape(uri)].append(uri)
    # The largest and the rest at even steps: with a name for each element there are thousands of shapes.
    ranked = spread(sorted(groups.values(), key=len, reverse=True), most)
    turns = (_by_worth(group, most // len(ranked)) for group in ranked)
    return sorted(islice(filter(None, chain.from_iterable(zip_longest(*turns))), most))


def _by_worth(group: list[str], quota: int) -> list[str]:
    """Mostly neighbours in time: where a file holds one period, only they show how long that is."""
    # If names end with an element's number, the next period is in the next name that ends the same way.
    tail = "".join(re.findall(r"\d+\D*$", group[0]))
    same_element = [uri for uri in group if uri.endswith(tail)][: quota // 3]
    return list(dict.fromkeys([*group[:2], group[-1], *same_element, *spread(group, quota // 6), *group]))


def shown(uri: str) -> str:
    return uri.removeprefix(f"{Path.cwd()}/")
