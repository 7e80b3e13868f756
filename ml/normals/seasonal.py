"""Each NE's seasonal normal: what its own recent days say a KPI should be at this local time, and how surely."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ml.series.grid import DAY_S, Grid, Ints
from ml.settings import NORMAL_DAYS

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]

# Half-widths of the averages over the time of day. A spread needs far more samples than a median.
_NORMAL_REACH_S = 600
_SPREAD_REACH_S = 7200
# Deviations count up to this many times an ordinary day's mean, so that a past fault does not hide the next.
_CLIP = 5.0
# The share of the spread that is the whole day's, against that of the hours around.
_DAY_SHARE = 0.3
# The same for deviations that recur, in spreads.
_HABIT_CLIP = np.float32(30)
# The least spread, as a share of a day's own swing: a smooth KPI a little off its curve is not in trouble.
_SWING_SHARE = 0.4
_NAP_DAYS = 4
# Leaves room in a float32 for sums of values.
_LARGEST = 1e30


class Seasons(NamedTuple):
    """In the KPIs' units; NaN without history. A slot is a bin of the UTC day."""

    profiles: Singles
    """(ne, kpi, 2, slot): on ordinary days, and at the weekend."""
    weekend: NDArray[np.bool_]
    """(ne, kpi, weekday): which days follow the second profile."""
    spread: Singles
    """(ne, kpi, slot): a robust standard deviation about the profile. It is 0 for a constant."""
    waking: Singles
    """(ne, kpi, slot): as in `Normal`."""
    deviations: Singles
    """(ne, kpi, peer, slot): of the days that it was fitted to."""


class Peers(NamedTuple):
    """Where in the held bins each slot of a day finds its peers, and their stand-ins: (peer, slot); -1 for nowhere.

    Peer p falls on the local weekday p % 7.
    """

    earlier: Ints
    later: Ints
    weekday: Ints
    """(slot,): the day's own."""


def fit_seasons(by_kpi: Floats, grid: Grid, peers: Peers) -> Seasons:
    """`by_kpi` is (kpi, ne, bin) over whole UTC days."""
    kpis, nes, bins = by_kpi.shape
    seasons = Seasons(
        np.empty((nes, kpis, 2, grid.per_day), dtype=np.float32),
        np.empty((nes, kpis, 7), dtype=np.bool_),
        np.empty((nes, kpis, grid.per_day), dtype=np.float32),
        np.full((nes, kpis, grid.per_day), np.nan, dtype=np.float32),
        np.empty((nes, kpis, NORMAL_DAYS, grid.per_day), dtype=np.float32),
    )
    reported = np.ones((nes, bins // grid.per_day), dtype=np.bool_)
    if (peers.later >= 0).any():
        _mark_reported_days(by_kpi, grid.per_day, reported)
    _fill_day(by_kpi, reported, *peers, _NORMAL_REACH_S // grid.period_s, _SPREAD_REACH_S // grid.period_s, *seasons)
    return seasons


def find_peers(grid: Grid, held: range, day: int, look_ahead_until: int | None) -> Peers:
    """The same local time on the NORMAL_DAYS days before; later days stand in only before `look_ahead_until`."""
    bins = np.asarray(grid.bins(range(day, day + 1)))
    local, weekday = grid.local_s(bins), grid.weekday(bins)
    peer = np.arange(NORMAL_DAYS)[:, None]
    days_back = (weekday - peer - 1) % 7 + 1 + peer // 7 * 7

    def find(days_away: Ints, first_day: int, stop_day: int) -> Ints:
        first_day, stop_day = max(first_day, held.start), min(stop_day, held.stop)
        if first_day >= stop_day:
            return np.full(days_away.shape, -1)
        guess = bins + days_away * grid.per_day
        clock_change_s = local + days_away * DAY_S - grid.local_s(guess)
        found = guess + np.rint(clock_change_s / grid.period_s).astype(np.int64)
        inside = (found >= first_day * grid.per_day) & (found < stop_day * grid.per_day)
        return np.where(inside, found - held.start * grid.per_day, -1)

    stop_day = day if look_ahead_until is None else min(look_ahead_until, day + NORMAL_DAYS + 1)
    # The oldest peers are the first to be lacking, and get the nearest stand-ins of their weekday.
    days_ahead = np.where(days_back == NORMAL_DAYS, NORMAL_DAYS, NORMAL_DAYS - days_back)
    return Peers(find(-days_back, day - NORMAL_DAYS, day), find(days_ahead, day + 1, stop_day), weekday)


@njit(nogil=True, cache=True)
def _mark_reported_days(by_kpi: Floats, per_day: int, reported: NDArray[np.bool_]) -> None:
    for ne in range(reported.shape[0]):
        for day in range(reported.shape[1]):
            reported[ne, day] = False
            for kpi in range(len(by_kpi)):
                if np.isfinite(by_kpi[kpi, ne, day * per_day : (day + 1) * per_day]).any():
                    reported[ne, day] = True
                    break


@njit(nogil=True, cache=True)
def _fill_day(
    by_kpi: Floats,
    reported: NDArray[np.bool_],
    earlier: Ints,
    later: Ints,
    weekday: Ints,
    normal_reach: int,
    spread_reach: int,
    all_profiles: Singles,
    weekends: NDArray[np.bool_],
    spreads: Singles,
    wakings: Singles,
    all_deviations: Singles,
) -> None:
    slots = len(weekday)
    source = earlier.copy()
    looks_ahead = (later >= 0).any()
    peers = np.empty((NORMAL_DAYS, slots), dtype=np.float32)
    work = np.empty_like(peers)
    for ne in range(by_kpi.shape[1]):
        if looks_ahead:
            for peer in range(NORMAL_DAYS):
                for slot in range(slots):
                    at = earlier[peer, slot]
                    source[peer, slot] = at if at >= 0 and reported[ne, at // slots] else later[peer, slot]
        for kpi in range(len(by_kpi)):
            history = by_kpi[kpi, ne]
            for peer in range(NORMAL_DAYS):
                for slot in range(slots):
                    at = source[peer, slot]
                    value = history[at] if at >= 0 else np.nan
                    peers[peer, slot] = value if abs(value) < _LARGEST else np.nan
            profiles, spread, deviations = all_profiles[ne, kpi], spreads[ne, kpi], all_deviations[ne, kpi]
            weekend = _fit_profiles(peers, work, normal_reach, profiles)
            weekends[ne, kpi] = weekend > 0
            for peer in range(NORMAL_DAYS):
                profile = profiles[weekend[peer % 7]]
                for slot in range(slots):
                    work[peer, slot] = deviations[peer, slot] = peers[peer, slot] - profile[slot]
            _find_naps(peers, spread_reach // 2, wakings[ne, kpi])
            _fit_spread(work, weekday, spread_reach, spread)
            least = np.float32(_SWING_SHARE * _daily_swing(peers))
            for slot in range(slots):
                spread[slot] = least if spread[slot] < least else spread[slot]


@njit(nogil=True, cache=True)
def _fit_profiles(peers: Singles, work: Singles, reach: int, profiles: Singles) -> Ints:
    """Fills both profiles, and returns which of them each weekday follows."""
    work[:] = peers
    _median(work, profiles[0])
    weekend = _find_weekend(peers, profiles[0])
    # Without a proven weekend, Saturdays and Sundays are still the best guess at the next one.
    resting = weekend if weekend.any() else (np.arange(7) >= 5).astype(np.int64)
    for kind in range(1, -1 if weekend.any() else 0, -1):
        count = 0
        for peer in range(NORMAL_DAYS):
            if resting[peer % 7] == kind and _has_values(peers[peer]):
                work[count] = peers[peer]
                count += 1
        # The median of all days votes too: it breaks ties, and stands in where a kind of day has no values.
        work[count] = profiles[0]
        _median(work[: count + (count != 1 or weekend.any())], profiles[kind])
        _smooth(profiles[kind], reach)
    if not weekend.any():
        _smooth(profiles[0], reach)
    return weekend


@njit(nogil=True, cache=True)
def _has_values(day: Singles) -> bool:
    for value in day:  # noqa: SIM110
        if value == value:
            return True
    return False


@njit(nogil=True, cache=True)
def _find_weekend(peers: Singles, median: Singles) -> Ints:
    """1 for the two weekdays in a row, if any, whose days keep falling on the same side of the median.

    Not every country rests on Saturday and Sunday. Only sides are counted, so a fault's size is of no weight.
    """
    weekend = np.zeros(7, dtype=np.int64)
    slots = len(median)
    # Four days of noise agree in about one slot of twelve, and by chance in more when slots are few.
    best, best_day = 0.25 * slots + 0.75 * np.sqrt(slots), -1
    # Saturday comes first, and wins a tie.
    for first in (5, 4, 6, 0, 1, 2, 3):
        second = (first + 1) % 7
        a, b, c, d = peers[first], peers[second], peers[first + 7], peers[second + 7]
        # With fewer days, one real Sunday and the Mondays beside it could pass for a weekend.
        if first != 5 and not (_has_values(a) and _has_values(b) and _has_values(c) and _has_values(d)):
            continue
        agreed = 0
        for slot in range(slots):
            m = median[slot]
            above = (a[slot] > m) + (b[slot] > m) + (c[slot] > m) + (d[slot] > m)
            below = (a[slot] < m) + (b[slot] < m) + (c[slot] < m) + (d[slot] < m)
            held = (a[slot] == a[slot]) + (b[slot] == b[slot]) + (c[slot] == c[slot]) + (d[slot] == d[slot])
            agreed += (held >= 2) & (max(above, below) == held)
        if agreed > best:
            best, best_day = agreed, first
    if best_day >= 0:
        weekend[best_day] = weekend[(best_day + 1) % 7] = 1
    return weekend


@njit(nogil=True, cache=True)
def _find_naps(peers: Singles, reach: int, waking: Singles) -> None:
    """Marks the slots near which it is 0 on several days. A day that is mostly 0 is a fault, or a rare count."""
    slots = len(waking)
    naps, last_napped = np.zeros(slots, dtype=np.int32), np.full(slots, -1, dtype=np.int32)
    for peer in range(NORMAL_DAYS):
        zeros = 0
        for slot in range(slots):
            zeros += peers[peer, slot] == 0
        for slot in range(slots if 0 < 2 * zeros < slots else 0):
            if peers[peer, slot] == 0:
                for near in range(slot - reach - slots, slot + reach + 1 - slots):
                    naps[near % slots] += last_napped[near % slots] != peer
                    last_napped[near % slots] = peer
    for slot in range(slots):
        if naps[slot] >= _NAP_DAYS:
            total, count = 0.0, 0
            for peer in range(NORMAL_DAYS):
                if peers[peer, slot] > 0:
                    total += peers[peer, slot]
                    count += 1
            waking[slot] = total / count if count else 0.0


@njit(nogil=True, cache=True)
def _median(rows: Singles, out: Singles) -> None:
    """Of each column's values; overwrites `rows`. Sorting all columns at once, without branches, vectorises."""
    count, slots = rows.shape
    held = np.zeros(slots, dtype=np.int32)
    for row in range(count):
        for slot in range(slots):
            value = rows[row, slot]
            held[slot] += value == value
            rows[row, slot] = value if value == value else np.float32(np.inf)
    for sweep in range(count):
        for row in range(sweep % 2, count - 1, 2):
            low, high = rows[row], rows[row + 1]
            for slot in range(slots):
                a, b = low[slot], high[slot]
                low[slot] = a if a < b else b
                high[slot] = b if a < b else a
    for slot in range(slots):
        n = held[slot]
        out[slot] = (rows[(n - 1) // 2, slot] + rows[n // 2, slot]) / 2 if n else np.nan


@njit(nogil=True, cache=True)
def _smooth(profile: Singles, reach: int) -> None:
    """A mean over the slots within `reach`, which narrows at the day's ends so that a slope is not shifted."""
    if reach == 0:
        return
    raw = profile.copy()
    for slot in range(len(raw)):
        near = min(reach, slot, len(raw) - 1 - slot)
        total, count = 0.0, 0
        for other in range(slot - near, slot + near + 1):
            if raw[other] == raw[other]:
                total += raw[other]
                count += 1
        profile[slot] = total / count if count else np.nan


@njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc"})
def _fit_spread(deviations: Singles, weekday: Ints, reach: int, out: Singles) -> None:
    """From the peers' (peer, slot) deviations from their profile, mostly those near in the time of day."""
    slots = len(out)
    # A median is fitted to its own samples: one of them says nothing of the spread.
    counts = np.full(slots, -1, dtype=np.float32)
    day_means, days_held = np.empty(NORMAL_DAYS), np.empty(NORMAL_DAYS)
    for peer in range(NORMAL_DAYS):
        total, held = np.float32(0), np.float32(0)
        for slot in range(slots):
            deviation = deviations[peer, slot]
            present = np.float32(deviation == deviation)
            deviation = deviation if deviation == deviation else np.float32(0)
            deviations[peer, slot] = deviation
            counts[slot] += present
            held += present
            total += abs(deviation)
        day_means[peer], days_held[peer] = total / held, held
    for slot in range(slots):
        counts[slot] = max(counts[slot], np.float32(0))
    freedom = counts.sum()
    if freedom < 2:
        out[:] = np.nan
        return
    limit = np.float32(_CLIP * _upper_third(day_means[days_held > 0]))
    totals = np.zeros(slots, dtype=np.float32)
    for peer in range(NORMAL_DAYS):
        for slot in range(slots):
            size = abs(deviations[peer, slot])
            totals[slot] += size if size < limit else limit
    mean = totals.sum() / freedom
    near_totals, near_counts = _sums_around(totals, reach), _sums_around(counts, reach)
    for slot in range(slots):
        near = max(near_totals[slot], 0.0) / near_counts[slot] if near_counts[slot] else mean
        # 1.25 turns the mean deviation of a normal distribution into its standard deviation.
        out[slot] = 1.25 * (_DAY_SHARE * mean + (1 - _DAY_SHARE) * near)
    _widen_for_habits(deviations, counts, weekday, reach // 2, out)


@njit(nogil=True, cache=True, error_model="numpy")
def _widen_for_habits(deviations: Singles, counts: Singles, weekday: Ints, reach: int, spread: Singles) -> None:
    """Makes room for what recurs and the profile misses. What happened only once is a fault, and makes none."""
    slots = len(spread)
    limit = _HABIT_CLIP * spread
    # A nightly job that is sharp, or not punctual, shows in the slot's own deviations.
    total, largest = np.zeros(slots, dtype=np.float32), np.zeros(slots, dtype=np.float32)
    for peer in range(NORMAL_DAYS):
        for slot in range(slots):
            size = min(abs(deviations[peer, slot]), limit[slot])
            total[slot] += size
            largest[slot] = max(largest[slot], size)
    # A weekly one shows as both peers of this weekday straying to the same side.
    weeks = np.empty((2, slots), dtype=np.float32)
    for week in range(2):
        for slot in range(slots):
            weeks[week, slot] = min(max(deviations[weekday[slot] + 7 * week, slot], -limit[slot]), limit[slot])
    last, before = _sums_around(weeks[0], reach), _sums_around(weeks[1], reach)
    for slot in range(slots):
        daily = max(spread[slot], (total[slot] - largest[slot]) / max(counts[slot], 1))
        weekly = min(abs(last[slot]), abs(before[slot])) / (2 * reach + 1) if last[slot] * before[slot] > 0 else 0.0
        spread[slot] = np.sqrt(np.float64(daily) ** 2 + weekly**2)


@njit(nogil=True, cache=True)
def _sums_around(day: Singles, reach: int) -> Floats:
    """Over the slots within `reach`, which is under half a day, wrapping round midnight."""
    slots = len(day)
    sums = np.empty(slots)
    total = 0.0
    for slot in range(-reach - 1, reach):
        total += day[slot]
    for slot in range(slots):
        # A negative index wraps.
        total += np.float64(day[slot + reach - slots]) - day[slot - reach - 1]
        sums[slot] = total
    return sums


@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _daily_swing(peers: Singles) -> float:
    """The standard deviation within a day of an ordinary one among the peers."""
    swings = np.empty(NORMAL_DAYS)
    days = 0
    for peer in range(NORMAL_DAYS):
        count, total, squares = 0.0, 0.0, 0.0
        for slot in range(peers.shape[1]):
            present = peers[peer, slot] == peers[peer, slot]
            value = np.float64(peers[peer, slot] if present else 0.0)
            count += 1.0 if present else 0.0
            total += value
            squares += value * value
        if count:
            swings[days] = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
            days += 1
    return _upper_third(swings[:days]) if days else 0.0


@njit(nogil=True, cache=True)
def _upper_third(days: Floats) -> float:
    """The value that a third of them exceed: above a quiet day's, below a faulty one's. Sorts `days`."""
    for end in range(1, len(days)):
        value, at = days[end], end
        while at and days[at - 1] > value:
            days[at] = days[at - 1]
            at -= 1
        days[at] = value
    return days[2 * (len(days) - 1) // 3]
