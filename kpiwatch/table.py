"""Lays a listing out for people."""

from collections.abc import Mapping, Sequence

from pipelines.config.text import aligned


def titled(lines: Sequence[Mapping[str, object]]) -> str:
    """Each line has its cells by title. A column that is empty throughout is left out."""
    titles = [title for title in lines[0] if any(line[title] for line in lines)]
    return aligned([titles, *([line[title] for title in titles] for line in lines)])
