"""Joins flagged bins into episodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ml.grid import Grid, Ints


class Episode(NamedTuple):
    """Rows of the input."""

    first: int
    raised: int
    last: int
    settled: int | None
    """Where it became certain that `last` was the last; None while it is active."""


def quiet_bins(grid: Grid) -> int:
    """How many normal bins in a row end an episode: a quarter of an hour, and never a single bin."""
    return max(2, 900 // grid.period_s)


def find_episodes(ne: Ints, bins: Ints, flagged: NDArray[np.bool_], grid: Grid) -> list[Episode]:
    """The rows are scored bins, sorted by NE and bin.

    Only scored bins count as quiet, so an episode lasts through a stop of the feed, unless that is over a day long.
    """
    (rows,) = flagged.nonzero()
    if not len(rows):
        return []
    quiet = quiet_bins(grid)
    apart = (np.diff(ne) != 0) | (np.diff(bins) > grid.per_day + 1)
    position = np.concatenate([[0], np.where(apart, quiet + 1, 1).cumsum()])
    (breaks,) = (np.diff(position[rows]) > quiet).nonzero()
    firsts, lasts = rows[np.concatenate([[0], breaks + 1])], rows[np.concatenate([breaks, [-1]])]
    settled = np.searchsorted(position, position[lasts] + quiet)
    return [
        Episode(first, first, last, end if end < len(ne) and ne[end] == ne[last] else None)
        for first, last, end in zip(firsts.tolist(), lasts.tolist(), settled.tolist(), strict=True)
    ]
