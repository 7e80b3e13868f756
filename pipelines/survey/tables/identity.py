"""Finds the fewest columns that tell a period's rows apart."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ml.grid import Ints
from pipelines.ingest.readers.table import distinct, is_unnamed
from pipelines.survey.tables.columns import Column, combine

ID_NAME = r"(\bid|cellid|nodeid|siteid|\b(ci|eci|ecgi|cgi|nci|no|nr|code|name|ne|cell|site|sector|enb|node|port))$"
FLAG_NAME = r"reliab|suspect|integrity|quality|validity|\b(status|state|flag|comments?|remarks?|notes?|units?)\b"
_SITE_NAME = r"site|node ?b|\b[eg]nb|bts|element|\bne\b"
_MOST_ROWS = 60_000
_MOST_CANDIDATES = 20
_BEAM = 6


def find_identity(columns: Sequence[Column], periods: Ints, given: Sequence[Column] = ()) -> list[Column]:
    """What must join `given`. Empty if nothing can name an NE.

    A set of columns earns a point for each row that it tells apart, and pays for each series that it makes. A true
    id brings whole series. A counter also tells rows apart, but makes a series of nearly each.
    """
    rows = _some_periods(periods)
    periods, values = distinct(pa.array(periods[rows]))
    widest = np.bincount(periods).max()
    cost = 1.01 if len(values) > 3 else 0.3
    sampled = {column: column.take(rows) for column in columns if _may_name(column) and column not in given}
    candidates = [c for c in sampled if not _is_doubtful(c) or len(sampled[c].values) <= 2 * widest]
    candidates = sorted(candidates, key=_readability)[:_MOST_CANDIDATES]
    start = np.zeros(len(rows), np.int64)
    for column in given:
        start = combine(start, column.codes[rows])[0]

    def judged(chosen: tuple[Column, ...], before: Ints) -> tuple[float, tuple[Column, ...], Ints]:
        series, count = combine(before, sampled[chosen[-1]].codes)
        doubts = sum(0.1 * _is_doubtful(column) + column.blank_share for column in chosen)
        return combine(series, periods)[1] - cost * count - doubts * len(rows), chosen, series

    beam: list[tuple[float, tuple[Column, ...], Ints]] = [(-np.inf, (), start)]
    while True:
        grown = {frozenset((*chosen, c)): ((*chosen, c), series) for _, chosen, series in beam for c in candidates}
        options = [judged(chosen, series) for own, (chosen, series) in grown.items() if len(own) == len(chosen)]
        options.sort(key=lambda option: (-round(option[0], 3), sorted(map(_readability, option[1]))))
        if not options or options[0][0] <= beam[0][0] + 1e-3:
            break
        beam = options[:_BEAM]
    chosen = list(beam[0][1])
    if len(chosen) == 1 and _is_doubtful(chosen[0]) and len(sampled[chosen[0]].values) == 1:
        return []
    # In the files of one site a cell's number is enough, but it will not be once a second site comes.
    if len(chosen) == 1 and chosen[0].matches(r"^\w{1,3}$").all():
        chosen += [c for c in candidates if len(c.values) == 1 and c.named(_SITE_NAME) and c not in chosen][:1]
    return sorted(chosen, key=lambda column: column.position)


def is_row_number(column: Column) -> bool:
    """It counts up by one, and may start again with each file."""
    if not column.is_whole or len(column.codes) < 2:
        return False
    if is_unnamed(column.name) or column.named(r"^(index|row|rownum|serial|seq|s ?n|no)?( (no|number))?$"):
        numbers = np.array([float(text) if text.isdecimal() else np.nan for text in column.values.to_pylist()])
        return column.name.isascii() and bool(np.mean(np.diff(numbers[column.codes]) == 1) >= 0.5)
    return len(column.codes) > 20 and column.values.to_pylist() == [str(n + 1) for n in range(len(column.codes))]


def _some_periods(periods: Ints) -> Ints:
    """All the rows of periods spread over the sample, and at least eight of those."""
    count = int(periods.max()) + 1
    wanted = max(8, count * _MOST_ROWS // len(periods))
    return np.flatnonzero(np.isin(periods, np.linspace(0, count - 1, min(count, wanted)).round()))


def _may_name(column: Column) -> bool:
    return (column.is_text or column.is_whole) and column.blank_share < 0.2 and not column.named(FLAG_NAME)


def _is_doubtful(column: Column) -> bool:
    return not column.is_text and not column.named(ID_NAME)


def _readability(column: Column) -> tuple[bool, bool, bool, bool, int]:
    names_ne = column.named(r"cel|object|\b(ne|host|device|dn)\b")
    return (
        _is_doubtful(column),
        not column.is_text,
        not names_ne,
        not column.named(f"name|{_SITE_NAME}"),
        column.position,
    )
