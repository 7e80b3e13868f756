"""Spells a domain's settings as short, commented YAML in which any name stays the text that it is."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

_WIDTH = 112
_COMMENTS = {
    "start": "earlier readings are kept, and used if this moves earlier",
    "timezone": "of stamps without an offset, and of the calendar",
    "path": "what each run reads",
    "site": "finds the site in an NE's name",
    "kinds": "how readings add up to a bin; the rest are summed, and `total` is a running total",
    "kpis": "formulas, the direction that is a fault (default: both), and roles, by which harm is measured",
    "watch": "what is modelled, up to 100; every counter is stored",
    "traffic": "how much an NE carries",
}


def domain_lines(name: str, settings: dict[str, Any]) -> list[str]:
    return [f"{flow(name)}:", *_indented(_block(settings))]


def flow(value: Any) -> str:
    """On one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(name)}: {flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    return _text(value) if isinstance(value, str) else str(value).lower()


def _text(text: str) -> str:
    """Bare only if every YAML reader would take it for text, which `NO`, `null` and `007` are not."""
    if re.fullmatch(r"([^\W\d]|\d+(min|[shd])$)([\w./ ()%-]*[\w)%])?", text) and yaml.safe_load(text) == text:
        return text
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character == '"':
        return '\\"'
    return character if character.isprintable() and character != "\\" else ascii(character)[1:-1]


def _block(settings: dict[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        comment = f"  # {_COMMENTS[name]}" if name in _COMMENTS else ""
        if name == "kpis":
            below = [f"{flow(kpi)}: {flow(meaning)}" for kpi, meaning in value.items()]
        elif name == "source" and isinstance(value, list):
            below = [f"{'  ' if at else '- '}{line}" for each in value for at, line in enumerate(_block(each))]
        elif name in ("source", "kinds"):
            below = list(_block(value))
        elif isinstance(value, list | tuple) and len(flow(value)) > _WIDTH - len(comment) - 16:
            below = list(_wrapped(value))
        else:
            yield f"{name}: {flow(value)}{comment}"
            continue
        yield f"{name}:{comment}"
        yield from _indented(below)


def _wrapped(items: list[str] | tuple[str, ...]) -> Iterator[str]:
    line = f"[{flow(items[0])}"
    for item in map(flow, items[1:]):
        if len(line) + len(item) > _WIDTH - 4:
            yield f"{line},"
            line = f" {item}"
        else:
            line += f", {item}"
    yield f"{line}]"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
