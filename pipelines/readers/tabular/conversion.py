"""Converts a table's rows into chunks, by its layout."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import DAY_S, Floats, Ints
from pipelines.config.errors import InputError
from pipelines.config.layout import Layout
from pipelines.readers.chunk import Chunk
from pipelines.readers.stamps import Stamps, read_hours, read_stamps
from pipelines.readers.table import Rows, Table, distinct, is_unnamed, mask, match_columns
from pipelines.readers.tabular.ids import attributes, clean_ids
from pipelines.readers.tabular.long import widen
from pipelines.readers.tabular.numbers import read_numbers
from pipelines.readers.tabular.refusals import Refusals
from pipelines.readers.zones import LocalTime


def key_columns(layout: Layout) -> list[str]:
    """Those that a table must have."""
    if not layout.time or not layout.ne:
        raise InputError("it is a table, and the source does not name its columns. Set `time` and `ne`.")
    return [*layout.time, *layout.ne, *filter(None, (layout.counter, layout.value))]


def convert(table: Table, layout: Layout) -> Iterator[Chunk]:
    conversion = _Conversion(table.names, layout)
    for rows in table.batches(conversion.plain):
        yield from conversion.chunks(rows)


class _Conversion:
    def __init__(self, names: list[str], layout: Layout) -> None:
        if layout.stamps == "end" and not layout.period_s:
            raise InputError("its stamps mark the end of a period of unknown length. Set `period`.")
        own = match_columns([*key_columns(layout), *layout.context, *layout.ignore], names)
        self.layout = layout
        self.time, self.ne = [own[name] for name in layout.time], [own[name] for name in layout.ne]
        self.context = {name: own[name] for name in layout.context if name in own}
        self.counter = [own[layout.counter]] if layout.counter else []
        taken = set(own.values())
        others = [name for name in names if name not in taken and not is_unnamed(name)]
        self.measures = [own[layout.value]] if layout.value else others
        self.plain = set(self.measures)
        """Columns whose last batch was bare numbers."""
        self.numeric = set(self.measures if layout.value else ())
        self.text: set[str] = set()
        self.local_time = LocalTime(layout.timezone or "UTC", ends=layout.stamps == "end")
        self.counters_seen: set[str] = set()

    def chunks(self, rows: Rows) -> Iterator[Chunk]:
        refusals = Refusals(rows, [*self.time, *self.ne])
        stamps, codes = self._stamps(rows, refusals)
        timed = ~np.isnan(stamps.clock_s)[codes]
        refusals.rows_without(timed, self.time, "is no time. Write it as 2026-03-04 05:15.")
        parts = [self._ids(rows, name, refusals) for name in (*self.ne, *self.counter)]
        nes = parts[0] if len(self.ne) == 1 else pc.binary_join_element_wise(*parts[: len(self.ne)], "/")
        time_s = self.local_time.to_utc(stamps, codes, partial(_series, parts))
        skipped = f"does not exist in {self.local_time.timezone}, whose clocks skip it. Check `timezone`."
        refusals.rows_without(~np.isnan(time_s), self.time, skipped)

        kept = np.flatnonzero(refusals.kept)
        take: Callable[[Any], Any] = (lambda c: c) if len(kept) == len(codes) else (lambda c: c.take(kept))
        nes, start_s = take(nes), take(time_s).astype(np.int64)
        if self.layout.stamps == "end":
            # Some write an end as 23:59:59.
            start_s += (start_s % 60 == 59) - (self.layout.period_s or 0)
        counters, values = self._values(take(rows.cells.select(self.measures)), kept, refusals)
        context = self._context(take(rows.cells.select(list(self.context.values()))), nes)
        chunk = Chunk(nes, start_s, counters, values, context, refusals.count, refusals.problem, rows.cut_short)
        chunk = replace(chunk, local=not stamps.zoned[codes[kept]].all())
        if self.counter and len(kept):
            yield from widen(chunk, take(parts[-1]), self.counters_seen)
        else:
            yield chunk if len(kept) else replace(chunk, counters=(), values=np.empty((0, 0)))

    def _stamps(self, rows: Rows, refusals: Refusals) -> tuple[Stamps, Ints]:
        codes, values = distinct(rows.cells[self.time[0]])
        with refusals.at_cells(self.time[0], lambda index: int((codes == index).argmax())):
            stamps = read_stamps(values, self.layout.date_order)
        if len(self.time) == 1:
            return stamps, codes
        hour_codes, hours = distinct(rows.cells[self.time[1]])
        pairs, codes = np.unique(codes * len(hours) + hour_codes, return_inverse=True)
        days, hour_codes = np.divmod(pairs, max(1, len(hours)))
        # A date with a time of its own would have the hour counted twice.
        midnight_s = np.where(stamps.zoned | (stamps.clock_s % DAY_S == 0), stamps.clock_s, np.nan)
        return Stamps(midnight_s[days] + read_hours(hours)[hour_codes], stamps.zoned[days]), codes

    def _ids(self, rows: Rows, name: str, refusals: Refusals) -> pa.Array:
        codes, values = distinct(rows.cells[name])
        with refusals.at_cells(name, lambda index: int((codes == index).argmax())):
            ids = clean_ids(values)
        refusals.rows_without(mask(pc.not_equal(ids, ""))[codes], [name], "is no name. Fill it in, or delete the row.")
        return ids.take(codes)

    def _values(self, cells: pa.Table, kept: Ints, refusals: Refusals) -> tuple[tuple[str, ...], Floats]:
        counters: list[str] = []
        values = np.empty((len(self.measures), len(kept)))
        for name, column in zip(self.measures, cells.columns, strict=True):
            row = values[len(counters)]
            if column.type == pa.float64():
                np.concatenate([part.to_numpy(zero_copy_only=False) for part in column.chunks] or [row], out=row)
            else:
                with refusals.at_cells(name, lambda index: int(kept[index])):
                    numbers = read_numbers(column, self.layout.decimal, name)
                if numbers.bad is None:
                    self.plain.add(name)
                else:
                    self.plain.discard(name)
                if numbers.is_text and name not in self.numeric:
                    self.text.add(name)
                    continue
                if numbers.bad is not None:
                    refusals.cells(kept[numbers.bad], name, "is no number. Correct it, or leave it empty.")
                row[:] = numbers.values
            if name not in self.numeric:
                if not np.isnan(row).all():
                    self.numeric.add(name)
                elif name in self.text:
                    continue
            row[np.isinf(row)] = np.nan
            counters.append(name)
        return tuple(counters), values[: len(counters)]

    def _context(self, cells: pa.Table, nes: pa.Array) -> dict[str, dict[str, str]]:
        if not self.context:
            return {}
        ne_codes, names = distinct(nes)
        found: dict[str, dict[str, str]] = {}
        for declared, column in zip(self.context, cells.columns, strict=True):
            codes, values = distinct(column)
            values = attributes(clean_ids(values, strict=False))
            filled = mask(values.is_valid())[codes]
            last = np.full(len(names), -1)
            last[ne_codes[filled]] = codes[filled]
            known = last >= 0
            for ne, value in zip(names.filter(known).to_pylist(), values.take(last[known]).to_pylist(), strict=True):
                found.setdefault(ne, {})[declared] = value
        return found


def _series(parts: list[pa.Array], rows: Ints) -> Sequence[Hashable]:
    return list(zip(*(part.take(rows).to_pylist() for part in parts), strict=True))
