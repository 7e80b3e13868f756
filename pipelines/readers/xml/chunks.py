"""Lays the rows of one object class out as chunks."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ml.series.grid import Ints
from pipelines.config.errors import InputError, some
from pipelines.config.layout import Layout
from pipelines.config.values import spell_duration
from pipelines.readers.chunk import Chunk
from pipelines.readers.unpack import Member
from pipelines.readers.xml.parsing import read_rows
from pipelines.readers.xml.rows import Row, Types, check_counters

CHUNK_VALUES = 1 << 20
NO_MEASUREMENTS = "it holds no measurements. Check that the element has an active measurement job."

_BATCH_BYTES = 4 << 20
# What a row weighs beside its text, and a declared counter.
_ROW_BYTES, _COUNTER_BYTES = 100, 20


def read_xml(member: Member, layout: Layout) -> Iterator[Chunk]:
    """Raises InputError, whose text names the place, the cause and the mend, but not the file."""
    if unknown := set(layout.context) - {"element"}:
        raise InputError(f"XML has no context {some(sorted(unknown))}, only 'element'. Change the source's `context`.")
    counters: set[str] = set()
    for rows in _batches(member, layout):
        for chunk in _chunks(rows, "element" in layout.context):
            counters.update(chunk.counters)
            check_counters(len(counters))
            yield chunk


def _batches(member: Member, layout: Layout) -> Iterator[list[Row]]:
    batch: list[Row] = []
    classes: set[str] = set()
    blocks: set[Types] = set()
    size, measured = 0, False
    for found in read_rows(member, layout.timezone or "UTC"):
        measured |= bool(found)
        rows = [row for row in found if row.object_class == layout.object] if layout.object else found
        classes.update(row.object_class for row in rows)
        if len(classes) > 1:
            listed = some(sorted(classes), 40)
            raise InputError(f"it holds several object classes: {listed}. Set the source's `object` to one of them.")
        for row in rows:
            if layout.period_s and row.period.length_s > layout.period_s:
                theirs, ours = spell_duration(row.period.length_s), spell_duration(layout.period_s)
                raise InputError(
                    f"object {row.ne!r} is measured over {theirs}, longer than the period of {ours}. "
                    f"Set `period` to {theirs}, or export finer measurements."
                )
            size += len(row.results) + _ROW_BYTES
            if row.types not in blocks:
                blocks.add(row.types)
                size += len(row.types.names) * _COUNTER_BYTES
        batch += rows
        if size > _BATCH_BYTES:
            yield batch
            batch, blocks, size = [], set(), 0
    if batch:
        yield batch
    if not measured:
        raise InputError(NO_MEASUREMENTS)


class _Plan(NamedTuple):
    names: tuple[str, ...]
    spans: dict[Types, tuple[int, int]]
    positions: Ints
    counters: Ints


# A network's files declare the same blocks over and over.
@lru_cache(maxsize=64)
def _plan(blocks: tuple[Types, ...]) -> _Plan:
    names: dict[str, int] = {}
    counters = [names.setdefault(name, len(names)) for types in blocks for name in types.names]
    check_counters(len(names))
    stops = accumulate(len(types.names) for types in blocks)
    spans = {types: (stop - len(types.names), stop) for types, stop in zip(blocks, stops, strict=True)}
    positions = [position for types in blocks for position in types.positions]
    return _Plan(tuple(names), spans, np.array(positions, np.int64), np.array(counters, np.int64))


@lru_cache(maxsize=64)
def _columns(names: tuple[str, ...], bins: bytes, plain: bytes) -> tuple[tuple[str, ...], Ints]:
    """A column per counter and bin, and for each counter the column before its first bin's, or its own."""
    taken, columns, firsts = set(names), [], []
    for name, count, is_plain in zip(names, np.frombuffer(bins, np.int64).tolist(), plain, strict=True):
        if is_plain or not count:
            columns.append(name)
        firsts.append(len(columns) - 1)
        check_counters(len(columns) + count)
        for index in range(count):
            column = f"{name}_{index}"
            while column in taken:
                column += "_"
            taken.add(column)
            columns.append(column)
    return tuple(columns), np.array(firsts, np.int64)


def _chunks(rows: list[Row], with_element: bool) -> Iterator[Chunk]:
    """An object's rows from several blocks become one. Where two give the same counter, the later value wins."""
    # numba takes half a second to load, which a run without XML should not pay.
    from pipelines.readers.xml.numbers import convert

    plan = _plan(tuple(dict.fromkeys(row.types for row in rows)))
    described = np.array([(len(row.results), row.suspect, *plan.spans[row.types]) for row in rows], np.int64)
    text = b"".join([row.results for row in rows])
    places, values, bins, sound = convert(text, described, plan.positions, plan.counters, len(plan.names))
    names, columns = plan.names, places[:, 1]
    if bins.any():
        plain = np.zeros(len(names), np.bool_)
        plain[columns[places[:, 2] == 0]] = True
        names, firsts = _columns(names, bins.tobytes(), plain.tobytes())
        columns = firsts[columns] + places[:, 2]

    keys: dict[tuple[str, int], int] = {}
    merged, refused = [], []
    for row, is_sound in zip(rows, sound.tolist(), strict=True):
        merged.append(keys.setdefault((row.ne, row.period.start_s), len(keys)) if is_sound else 0)
        if not is_sound:
            refused.append(row.ne)
    targets = np.array(merged)[places[:, 0]]
    nes, time_s = [ne for ne, _ in keys], np.array([start_s for _, start_s in keys], np.int64)
    elements = {row.ne: row.element for row in rows} if with_element else {}
    local = not all(row.period.zoned for row in rows)

    step = max(1, CHUNK_VALUES // max(1, len(names)))
    for first in range(0, max(1, len(nes)), step):
        own = nes[first : first + step]
        within = slice(None) if len(nes) <= step else (targets >= first) & (targets < first + step)
        table = np.full((len(names), len(own)), np.nan)
        table[columns[within], targets[within] - first] = values[within]
        context = {ne: {"element": elements[ne]} for ne in own if elements.get(ne)}
        problem = _mismatch(refused[0]) if refused else ""
        times = time_s[first : first + step]
        yield Chunk(pa.array(own, pa.string()), times, names, table, context, len(refused), problem, local=local)
        refused = []


def _mismatch(ne: str) -> str:
    return f"object {ne!r}: its results do not match the counters that its block declares. Export the file again."
