"""Joins one NE's abnormal bins into episodes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ml.series.grid import Grid, Ints, Mask
from ml.settings import NORMAL_DAYS

# A fault that has lasted this many days has begun to pass for the normal, and the scores no longer tell.
ABSORBED_DAYS = 3
# And after this many it is the normal.
NORMAL_AFTER_DAYS = 9
# Silence is a habit only once it fills all the days that a normal looks back on.
HABIT_AFTER_DAYS = NORMAL_DAYS + 1


class Track(NamedTuple):
    """One NE's scored bins, in order."""

    bins: Ints
    hot: Mask
    """Would raise an alarm."""
    warm: Mask
    """Keeps one active."""
    fading: Mask
    """The evidence has just fallen away."""
    side: Ints
    """Whether the worst KPI is above (1) or below (−1) what was expected; 0 in silence."""


class Episode(NamedTuple):
    """Rows of the track."""

    first: int
    last: int
    settled: int | None
    """Where it became certain that `last` was the last; None while it is active."""


class Ongoing(NamedTuple):
    """An episode that began before the track does."""

    first_bin: int
    side: int


def quiet_bins(grid: Grid) -> int:
    """How many normal bins in a row end an episode: a quarter of an hour, and never a single bin."""
    return max(2, 900 // grid.period_s)


def held_after_bins(grid: Grid) -> int:
    """Half a day: after that an episode may be one that only its KPI's recovery ends."""
    return -(-grid.per_day // 2)


def find_episodes(
    track: Track,
    grid: Grid,
    unrecovered: Callable[[int], tuple[Mask, Mask] | None] = lambda first_bin: None,
    accepted: Ints | None = None,
    ongoing: Ongoing | None = None,
) -> Iterator[Episode]:
    """Only scored bins count as quiet, so an episode lasts through a stop of the feed, unless that is over a day long.

    `unrecovered` is asked about an episode that has lasted half a day: in which rows is its fault still there, lately
    and now, if it never becomes normal? `accepted` are the bins at which a user accepted the NE as it was.
    """
    bins, hot, warm, per_day = track.bins, track.hot.copy(), track.warm | track.hot, grid.per_day
    hot[:1] |= ongoing is not None
    first = 0
    while hot[first:].any():
        first += int(hot[first:].argmax())
        start, side = ongoing or (int(bins[first]), int(track.side[first]))
        last, settled = _end(bins, warm, first, quiet_bins(grid), per_day)
        # A long fault that ebbs away, as many do at night, is likely to be back.
        while 4 * (bins[last] + 1 - start) >= per_day and not track.fading[last + 1 : last + 3].any():
            before = last
            last, settled = _end(bins, warm, last, max(per_day // 3, 2), per_day, once=True)
            if last == before:
                break
            last, settled = _end(bins, warm, last, quiet_bins(grid), per_day)
        if faulty := bins[last] + 1 - start >= held_after_bins(grid) and unrecovered(start):
            lately, now = faulty
            told = warm & (bins < start + ABSORBED_DAYS * per_day)
            stop, held_until = _end(bins, lately | told, first, quiet_bins(grid), None)
            if stop > last or bins[last] >= start + ABSORBED_DAYS * per_day:
                last = first + int(np.flatnonzero(np.append(True, (now | told)[first + 1 : stop + 1]))[-1])
                settled = held_until
        lasted = int(bins[last]) + 1 - start
        # Against a normal that has learned the fault, the recovery looks like one.
        muted, until = -side, bins[last]
        if lasted > ABSORBED_DAYS * per_day:
            until += min(lasted, NORMAL_AFTER_DAYS * per_day)
        if accepted is not None and (during := accepted[(start < accepted) & (accepted <= bins[last] + 1)]).size:
            settled = last = max(int(np.searchsorted(bins, during.min())) - 1, first)
            muted, until = side, start + NORMAL_AFTER_DAYS * per_day
            if side == 0:
                heard = bins[last + 1 :][track.side[last + 1 :] != 0]
                until = heard.min(initial=start + HABIT_AFTER_DAYS * per_day)
        yield Episode(first, last, settled)
        hot &= (bins > until) | (track.side != muted)
        first, ongoing = last + 1, None


def _end(
    bins: Ints, abnormal: Mask, first: int, quiet: int, hole: int | None, once: bool = False
) -> tuple[int, int | None]:
    """The last row of the run from `first`, or with `once` its second, and the row that settles it."""
    apart = np.diff(bins[first:], prepend=bins[first]) > (np.inf if hole is None else hole + 1)
    position = np.where(apart, quiet + 1, 1).cumsum()
    rows = np.append(0, np.flatnonzero(abnormal[first + 1 :]) + 1)[: 2 if once else None]
    last = int(rows[np.append(np.diff(position[rows]) > quiet, True).argmax()])
    settled = int(np.searchsorted(position, position[last] + quiet))
    return first + last, first + settled if settled < len(position) else None
