"""Tells a holiday from a fleet-wide fault: the fleet as a whole has followed its weekend profile since 04:00."""

import numpy as np
from numpy.typing import NDArray

from ml.normals.seasonal import Floats, find_peers, fit_seasons
from ml.series.grid import DAY_S, Grid

# One bin of a working day outweighs this many that look like a weekend, so that a sudden drop stays a fault.
_DISBELIEF = 10


def find_holiday(fleet: Floats, grid: Grid, held: range, day: int) -> NDArray[np.bool_]:
    """For each bin of `day`, from no later one. `fleet` is (bin, counter) over the days `held`: mean logarithms."""
    by_kpi = np.ascontiguousarray(fleet.T[:, None])
    seasons = fit_seasons(by_kpi, grid, find_peers(grid, held, day, None))
    # The local day may have begun on the UTC day before.
    bins = np.asarray(grid.bins(range(day - 1, day + 1)))
    slots, seen = grid.slot(bins, day), fleet[bins - held.start * grid.per_day].T
    ordinary, resting = seasons.profiles[0][..., slots].swapaxes(0, 1)
    apart = np.abs(resting - ordinary)
    telling = (apart > np.maximum(seasons.spread[0][:, slots] / 2, 0.1)) & ~np.isnan(seen)
    side = np.sign(np.abs(seen - ordinary) - np.abs(seen - resting), where=telling, out=np.zeros(seen.shape))
    votes = np.sign(side.sum(axis=0))
    total = np.append(0, np.where(votes < 0, _DISBELIEF * votes, votes).cumsum())
    # The small hours still belong to the evening before.
    local_day = (grid.local_s(bins) - 4 * 3600) // DAY_S
    return (total[1:] - total[np.searchsorted(local_day, local_day)] > 0)[grid.per_day :]
