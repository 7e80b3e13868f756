"""The harm that each NE does against its peers, so that a fault which has always been there counts too.

`add_up` reduces a shard of NEs to a few totals each, and `judge` compares the whole fleet's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ml.alarms import policy
from ml.alarms.harm.signs import RATIO_SIGNS
from ml.alarms.roles import RATIO_ROLES, Roles, attempts_of, bad_share, quantile
from ml.series.grid import DAY_S, Floats, Grid, Ints, Mask

_HOUR_S = 3600
_NIGHT_FROM_S = policy.NIGHT_HOURS[0] * _HOUR_S
_NIGHT_S = (policy.NIGHT_HOURS[1] * _HOUR_S - _NIGHT_FROM_S) % DAY_S
# Energy saving switches a cell off for this long at least.
_SHORTEST_SLEEP_S = 2 * _HOUR_S
# A cell that is stuck may still pass a trickle of its low days' traffic. A small cell may be unused for an hour.
_TRICKLE, _SHORTEST_IDLE_S = 0.02, 3 * _HOUR_S
# How far an estimate of attempts is allowed to lie below the busiest ratio's, before it counts as a rare procedure.
_MOST_UNDERESTIMATED = 5
_WEIGHTS = {role: policy.WEIGHTS[sign] for sign, role in RATIO_SIGNS.items()}


@dataclass(frozen=True)
class Totals:
    """Of one period: `(ne,)`, and from `attempts` on `(ne, ratio)`."""

    due_min: Floats
    silent_min: Floats
    unavailable_min: Floats
    idle_min: Floats
    """Available, and carrying nothing."""
    carried: Floats
    serving_min: Floats
    lost: Floats
    """Traffic, where the NE has a usual one of its own."""
    unvalued_min: Floats
    """Out of service, where it has none."""
    attempts: Floats
    failures: Floats
    load: Floats
    """The traffic of the bins in which the ratio has a value."""
    failed_load: Floats

    @classmethod
    def joined(cls, shards: Sequence["Totals"]) -> "Totals":
        return cls(*(np.concatenate([getattr(shard, field.name) for shard in shards]) for field in fields(cls)))

    @property
    def downtime_min(self) -> Floats:
        return self.silent_min + self.unavailable_min


@dataclass(frozen=True)
class Judged:
    """`(ne,)`, and from `failures` on `(ne, ratio)`. Harm is in hours of a typical NE's service."""

    lost_traffic: Floats
    failed_attempts: Floats
    outage_harm: Floats
    harm: Floats
    failures: Floats
    excess: Floats
    """The failures beyond those that the same attempts would have met on the median NE."""
    ratio_harm: Floats
    failed_share: Floats


def add_up(
    roles: Roles, values: Floats, silent: Mask, grid: Grid, bins: range, periods: Sequence[slice]
) -> list[Totals]:
    """`values` are `(ne, bin, column)`. All the `bins` tell what is usual; `periods` are parts of them."""
    days, due = _Days.of(grid, bins), silent | ~np.isnan(values).all(axis=2)
    down = np.where(due, silent, np.nan)
    for kpi in roles.having("availability"):
        down = np.fmax(down, bad_share(roles, kpi, values, grid.period_s))
    serving = np.nan_to_num(1 - down)
    load = np.full(due.shape, np.nan) if roles.traffic is None else values[..., roles.traffic]
    down = np.nan_to_num(down - _sleep(down, days, grid, bins))

    barren = days.throughout(np.where(silent, 0, load) == 0, known=silent | ~np.isnan(load))
    usual, low = (days.quantile(np.where((serving > 0.9) & ~barren, load, np.nan), share) for share in (0.5, 0.25))
    trickles = _lasting((low > 0) & (load <= _TRICKLE * low), -(-_SHORTEST_IDLE_S // grid.period_s))
    idle = np.where(trickles | barren, serving, 0)
    out = down + idle

    ratios = roles.having(*RATIO_ROLES)
    failed, attempts = np.zeros((2, *due.shape, len(ratios)))
    for index, kpi in enumerate(ratios):
        failed[..., index] = share = bad_share(roles, kpi, values, grid.period_s)
        attempts[..., index] = np.where(np.isnan(share), 0, attempts_of(roles, kpi, values, share, slice(None)))
    # With no attempts, vendors write 0, 100 or nothing.
    ratio_load = np.where(failed < 1, 1 if roles.traffic is None else load[..., None], 0)

    minutes = grid.period_s / 60
    by_bin = {
        "due_min": due * minutes,
        "silent_min": down * silent * minutes,
        "unavailable_min": down * ~silent * minutes,
        "idle_min": idle * minutes,
        "carried": load,
        "serving_min": (serving - idle) * ~np.isnan(load) * minutes,
        "lost": out * usual,
        "unvalued_min": out * np.isnan(usual) * minutes,
        "attempts": attempts,
        "failures": attempts * failed,
        "load": ratio_load,
        "failed_load": ratio_load * failed,
    }
    return [Totals(**{name: np.nansum(own[:, part], axis=1) for name, own in by_bin.items()}) for part in periods]


def judge(roles: Roles, totals: Totals) -> Judged:
    traffic_per_min = _typical(_over(totals.carried, totals.serving_min))
    lost = totals.lost + totals.unvalued_min * traffic_per_min
    outage_min = np.fmax(_over(lost, traffic_per_min), policy.LEAST_DOWN_SIZE * totals.downtime_min)
    outage_harm = np.where(np.isnan(lost), totals.downtime_min, outage_min) / 60

    ratios = roles.having(*RATIO_ROLES)
    # The steps of a ratio that is always bad betray few of its attempts. Its peers tell how many a load brings.
    # Handovers follow the cell's edge, not its load.
    by_load = np.array([not kpi.attempts and kpi.role != "mobility" for kpi in ratios], dtype=bool)
    per_load = _typical(_over(totals.attempts, totals.load))
    attempts = np.where(by_load, totals.load * per_load, totals.attempts)
    failures = np.nan_to_num(np.where(by_load, totals.failed_load * per_load, totals.failures))
    share = _over(failures, attempts)
    excess = np.fmax(failures - attempts * quantile(share, 0.5, axis=0), 0)
    hourly = _hour_of_service(_typical(_over(attempts, totals.due_min[:, None] / 60)), by_load)
    ratio_harm = np.nan_to_num(_over(excess * [_WEIGHTS[kpi.role] for kpi in ratios], hourly))

    # The KPIs of one role often count the same failures, so only the worst of them is taken.
    failed_attempts, harm = np.zeros(len(lost)), outage_harm.copy()
    for role in RATIO_ROLES:
        own = [index for index, kpi in enumerate(ratios) if kpi.role == role]
        failed_attempts += excess[:, own].max(axis=1, initial=0)
        harm += ratio_harm[:, own].max(axis=1, initial=0)
    return Judged(lost, failed_attempts, outage_harm, harm, failures, excess, ratio_harm, share)


def _hour_of_service(typical: Floats, is_estimate: Mask) -> Floats:
    """`(ratio,)`: how many failures amount to one, from a typical NE's attempts in an hour.

    It is the busiest ratio's, or one failure of a rare procedure would count as hours. But estimates are lower bounds,
    so a ratio whose attempts are not counted gets some benefit of the doubt.
    """
    busiest = np.fmax.reduce(typical, initial=0)
    return np.where(is_estimate, np.fmax(typical, busiest / _MOST_UNDERESTIMATED), busiest)


@dataclass(frozen=True)
class _Days:
    """For each bin, its day, counted back from the newest bin, and its place in the local day."""

    day: Ints
    slot: Ints
    per_day: int

    @classmethod
    def of(cls, grid: Grid, bins: range) -> "_Days":
        slot = grid.slot(np.asarray(bins), bins[-1] // grid.per_day)
        return cls(np.arange(len(bins))[::-1] // grid.per_day, slot, grid.per_day)

    def fold(self, values: Floats) -> Floats:
        """`(ne, day, slot)`."""
        folded = np.full((len(values), self.day[0] + 1, self.per_day), np.nan)
        folded[:, self.day, self.slot] = values
        return folded

    def quantile(self, values: Floats, share: float) -> Floats:
        """`(ne, bin)`: over the days, at that bin's time of day."""
        return quantile(self.fold(values), share, axis=1)[:, self.slot]

    def throughout(self, holds: Mask, known: Mask) -> Mask:
        """`(ne, bin)`: whether it holds in all the known bins of that bin's day, and those are half of it or more."""
        folded = self.fold(np.where(known, holds, np.nan))
        return ((2 * (folded == 1).sum(axis=2) >= self.per_day) & ~(folded == 0).any(axis=2))[:, self.day] & known


def _sleep(down: Floats, days: _Days, grid: Grid, bins: range) -> Floats:
    """`(ne, bin)`: the part of `down` that is by design. A day on which the NE never woke is an outage."""
    awake = np.where(days.throughout(down > 0.9, known=~np.isnan(down)), np.nan, down)
    if grid.per_day == 1:
        # A daily figure shows no hours, only that about the same few are missing every day.
        low, high = days.quantile(awake, 0.25), days.quantile(awake, 0.75)
        steady = (low * DAY_S >= _SHORTEST_SLEEP_S) & (high * DAY_S <= _NIGHT_S) & ((high - low) * DAY_S <= _HOUR_S)
        return np.nan_to_num(np.minimum(awake, high)) * (steady & ((awake > 0).sum(axis=1, keepdims=True) > 2))
    night = (grid.second_of_day(bins) - _NIGHT_FROM_S) % DAY_S < _NIGHT_S
    folded = days.fold(awake)
    nights, slept = (~np.isnan(folded)).sum(axis=1), (folded > 0).sum(axis=1)
    return np.nan_to_num(awake) * (night & ((slept >= 2) & (2 * slept >= nights))[:, days.slot])


def _lasting(holds: Mask, bins: int) -> Mask:
    """`(ne, bin)`: where it holds for so many bins in a row."""
    windows = np.lib.stride_tricks.sliding_window_view
    ends_run = windows(np.pad(holds, ((0, 0), (bins - 1, bins - 1))), bins, axis=1).all(axis=2)
    return np.asarray(windows(ends_run, bins, axis=1).any(axis=2))


def _typical(values: Floats) -> Floats:
    """The median over the NEs that have some."""
    return quantile(np.where(values > 0, values, np.nan), 0.5, axis=0)


def _over(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)
