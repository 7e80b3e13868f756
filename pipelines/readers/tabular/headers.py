"""Finds the tables in a file, by their headers."""

from collections.abc import Iterator, Sequence

from pipelines.config.errors import InputError, nearest
from pipelines.config.layout import Layout
from pipelines.readers.table import HeaderFinder, Table, column_names, is_unnamed, match_columns
from pipelines.readers.tabular.delimited import open_delimited
from pipelines.readers.tabular.parquet import open_parquet
from pipelines.readers.tabular.workbook import open_sheets
from pipelines.readers.unpack import Member


def open_tables(member: Member, layout: Layout, find_header: HeaderFinder) -> Iterator[Table]:
    """Those in which a header is found."""
    if member.kind == "workbook":
        yield from open_sheets(member, layout, find_header)
    elif member.kind == "parquet":
        yield open_parquet(member)
    elif member.kind == "xml":
        raise InputError("it is XML or HTML, not a table. Save it as CSV or .xlsx.")
    elif table := open_delimited(member, layout, find_header):
        yield table


def tables_with(member: Member, layout: Layout, required: Sequence[str]) -> Iterator[Table]:
    """At least one, or an InputError."""
    finder, found = _ByNames(required), False
    for table in open_tables(member, layout, finder):
        if finder.has_all(table.names):
            found = True
            yield table
    if not found:
        name = next(name for name in required if name not in match_columns(required, finder.closest))
        raise InputError(f"header: there is no column {name!r}. {nearest(name, finder.closest)}")


class _ByNames:
    def __init__(self, required: Sequence[str]) -> None:
        self.required = list(dict.fromkeys(required))
        self.closest: list[str] = []
        self._closeness = (0, 0)

    def __call__(self, rows: list[list[str]]) -> int | None:
        matches = (at for at, row in enumerate(rows) if self.has_all(column_names(row)))
        if len(self.required) > 1:
            return next(matches, None)
        # A title may well be the one word that is looked for.
        return max(matches, key=lambda at: sum(map(bool, rows[at])), default=None)

    def has_all(self, names: list[str]) -> bool:
        found = len(match_columns(self.required, names))
        closeness = (found, sum(not is_unnamed(name) for name in names))
        if closeness > self._closeness:
            self.closest, self._closeness = names, closeness
        return found == len(self.required) and closeness[1] > 0
