"""Finds the NEs whose normal itself is worse than that of others like them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ml.alarms import policy
from ml.series.grid import Ints


def find_chronic(
    level: NDArray[np.floating], spread: NDArray[np.floating], bad: Ints, group: Ints
) -> Iterator[tuple[int, int, float]]:
    """From each (ne, kpi)'s usual level and spread: the NE, its worst KPI, and its peers' level.

    Peers are the NEs of its `group` or, if those are few, all.
    """
    for own in np.unique(group):
        members = np.flatnonzero(group == own)
        peers = members if len(members) >= policy.FEWEST_PEERS else np.arange(len(level))
        known = (~np.isnan(level[peers] + spread[peers])).sum(axis=0)
        enough = np.flatnonzero((bad != 0) & (known >= policy.FEWEST_PEERS))
        if not len(enough):
            continue
        theirs = level[peers][:, enough]
        centre = np.nanmedian(theirs, axis=0)
        # Peers that are all alike must not make a hair's difference stand out.
        floor = np.maximum(np.nanmedian(spread[peers][:, enough], axis=0) / 2, 1e-3 * np.abs(centre) + 1e-12)
        scale = np.maximum(1.48 * np.nanmedian(np.abs(theirs - centre), axis=0), floor)
        worse = np.nan_to_num((level[members][:, enough] - centre) * bad[enough] / scale)
        for row in np.flatnonzero(worse.max(axis=1) > policy.CHRONIC_SPREADS):
            worst = worse[row].argmax()
            yield int(members[row]), int(enough[worst]), float(centre[worst])
