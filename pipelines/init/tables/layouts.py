"""From files to their layouts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ml.series.grid import Ints
from pipelines.config.errors import ConfigError, InputError, KpiwatchError, nearest, some
from pipelines.config.values import spell_duration
from pipelines.init.findings import NO_OFFSET, Findings, Hints, counted
from pipelines.init.tables.columns import Column, combine, follows
from pipelines.init.tables.identity import FLAG_NAME, find_identity, is_row_number
from pipelines.init.tables.roles import SITE_COLUMN, find_context, find_long, find_parents
from pipelines.init.tables.sample import Sample, tables_in
from pipelines.init.tables.times import Times, find_period, find_times
from pipelines.readers.opening import placed
from pipelines.readers.stamps import ORDERS
from pipelines.readers.table import is_unnamed, match_columns

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_LISTS = ("context", "ignore", "sheet")


def survey_tables(uris: Sequence[str], hints: Hints) -> list[Findings]:
    """One finding for each layout. Raises ConfigError where two readings are possible."""
    samples, unread = _sample(uris, (*hints.ne, hints.time or ""), hints.encoding)
    surveyed: dict[str, list[tuple[Sample, Findings]]] = {}
    failures: dict[str, KpiwatchError] = {}
    # The largest first: what they settle holds for smaller tables of the same kind, which may not show it.
    for sample in sorted(samples, key=lambda sample: -sample.rows * len(sample.table.names)):
        known = [found for pairs in surveyed.values() for _, found in pairs]
        try:
            with _about(sample.uris[0]):
                found = _survey(sample, hints, _like(sample, known))
        except KpiwatchError as error:
            # A workbook's other sheets need not be readings.
            if isinstance(error, ConfigError) and not (sample.table.sheet and sample.uris[0] in surveyed):
                raise
            failures |= {uri: error for uri in sample.uris if uri not in failures}
            continue
        for uri in sample.uris:
            surveyed.setdefault(uri, []).append((sample, found))
    unread |= {uri: error for uri, error in failures.items() if uri not in surveyed}
    if not surveyed:
        raise next(iter(unread.values()))
    findings = _merge([_of_file(uri, surveyed[uri]) for uri in uris if uri in surveyed])
    if unread:
        note = f"{len(unread)} of the files cannot be read. The first: {next(iter(unread.values()))}"
        findings[0] = replace(findings[0], notes=(*findings[0].notes, note))
    return findings


@contextmanager
def _about(uri: str) -> Iterator[None]:
    try:
        with placed(uri):
            yield
    except ConfigError as error:
        raise ConfigError(f"{uri}: {error}") from None


def _sample(
    uris: Sequence[str], named: Sequence[str], encoding: str | None
) -> tuple[list[Sample], dict[str, KpiwatchError]]:
    samples: dict[tuple[str, ...], Sample] = {}
    unread: dict[str, KpiwatchError] = {}
    for uri in uris:
        try:
            with _about(uri):
                for table in tables_in(uri, encoding):
                    sample = samples.setdefault((table.sheet, table.separator, *table.names), Sample(table, named))
                    sample.add(table)
                    if sample.uris[-1:] != [uri]:
                        sample.uris.append(uri)
        except InputError as error:
            unread[uri] = error
    return [sample for sample in samples.values() if sample.uris], unread


def _like(sample: Sample, known: Sequence[Findings]) -> dict[str, Any]:
    """The layout of an earlier table whose time and NE columns this one has too."""
    layouts = (found.layout for found in known)
    return next((layout for layout in layouts if set(_keys(layout)) <= set(sample.table.names)), {})


def _keys(layout: dict[str, Any]) -> list[str]:
    return [name for key in ("time", "ne") for name in np.atleast_1d(layout[key]).tolist()]


def _of_file(uri: str, surveyed: list[tuple[Sample, Findings]]) -> Findings:
    """A file is read by one layout: that of its largest table."""
    main = surveyed[0][1]
    same = [(s, f) for s, f in surveyed if _essence(f) == _essence(main) and f.period_s in (None, main.period_s)]
    (found,) = _merge([replace(f, uris=(uri,), period_s=main.period_s) for _, f in same])
    others = [sample.table.sheet for sample, f in surveyed if all(f is not own for _, own in same)]
    if not others:
        return found
    if not any(others):
        return replace(found, notes=(*found.notes, f"{uri} also holds tables of another layout. Unpack it."))
    note = f"Left out, as of another kind or period: sheet {some(others)}."
    layout = found.layout | {"sheet": [sample.table.sheet for sample, _ in same]}
    return replace(found, layout=layout, notes=(*found.notes, note))


def _essence(found: Findings) -> dict[str, Any]:
    return {key: value for key, value in found.layout.items() if key not in _LISTS}


def _merge(findings: list[Findings]) -> list[Findings]:
    """Files with other counters or context still share a layout."""
    merged: list[Findings] = []
    for found in findings:
        for at, other in enumerate(merged):
            periods = {found.period_s, other.period_s} - {None}
            if _essence(found) == _essence(other) and len(periods) < 2:
                lists = {k: [*other.layout.get(k, ()), *found.layout.get(k, ())] for k in _LISTS}
                layout = other.layout | {key: list(dict.fromkeys(names)) for key, names in lists.items() if names}
                uris = other.uris if found.uris == other.uris else other.uris + found.uris
                merged[at] = replace(other, uris=uris, layout=layout, period_s=other.period_s or found.period_s)
                break
        else:
            merged.append(found)
    return merged


@dataclass(frozen=True)
class _Shape:
    ne: list[Column]
    long: tuple[Column, ...]
    """The counter and value columns, or nothing."""


def _survey(sample: Sample, hints: Hints, like: dict[str, Any]) -> Findings:
    if not sample.rows:
        raise InputError("it has a header but no rows. Export a period that has data.")
    columns = sample.columns()
    given = _given("--time", [hints.time] if hints.time else [], columns)
    times = find_times(columns, given[0] if given else None, hints.date_order or like.get("date_order"))
    timed = ~np.isnan(times.clock_s)
    spoken_for = (*times.columns, *times.spare)
    rest = [column if timed.all() else column.take(timed) for column in columns if column not in spoken_for]
    clock_s = times.clock_s[timed]
    periods = np.unique(np.round(clock_s / 60), return_inverse=True)[1]
    named = _given("--ne", hints.ne, rest)
    numbering = [column for column in rest if column not in named and is_row_number(column)]
    rest = [column for column in rest if column not in numbering]

    unkept = len(sample.table.names) - len(columns)
    shape = _shape(rest, periods, named, bool(unkept))
    nes = _codes(shape.ne)
    rest = [column for column in rest if column not in (*shape.ne, *shape.long)]
    context = find_context(rest, [*shape.ne, *times.columns], nes)
    parents = find_parents([*context, *shape.ne], nes)
    rest = [column for column in rest if column not in context]
    ignored = [*times.spare, *numbering, *(c for c in rest if c.is_text or _is_flag(c) or shape.long)]
    ignored = sorted((c for c in ignored if not is_unnamed(c.name)), key=lambda column: column.position)
    counters = unkept + sum(column not in ignored and not is_unnamed(column.name) for column in rest)
    if not counters and not shape.long:
        raise InputError("no column holds a counter's numbers. Check that it is an export.")
    others = [column.name for column in (*times.columns, *shape.ne, *shape.long[:1], *context, *ignored)]
    decimal = hints.decimal or sample.marks.decide(others, like.get("decimal", ".") if like else None)

    series = _codes([*shape.ne, *shape.long[:1]])
    steps_s = find_period(clock_s, series)
    # The table's own word counts, since an export may pick one hour of each day.
    period_s = times.length_s if times.length_s and (not steps_s or times.length_s <= steps_s) else steps_s
    layout = {
        "time": _one_or_all(times.columns),
        "ne": _one_or_all(shape.ne),
        "stamps": times.ends and "end",
        "date_order": times.order,
        "decimal": decimal == "," and decimal,
        "encoding": hints.encoding,
        **dict(zip(("counter", "value"), _names(shape.long), strict=False)),
        "context": _names(sorted({*context, *parents}, key=lambda column: column.position)),
        "ignore": not shape.long and _names(ignored),
    }
    repeats = len(series) - combine(series, periods)[1]
    notes = [*_file_notes(sample, decimal), *_time_notes(times, period_s, hints)]
    notes += _column_notes(shape, nes, counters, context, ignored, repeats)
    layout = {key: value for key, value in layout.items() if value}
    has_site = any(column.named(SITE_COLUMN) for column in parents)
    return Findings(tuple(sample.uris), layout, period_s, tuple(_names(parents)), tuple(notes), has_site)


def _shape(columns: list[Column], periods: Ints, named: list[Column], is_wide: bool) -> _Shape:
    found = [*named, *find_identity(columns, periods, named)]
    if found and not is_wide:
        series = _codes(found)
        numeric = [c for c in columns if c not in found and not c.is_text and c.filled.any()]
        varying = [column for column in numeric if not follows(column, series)] or numeric
        long = find_long([column for column in found if column not in named], varying)
        if long:
            rest = [column for column in columns if column not in long]
            found = named or find_identity(rest, periods, long[:1])
            if found:
                return _Shape(found, long)
    if not found:
        raise ConfigError("no column names the NE. Give it with --ne, or add a column with its name.")
    return _Shape(named or found, ())


def _is_flag(column: Column) -> bool:
    return column.named(rf"^(data )?({FLAG_NAME})\w*( \d+)?$")


def _given(flag: str, names: Sequence[str], columns: list[Column]) -> list[Column]:
    by_name = {column.name: column for column in columns}
    own = match_columns(names, list(by_name))
    for name in names:
        if name not in own:
            raise ConfigError(f"{flag}: there is no column {name!r}. {nearest(name, by_name)}")
    return [by_name[own[name]] for name in names]


def _codes(columns: Sequence[Column]) -> Ints:
    codes = columns[0].codes
    for column in columns[1:]:
        codes = combine(codes, column.codes)[0]
    return codes


def _names(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns]


def _one_or_all(columns: Sequence[Column]) -> str | list[str]:
    return columns[0].name if len(columns) == 1 else _names(columns)


def _file_notes(sample: Sample, decimal: str) -> Iterator[str]:
    table = sample.table
    if table.sheet:
        yield f"Sheet {table.sheet!r}, with the header in row {table.header_line}."
    elif table.separator:
        yield f"Text separated by {_SEPARATORS[table.separator]}, with the header on line {table.header_line}."
    if table.encoding == "cp1252":
        yield "It is not Unicode, and is read as Windows-1252. If names look wrong, give --encoding."
    if decimal == ",":
        yield "Numbers have a decimal comma."


def _time_notes(times: Times, period_s: int | None, hints: Hints) -> Iterator[str]:
    order = f", {ORDERS[times.order]}" if times.order else ""
    period = f"{spell_duration(period_s)} period" if period_s else "period"
    side = "end" if times.ends else "start"
    yield f"Time is in {' and '.join(map(repr, _names(times.columns)))}{order}, and marks the {side} of each {period}."
    if not times.zoned and not hints.timezone:
        yield NO_OFFSET


def _column_notes(
    shape: _Shape, nes: Ints, counters: int, context: list[Column], ignored: list[Column], repeats: int
) -> Iterator[str]:
    example = "/".join(column.values[column.codes[0]].as_py() for column in shape.ne)
    found = counted(nes.max() + 1, "NE")
    yield f"{found} in the rows looked at, named by {some(_names(shape.ne))}, such as {example!r}."
    if shape.long:
        counter, value = shape.long
        named = counted(len(counter.values), "counter")
        yield f"A long table: {named} named in {counter.name!r}, with values in {value.name!r}."
    else:
        yield f"{counted(counters, 'counter')}."
    if context:
        yield f"Context, the same in all of an NE's rows: {some(_names(context), 20)}."
    if ignored:
        yield f"Ignored: {some(_names(ignored), 20)}."
    if repeats:
        repeating = f"{counted(repeats, 'row')} {'repeats' if repeats == 1 else 'repeat'}"
        yield f"{repeating} an NE and a time. If they are different NEs, name the columns with --ne."
