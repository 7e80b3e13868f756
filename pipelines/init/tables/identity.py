"""Finds the fewest columns that tell a period's rows apart."""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
import pyarrow as pa

from ml.series.grid import Ints
from pipelines.init.tables.columns import Column, combine
from pipelines.readers.table import distinct, is_unnamed

# Few words, since a counter's name may end in `per cell` or `inter eNB`.
ID_NAME = (
    r"(\b|cell|node|nodeb|site|element)(id|identity|name)$"
    r"|^(\w+ )?(ci|eci|ecgi|cgi|nci|no|nr|code|ne|cell|site|sector|enb|e nb|enodeb|e node b|node|port)$"
)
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
    periods = distinct(pa.array(periods[rows]))[0]
    widest = np.bincount(periods).max()
    sampled = {column: column.take(rows) for column in columns if _may_name(column) and column not in given}
    candidates = [c for c in sampled if not _is_doubtful(c) or len(sampled[c].values) <= 2 * widest]
    candidates = sorted(candidates, key=_readability)[:_MOST_CANDIDATES]
    start = np.zeros(len(rows), np.int64)
    for column in given:
        start = combine(start, column.codes[rows])[0]

    @cache
    def told_apart(chosen: frozenset[Column]) -> tuple[int, int]:
        """Rows and series."""
        series = reduce(lambda codes, column: combine(codes, sampled[column].codes)[0], chosen, start)
        return combine(series, periods)[1], int(series.max()) + 1

    def score(chosen: frozenset[Column]) -> float:
        apart, series = told_apart(chosen)
        points = apart - series * (1.01 if periods.max() > 2 else 0.3)
        sure_apart, sure_series = told_apart(frozenset(c for c in chosen if not _is_doubtful(c)))
        if sure_series > 1:
            # A counter that differs in a corrected day brings only parts of series.
            points -= 0.55 * (series - sure_series) * sure_apart / sure_series
        for column in chosen:
            points -= len(rows) * (0.05 * _is_doubtful(column) + column.blank_share)
            # So that one mistyped site does not make the region the better name.
            points -= min(2.5, 0.02 * len(rows)) * (not column.named(f"{ID_NAME}|{_SITE_NAME}"))
        return round(points, 3)

    beam: list[frozenset[Column]] = [frozenset()]
    while grown := {own | {column} for own in beam for column in candidates if column not in own}:
        options = sorted(grown, key=lambda own: (-score(own), sorted(map(_readability, own))))
        if beam[0] and score(options[0]) <= score(beam[0]):
            break
        beam = options[:_BEAM]
    chosen = list(beam[0])
    if len(chosen) == 1 and _is_doubtful(chosen[0]) and len(sampled[chosen[0]].values) == 1:
        return []
    # Where nearly every site has one cell, its name is nearly enough, but a second cell would overwrite the first.
    if len(chosen) == 1 and chosen[0].named(_SITE_NAME):
        cells = [c for c in candidates if c.is_text and c.named("cel")]
        chosen = [c for c in cells if told_apart(frozenset([c]))[0] > told_apart(beam[0])[0]][:1] or chosen
    # In the files of one site a cell's number is enough, but it will not be once a second site comes.
    if len(chosen) == 1 and chosen[0].matches(r"^\w{1,3}$").all():
        chosen += [c for c in candidates if len(c.values) == 1 and c.named(_SITE_NAME) and c not in chosen][:1]
    return sorted(chosen, key=lambda column: (column.named("cel|sector|port"), column.position))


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


def _readability(column: Column) -> tuple[bool, bool, bool, bool, bool, int]:
    names_ne = column.named(r"cel|object|\b(ne|host|device|dn)\b")
    return (
        _is_doubtful(column),
        not column.is_text,
        not names_ne,
        # A region tells a few sites apart as well as their own names do, but not once it has a second site.
        not column.named(_SITE_NAME),
        not column.named("name"),
        column.position,
    )
