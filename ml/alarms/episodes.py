"""Joins one NE's abnormal bins into episodes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ml.alarms import policy
from ml.alarms.lasting import may_be_lasting
from ml.series.grid import Grid, Ints, Mask
from ml.settings import NORMAL_DAYS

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
    """How many normal bins in a row end an episode."""
    return max(policy.FEWEST_QUIET_BINS, policy.QUIET_S // grid.period_s)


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
    track = track._replace(warm=track.warm | track.hot)
    bins, hot = track.bins, track.hot.copy()
    if ongoing:
        hot[:1] = True
    first = 0
    while hot[first:].any():
        first += int(hot[first:].argmax())
        start, side = ongoing or (int(bins[first]), int(track.side[first]))
        episode = _by_scores(track, grid, first, start)
        if may_be_lasting(grid, start, int(bins[episode.last])) and (faulty := unrecovered(start)):
            episode = _until_recovery(track, grid, episode, start, *faulty)
        last_bin = int(bins[episode.last])
        accepted_bin = _first_acceptance(accepted, start, last_bin)
        if accepted_bin is None:
            # Against a normal that has learned the fault, the recovery looks like one.
            muted_side, muted_until = -side, _unlearned_at(grid, start, last_bin)
        else:
            last = max(int(np.searchsorted(bins, accepted_bin)) - 1, first)
            episode = Episode(first, last, last)
            muted_side, muted_until = side, _learned_at(track, grid, last, start, side)
        yield episode
        hot &= (bins > muted_until) | (track.side != muted_side)
        first, ongoing = episode.last + 1, None


def _by_scores(track: Track, grid: Grid, first: int, start: int) -> Episode:
    """The episode from row `first`, which began in bin `start`."""
    bins, per_day, quiet = track.bins, grid.per_day, quiet_bins(grid)
    ebb = max(policy.EBB_S // grid.period_s, policy.FEWEST_QUIET_BINS)
    last, settled = _end(bins, track.warm, first, quiet, per_day)
    # A long fault that ebbs away, rather than stops, is waited for.
    while bins[last] + 1 - start >= policy.EBBING_AFTER_DAYS * per_day and not track.fading[last + 1 : last + 3].any():
        back, settled = _end(bins, track.warm, last, ebb, per_day, once=True)
        if back == last:
            break
        last, settled = _end(bins, track.warm, back, quiet, per_day)
    return Episode(first, last, settled)


def _until_recovery(track: Track, grid: Grid, episode: Episode, start: int, lately: Mask, now: Mask) -> Episode:
    """A lasting fault ends when its KPI recovers. Its scores count only until the normal has absorbed it."""
    bins, first = track.bins, episode.first
    absorbed_bin = start + policy.ABSORBED_DAYS * grid.per_day
    by_score = track.warm & (bins < absorbed_bin)
    stop, settled = _end(bins, lately | by_score, first, quiet_bins(grid), None)
    if stop <= episode.last and bins[episode.last] < absorbed_bin:
        return episode
    faulty_rows = np.flatnonzero((now | by_score)[first : stop + 1])
    return Episode(first, first + int(faulty_rows.max(initial=0)), settled)


def _first_acceptance(accepted: Ints | None, start: int, last_bin: int) -> int | None:
    if accepted is None:
        return None
    during = accepted[(start < accepted) & (accepted <= last_bin + 1)]
    return int(during.min()) if during.size else None


def _unlearned_at(grid: Grid, start: int, last_bin: int) -> int:
    """The bin by which the normal has forgotten a fault that is over."""
    lasted = last_bin + 1 - start
    if lasted <= policy.ABSORBED_DAYS * grid.per_day:
        return last_bin
    return last_bin + min(lasted, policy.NORMAL_AFTER_DAYS * grid.per_day)


def _learned_at(track: Track, grid: Grid, last: int, start: int, side: int) -> int:
    """The bin by which an accepted state is the normal. Accepted silence also ends when the NE reports again."""
    if side != 0:
        return start + policy.NORMAL_AFTER_DAYS * grid.per_day
    heard = track.bins[last + 1 :][track.side[last + 1 :] != 0]
    return int(heard.min(initial=start + HABIT_AFTER_DAYS * grid.per_day))


def _end(
    bins: Ints, abnormal: Mask, first: int, quiet: int, hole: int | None, once: bool = False
) -> tuple[int, int | None]:
    """The last row of the run from `first`, or with `once` its second, and the row that settles it."""
    apart = np.diff(bins[first:], prepend=bins[first]) > (np.inf if hole is None else hole + 1)
    position = np.where(apart, quiet + 1, 1).cumsum()
    rows = np.append(0, np.flatnonzero(abnormal[first + 1 :]) + 1)
    if once:
        rows = rows[:2]
    before_a_gap = np.append(np.diff(position[rows]) > quiet, True)
    last = int(rows[before_a_gap.argmax()])
    settled = int(np.searchsorted(position, position[last] + quiet))
    return first + last, first + settled if settled < len(position) else None
