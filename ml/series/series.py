"""Stretches of NEs on the grid, beside what is normal for them: the only input of training and scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ml.series.grid import Floats, Grid, Ints, Mask, Singles

Rows = slice | Ints | Mask
# With what stands for a bin that is not held.
_BY_BIN = {"values": np.nan, "features": np.nan, "grain": 0, "holiday": False}


class Normal(NamedTuple):
    """A row is what one NE's recent days say of one day. A slot is a bin of that day; NaN is "no history"."""

    ordinary: Singles
    """(row, slot, kpi): the profile of an ordinary day."""
    resting: Singles
    """(row, slot, kpi): that of the weekend."""
    spread: Singles
    """(row, slot, kpi)."""
    waking: Singles
    """(row, slot, kpi): where it is 0 on some days only, as in a cell that sleeps, its mean on the others; else NaN."""
    weekend: Mask
    """(row, weekday, kpi)."""
    gain: Singles
    """(row, kpi): most of the day before was this multiple of the profile, plus `offset`."""
    offset: Singles
    repeats: Singles
    """(row, kpi): how often a value other than 0 starts to repeat; 1 if it does so by habit."""
    relation: Singles
    """(row, kpi, kpi): turns residuals into what the other KPIs leave unexplained."""
    reporting: Singles
    """(row, slot): how often the NE reports then."""
    days_held: Singles
    """(row,): how much history it rests on."""
    feature_centre: Singles
    """(row, feature)."""
    feature_width: Singles

    @classmethod
    def shapes(cls, slots: int, kpis: int, features: int) -> dict[str, tuple[int, ...]]:
        """Of one row."""
        shapes = [*[(slots, kpis)] * 4, (7, kpis), *[(kpis,)] * 3, (kpis, kpis), (slots,), (), *[(features,)] * 2]
        return dict(zip(cls._fields, shapes, strict=True))

    @classmethod
    def joined(cls, parts: Sequence["Normal"]) -> "Normal":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Rows) -> "Normal":
        return Normal._make(array[rows] for array in self)


@dataclass(frozen=True)
class Series:
    """Each row is one NE over consecutive bins. Rows are equally long, but may start at different times."""

    values: Floats
    """(row, bin, kpi); NaN is no value."""
    features: Floats
    """(row, bin, feature)."""
    grain: Singles
    """(row, bin, kpi): how far one event more or less would move a ratio; 0 for other KPIs."""
    holiday: Mask
    """(row, bin): the fleet is having a weekend on a working day."""
    normal: Normal
    day: Ints
    """(row,): the day that the normal is of."""
    first_bin: Ints
    """(row,): the grid's number for each row's bin 0."""
    lead: int
    """The first `lead` bins are history only: neither scored nor trained on as targets."""
    context: Sequence[Mapping[str, str]]
    """Each row's inventory attributes, as text."""
    unstable: Mask
    """(row,): a detector's confidence in the NE has stayed low."""
    bad: Singles
    """(kpi,): −1 if only low values are a fault, 1 if only high ones, else 0. It is ½ for a count of failures: only
    high values are a fault, but they may become normal as the traffic grows."""
    grid: Grid

    def __post_init__(self) -> None:
        rows, bins, kpis = self.values.shape
        if self.normal.spread.shape != (rows, self.grid.per_day, kpis) or self.features.shape[:2] != (rows, bins):
            raise ValueError(f"the normal and the features do not fit values of shape {self.values.shape}")
        if not len(self.first_bin) == len(self.context) == rows:
            raise ValueError(f"first_bin and context need one entry for each of the {rows} rows")
        if not 0 <= self.lead <= bins:
            raise ValueError(f"a lead of {self.lead} does not fit in {bins} bins")

    def __len__(self) -> int:
        return len(self.values)

    def calendar(self) -> Ints:
        """(row, bin, 3): the local hour and weekday, and the normal's slot."""
        # Most rows start together, and reading the local clock is slow.
        starts, start_of_row = np.unique(np.stack([self.first_bin, self.day], 1), axis=0, return_inverse=True)
        grid, bins = self.grid, starts[:, :1] + np.arange(self.values.shape[1])
        parts = grid.second_of_day(bins) // 3600, grid.weekday(bins), grid.slot(bins, starts[:, 1:])
        return np.stack(parts, 2)[start_of_row]

    def take(self, rows: Rows | Sequence[int]) -> "Series":
        """Those rows, in that order. A slice copies no values."""
        index = rows if isinstance(rows, slice) else np.asarray(rows, dtype=None if len(rows) else np.int64)
        arrays = {name: getattr(self, name)[index] for name in (*_BY_BIN, "day", "first_bin", "unstable")}
        context = [self.context[row] for row in np.arange(len(self))[index]]
        return replace(self, normal=self.normal.take(index), context=context, **arrays)

    def between(self, start: int, stop: int, lead: int) -> "Series":
        """Each row's bins `start` to `stop`, after exactly `lead` bins of history: empty ones where it has fewer."""
        held, wanted = range(self.values.shape[1]), range(start - lead, stop)
        arrays: dict[str, Any] = {
            name: cut(getattr(self, name), held, wanted, filling) for name, filling in _BY_BIN.items()
        }
        return replace(self, first_bin=self.first_bin + start - lead, lead=lead, **arrays)


def cut(array: np.ndarray, held: range, wanted: range, filling: float = np.nan) -> np.ndarray:
    """The wanted bins of `(row, bin, ...)`, with `filling` for those that are not held."""
    both = range(max(held.start, wanted.start), min(held.stop, wanted.stop))
    if len(both) == len(wanted):
        return array[:, wanted.start - held.start : wanted.stop - held.start]
    padded = np.full((len(array), len(wanted), *array.shape[2:]), filling, dtype=array.dtype)
    if both:
        padded[:, both.start - wanted.start : both.stop - wanted.start] = cut(array, held, both)
    return padded
