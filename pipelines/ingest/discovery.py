"""Finds the files that a source's `path` names."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pyarrow import fs

from pipelines.config.values import locate
from pipelines.lake import storage

# What copying tools and spreadsheets leave beside the real files.
_NOT_EXPORTS = re.compile(r"(^|/)(\.|~\$|__MACOSX/)|(\.(part|partial|tmp|crdownload|filepart)|/?Thumbs\.db|_SUCCESS)$")


class Found(NamedTuple):
    uri: str
    size: int
    modified_us: int


def look_at(uri: str) -> Found | None:
    system, path = storage.resolve(uri)
    info = system.get_file_info(path)
    return Found(uri, info.size, info.mtime_ns // 1000) if info.is_file else None


def find_files(pattern: str, folder: Path, lake: str) -> list[Found]:
    """Oldest first. `*` and `?` stay within a name, `**` crosses folders, and a folder means all that is under it."""
    parts = pattern.split("/")
    fixed = next((index for index, part in enumerate(parts) if re.search(r"[*?]", part)), len(parts))
    base = locate("/".join(parts[:fixed]) or ("/" if fixed else "."), folder)
    if fixed == len(parts) and (file := look_at(base)):
        return [file]
    found = (file for file in _walk(base, parts[fixed:] or ["**"]) if not file.uri.startswith(f"{lake}/"))
    return sorted(found, key=lambda file: (file.modified_us, file.uri))


def _walk(base: str, parts: list[str]) -> Iterator[Found]:
    wanted = re.compile("".join(_expression(part) for part in parts).removesuffix("/") + "/?", re.IGNORECASE)
    system, root = storage.resolve(base)
    selector = fs.FileSelector(root, allow_not_found=True, recursive=len(parts) > 1 or "**" in parts)
    for info in system.get_file_info(selector):
        name = info.path[len(root) :].lstrip("/")
        if info.is_file and wanted.fullmatch(f"{name}/") and not _NOT_EXPORTS.search(name):
            yield Found(f"{base.rstrip('/')}/{name}", info.size, info.mtime_ns // 1000)


def _expression(part: str) -> str:
    if part == "**":
        return "(?:[^/]+/)*"
    return re.sub(r"(\\\*)+", "[^/]*", re.escape(part)).replace(r"\?", "[^/]") + "/"
