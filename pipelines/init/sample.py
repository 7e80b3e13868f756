"""A bounded sample of the values in some exports: a few NEs, followed through time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import Floats, Ints
from pipelines.config.errors import InputError
from pipelines.config.layout import Layout
from pipelines.ingest.discovery import Found
from pipelines.ingest.names import CounterNames
from pipelines.init.files import representatives, shown, spread
from pipelines.init.meanings import SUCCESS, Meaning
from pipelines.readers.chunk import Chunk
from pipelines.readers.export import read_export

_MOST_FILES, _MOST_NES, _MOST_NAMED = 200, 100, 20_000
# What is read costs time, about a second for each 20 MB of workbook or 20 million values; what is kept costs memory.
_READ_BYTES, _READ_VALUES, _KEPT_VALUES, _KEPT_ROWS = 64 << 20, 32_000_000, 3_000_000, 60_000
# The first files share the budget, so that one large file leaves room for others.
_SHARES = 4
_FEWEST_PERIODS = 4


@dataclass
class Excerpt:
    """What was read of one source."""

    chunks: list[Chunk] = field(default_factory=list)
    first_s: int | None = None
    """The earliest reading that was seen, kept or not."""
    whole: bool = True
    """Whether every file was read to its end."""
    problems: list[str] = field(default_factory=list)
    context: dict[str, Mapping[str, str]] = field(default_factory=dict)
    """Of the NEs that were seen, followed or not."""


@dataclass(frozen=True)
class Sample:
    """A row for each NE and time, in that order."""

    names: tuple[str, ...]
    """(counter,) as the files spell them."""
    columns: tuple[str, ...]
    """(counter,) as the lake will."""
    ne: Ints
    time_s: Ints
    values: Floats
    """(counter, row); NaN is no value."""
    filled: Floats
    """(counter,): its share of values, in the files that have it."""

    @cached_property
    def follows(self) -> np.ndarray:
        """(row - 1,): whether the next row is of the same NE."""
        return np.diff(self.ne) == 0

    @cached_property
    def is_brief(self) -> bool:
        """Too few periods to tell how an NE's counters move."""
        return len(self.ne) < _FEWEST_PERIODS * len(np.unique(self.ne))

    def step_s(self, index: int) -> int | None:
        """The usual time between a counter's readings."""
        has = ~np.isnan(self.values[index])
        steps = np.diff(self.time_s[has])[np.diff(self.ne[has]) == 0]
        return int(np.quantile(steps, 0.5, method="lower")) if len(steps) else None

    def in_percent(self, ratio: Meaning) -> bool:
        """For a ratio near 0, whose values cannot tell. Success rates can, and names with `%` often hold fractions."""
        return ratio.says("%|pct|percent|percentage") if self._top_rate is None else self._top_rate > 1.5

    @cached_property
    def _top_rate(self) -> float | None:
        tops = [
            np.nanmax(values)
            for meaning, values, filled in zip(map(Meaning.of, self.names), self.values, self.filled, strict=True)
            if filled and meaning.is_ratio and meaning.says(f"{SUCCESS}|sr|cssr|availability")
        ]
        return float(np.median(tops)) if tops else None

    def as_increments(self, totals: Sequence[int]) -> "Sample":
        """Running totals are judged by what the lake will hold."""
        values, steps = self.values.copy(), np.diff(self.values[list(totals)])
        values[list(totals), 0] = np.nan
        values[list(totals), 1:] = np.where(self.follows & (steps >= 0), steps, np.nan)
        return replace(self, values=values)


def read_excerpt(files: Sequence[Found], layout: Layout) -> Excerpt:
    excerpt, followed = Excerpt(), set[str]()
    ordered, shares = _reading_order(files), min(len(files), _SHARES)
    read_bytes = read_values = done = 0
    room = 1.0
    for done, file in enumerate(ordered, 1):
        until_values, file_room = read_values + _READ_VALUES // shares, min(room, 1 / shares)
        try:
            for chunk in read_export(file.uri, layout):
                if chunk.problem and len(excerpt.problems) < done:
                    excerpt.problems.append(f"{shown(file.uri)}: {chunk.problem}")
                if not chunk.values.size:
                    continue
                first_s = int(chunk.time_s.min())
                excerpt.first_s = first_s if excerpt.first_s is None else min(excerpt.first_s, first_s)
                if len(excerpt.context) < _MOST_NAMED:
                    excerpt.context |= {ne: chunk.context.get(ne, {}) for ne in pc.unique(chunk.nes).to_pylist()}
                row_cost = max(len(chunk.counters) / _KEPT_VALUES, 1 / _KEPT_ROWS)
                if len(rows := _rows_of(chunk, followed)[: max(int(file_room / row_cost), 0)]):
                    nes, values = chunk.nes.take(rows), chunk.values[:, rows]
                    excerpt.chunks.append(Chunk(nes, chunk.time_s[rows], chunk.counters, values, local=chunk.local))
                    file_room, room = file_room - len(rows) * row_cost, room - len(rows) * row_cost
                read_values += chunk.values.size
                if read_values > until_values:
                    excerpt.whole = False
                    break
        except InputError as error:
            excerpt.problems.append(f"{shown(file.uri)}: {error}")
        read_bytes += file.size
        if done >= shares and excerpt.chunks and (read_bytes > _READ_BYTES or read_values > _READ_VALUES):
            break
    excerpt.whole &= done == len(files)
    return excerpt


def _reading_order(files: Sequence[Found]) -> list[Found]:
    """First those likely to hold the first day, then one of each kind, then more of the same NEs."""
    by_uri = {file.uri: file for file in files}
    earliest = [min(by_uri), min(files, key=lambda file: (file.modified_us, file.uri)).uri]
    # An element's name ends its files' names, so these neighbours show one element at several times.
    series = sorted(by_uri, key=lambda uri: uri[::-1])[: _MOST_FILES // 2]
    order = [*earliest, *representatives(by_uri, 8), *series, *representatives(by_uri, _MOST_FILES)]
    return [by_uri[uri] for uri in dict.fromkeys(order)][:_MOST_FILES]


def _rows_of(chunk: Chunk, followed: set[str]) -> Ints:
    """The rows of the followed NEs, which new ones join while there is room. Other files may hold other NEs."""
    nes = pc.unique(chunk.nes).to_pylist()
    new = [ne for ne in nes if ne not in followed]
    followed.update(spread(new, max(_MOST_NES - len(followed), 3 * (len(new) == len(nes)))))
    wanted = pa.array([ne for ne in nes if ne in followed], chunk.nes.type)
    return np.flatnonzero(pc.is_in(chunk.nes, wanted).to_numpy(zero_copy_only=False))


def join(chunks: Sequence[Chunk]) -> Sample:
    """One NE's counters may be spread over files, and one counter spelled differently in each."""
    names = CounterNames()
    places: dict[str, int] = {}
    counters = [[places.setdefault(c, len(places)) for c in names.assign(chunk.counters)] for chunk in chunks]
    nes = pa.concat_arrays([chunk.nes.cast(pa.string()) for chunk in chunks]).dictionary_encode().indices.to_numpy()
    pairs = np.column_stack([nes, np.concatenate([chunk.time_s for chunk in chunks])])
    keys, rows = np.unique(pairs, axis=0, return_inverse=True)
    # Files with few counters in common would make a large table that is mostly empty.
    kept = np.array(spread(range(len(keys)), 4 * _KEPT_VALUES // len(places)))
    slots = np.full(len(keys), -1)
    slots[kept] = np.arange(len(kept))
    values = np.full((len(places), len(kept)), np.nan)
    offered = np.zeros(values.shape, bool)
    ends = np.cumsum([len(chunk.time_s) for chunk in chunks])
    for chunk, own, at in zip(chunks, counters, np.split(slots[rows.ravel()], ends[:-1]), strict=True):
        part, at = chunk.values[:, at >= 0], at[at >= 0]
        counter, row = np.nonzero(np.isfinite(part))
        values[np.array(own)[counter], at[row]] = part[counter, row]
        offered[np.ix_(np.array(own), at)] = True
    filled = np.isfinite(values).sum(axis=1) / np.maximum(offered.sum(axis=1), 1)
    originals = names.originals
    return Sample(tuple(originals[c] for c in places), tuple(places), keys[kept, 0], keys[kept, 1], values, filled)
