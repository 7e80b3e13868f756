"""Adds a domain to `kpiwatch.yaml`, and leaves the rest of its text as it is."""

import codecs
import os
import shutil
from pathlib import Path
from typing import Any

import yaml

from pipelines.config.errors import ConfigError
from pipelines.config.load import load_config
from pipelines.config.schema import identifier
from pipelines.config.values import locate
from pipelines.init.paths import beside
from pipelines.init.spelling import domain_lines, flow
from pipelines.lake import storage

_HEADING = "# Proposed by `kpiwatch init` from a sample of the files: edit freely. Paths are relative to this file.\n"


class ConfigFile:
    """Made before the survey, so that what would stop the writing is said at once."""

    def __init__(self, path: Path, domain: str, lake: str | None) -> None:
        try:
            identifier(domain)
        except ValueError as error:
            raise ConfigError(f"--domain: {error}.") from None
        self.path, self._domain = path, domain
        self._read()
        domains, written = self._setting("domains"), self._setting("lake")
        names = [key.value for key, _ in domains.value] if isinstance(domains, yaml.MappingNode) else []
        if domain in names:
            raise ConfigError(f"{path} has a domain {domain!r} already. Name a new one with --domain, or delete it.")
        try:
            configured = locate(str(written.value or "lake") if written else "lake", path.parent)
            self.lake = locate(lake, Path.cwd()) if lake else configured
        except ValueError as error:
            raise ConfigError(f"{'--lake' if lake else f'{path}, lake'}: {error}.") from None
        if (written or names) and os.path.normpath(self.lake) != os.path.normpath(configured):
            raise ConfigError(f"{path} keeps its lake in {configured}. Leave --lake out, or change `lake:` there.")
        self._writes_lake = bool(lake) and not written

    def add(self, settings: dict[str, Any]) -> None:
        text = self._with_domain(settings)
        if self._writes_lake:
            text = _with_lake(text, f"lake: {flow(beside(self.lake, self.path.parent))}")
        target = self.path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            storage.write_bytes(str(draft), text.replace("\n", self._newline).encode(self._encoding))
            if self._domain not in load_config(draft).domains:
                raise ConfigError(f"{draft}: there is no place for a domain. Write `domains:` out, without anchors.")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        except ConfigError as error:
            cause = str(error).replace(str(draft), str(self.path))
            raise ConfigError(f"Nothing was written, since the result would not load.\n{cause}") from None
        except OSError as error:
            raise ConfigError(f"{self.path} cannot be written: {error.strerror}. Name another with --config.") from None
        finally:
            if os.path.lexists(draft):
                draft.unlink()

    def _read(self) -> None:
        try:
            content = self.path.read_bytes() if self.path.exists() else b""
            marks = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
            self._encoding = next((name for mark, name in marks.items() if content.startswith(mark)), "utf-8")
            text = content.decode(self._encoding)
            self._newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
            text = text.replace(self._newline, "\n") or _HEADING
            self._text = text if text.endswith("\n") else f"{text}\n"
            self._root: Any = yaml.compose(self._text, yaml.SafeLoader)
        except (OSError, UnicodeError, yaml.YAMLError, RecursionError):
            load_config(self.path)  # It names the line and the mend.
            raise ConfigError(f"{self.path}: not YAML text. Save it as UTF-8.") from None
        if self._root and not isinstance(self._root, yaml.MappingNode):
            raise ConfigError(f"{self.path}: holds no settings. Name another file with --config.")

    def _setting(self, name: str) -> Any:
        return next((value for key, value in self._root.value if key.value == name), None) if self._root else None

    def _with_domain(self, settings: dict[str, Any]) -> str:
        text, domains = self._text, self._setting("domains")
        lines, entry = domain_lines(self._domain, settings), f"{flow(self._domain)}: {flow(settings)}"
        margin = self._root.start_mark.column if self._root else 0
        in_braces = bool(self._root and self._root.flow_style)
        if domains is None:
            if in_braces:
                return _inside_braces(text, self._root, f"domains: {{{entry}}}")
            at = _after_last_line(text, self._root.end_mark.index) if self._root else len(text)
            return text[:at] + _margined(["domains:"], margin) + _margined(lines, margin + 2) + text[at:]
        if isinstance(domains, yaml.MappingNode) and domains.value and not domains.flow_style:
            at = _after_last_line(text, domains.end_mark.index)
            return text[:at] + _margined(lines, domains.value[0][0].start_mark.column) + text[at:]
        if isinstance(domains, yaml.MappingNode) and (domains.value or in_braces):
            return _inside_braces(text, domains, entry)
        if domains.value and not domains.tag.endswith(":null"):
            raise ConfigError(f"{self.path}: `domains` must hold domains by name. Mend it, or delete it.")
        # `domains:` with nothing, `null` or `{}` after it.
        at = text.index("\n", domains.end_mark.index) + 1
        before = text[: domains.start_mark.index].rstrip(" ") + text[domains.end_mark.index : at]
        return before + _margined(lines, margin + 2) + text[at:]


def _after_last_line(text: str, end: int) -> int:
    """A block ends where the next setting starts; the blank lines and comments before that belong to the next."""
    lines = text[:end].split("\n")[:-1]
    while not lines[-1].strip() or lines[-1].startswith("#"):
        lines.pop()
    return sum(len(line) + 1 for line in lines)


def _margined(lines: list[str], margin: int) -> str:
    return "".join(f"{' ' * margin}{line}\n" for line in lines)


def _inside_braces(text: str, mapping: Any, entry: str) -> str:
    at = text.index("{", mapping.start_mark.index) + 1
    return f"{text[:at]}{entry}{', ' if mapping.value else ''}{text[at:]}"


def _with_lake(text: str, entry: str) -> str:
    root: Any = yaml.compose(text, yaml.SafeLoader)
    if root.flow_style:
        return _inside_braces(text, root, entry)
    first = root.value[0][0].start_mark
    return f"{text[: first.index]}{entry}\n{' ' * first.column}{text[first.index :]}"
