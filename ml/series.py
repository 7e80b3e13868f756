"""Stretches of NEs on the grid: the only input of training and scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ml.grid import Grid, Ints


@dataclass(frozen=True)
class Series:
    """Each row is one NE over consecutive bins. Rows are equally long, but may start at different times."""

    values: NDArray[np.float64]
    """(row, bin, kpi); NaN is no value."""
    normal: NDArray[np.float32]
    """(row, bin, kpi), from `seasonal_normal`; NaN where the NE has no history."""
    spread: NDArray[np.float32]
    """(row, bin, kpi), from `seasonal_normal`."""
    first_bin: Ints
    """(row,): the grid's number for each row's bin 0."""
    lead: int
    """The first `lead` bins are history only: neither scored nor trained on as targets."""
    context: Sequence[Mapping[str, str]]
    """Each row's inventory attributes, as text."""
    grid: Grid

    def __post_init__(self) -> None:
        shape = self.values.shape
        if len(shape) != 3 or self.normal.shape != shape or self.spread.shape != shape:
            raise ValueError(
                f"values {shape}, normal {self.normal.shape} and spread {self.spread.shape} "
                "must share one shape (row, bin, kpi)"
            )
        if not len(self.first_bin) == len(self.context) == shape[0]:
            raise ValueError(f"first_bin and context need one entry for each of the {shape[0]} rows")
        if not 0 <= self.lead <= shape[1]:
            raise ValueError(f"a lead of {self.lead} does not fit in {shape[1]} bins")

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | Sequence[int] | Ints | NDArray[np.bool_]) -> "Series":
        """Those rows, in that order. A slice copies no values."""
        index = rows if isinstance(rows, slice) else np.asarray(rows, dtype=None if len(rows) else np.int64)
        return replace(
            self,
            values=self.values[index],
            normal=self.normal[index],
            spread=self.spread[index],
            first_bin=self.first_bin[index],
            context=[self.context[row] for row in np.arange(len(self))[index]],
        )

    def between(self, start: int, stop: int, lead: int) -> "Series":
        """Each row's bins `start` to `stop`, after exactly `lead` bins of history: empty ones where it has fewer."""
        absent = max(lead - start, 0)

        def cut(array: NDArray) -> NDArray:
            held = array[:, start - lead + absent : stop]
            return np.pad(held, ((0, 0), (absent, 0), (0, 0)), constant_values=np.nan) if absent else held

        return replace(
            self,
            values=cut(self.values),
            normal=cut(self.normal),
            spread=cut(self.spread),
            first_bin=self.first_bin + start - lead,
            lead=lead,
        )
