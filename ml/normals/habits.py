"""What the deviations from the seasonal profile say: how far they reach, which move together, and what has lasted."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from ml.normals.seasonal import Floats, Singles
from ml.settings import NORMAL_DAYS

# The 99% quantile of a normal distribution's size.
_NORMAL_TAIL = 2.6
# What fewer days than this have reached is a fault, and no habit.
_HABIT_DAYS = 3
# And until this many have, it widens the spread only so many times.
_SURE_DAYS, _UNSURE_WIDENING = 5, 3.0
# Deviations count up to this many spreads in the relations, so that a past fault does not become one.
_CLIP = 4.0
# A share of each variance, and a constant: they keep twin counters from explaining each other away.
_RIDGE, _FLOOR = 0.3, 0.05
_LEAST_UNEXPLAINED = 0.15
# A KPI below this share of its normal has stopped. When most of an NE's have, that never passes for a new level.
_STOPPED = 0.1
# An NE with no more gaps than this reports regularly, and has had faults.
_FEW_GAPS = 3


@njit(nogil=True, cache=True, error_model="numpy")
def widen_for_tails(deviations: Singles, spreads: Singles) -> None:
    """Widens the spread of a KPI that spikes by habit. `deviations` are then in spreads, and 0 where there is none."""
    nes, kpis, days, slots = deviations.shape
    unit, inverse = np.empty(slots, dtype=np.float32), np.empty(slots, dtype=np.float32)
    for ne in range(nes):
        for kpi in range(kpis):
            own, spread = deviations[ne, kpi], spreads[ne, kpi]
            for slot in range(slots):
                unit[slot] = spread[slot] if spread[slot] > 0 else np.float32(1)
                inverse[slot] = 1 / unit[slot]
            for day in range(days):
                for slot in range(slots):
                    value = own[day, slot] * inverse[slot]
                    own[day, slot] = value if value == value else np.float32(0)
            reach = np.float32(_tail(own) / _NORMAL_TAIL)
            for slot in range(slots):
                spread[slot] = reach * unit[slot] if reach * unit[slot] > spread[slot] else spread[slot]
                inverse[slot] = unit[slot] / spread[slot] if spread[slot] > 0 else np.float32(0)
            for day in range(days):
                for slot in range(slots):
                    own[day, slot] *= inverse[slot]


def relations(deviations: Singles, bins_held: Singles) -> Singles:
    """(ne, kpi, kpi): residuals times this are what the other KPIs leave unexplained of each, in its own spreads.

    `deviations` is (ne, kpi, day, slot), in spreads; `bins_held` (ne,) counts those that were reported.
    """
    history, count = torch.from_numpy(deviations).flatten(2), torch.from_numpy(bins_held).clamp(min=1)[:, None]
    clipped = history.clamp(-_CLIP, _CLIP)
    products = clipped @ clipped.mT
    # A broken relation hides in no KPI's own size, so the bins that a first fit cannot explain are taken out again.
    regression = _regression(products / count[:, None])
    left = regression.mT @ clipped
    outlying = (left.square() / left.square().mean(2, keepdim=True).clamp(min=1e-3)).amax(1, keepdim=True) > _CLIP**2
    products -= (clipped * outlying) @ clipped.mT
    regression, variance = _regression(products / count[:, None]), products.diagonal(dim1=1, dim2=2) / count
    tails = torch.from_numpy(_tails((regression.mT @ history).view(deviations.shape).numpy()))
    # Neither a constant nor a history too short for so many KPIs tells how little is left.
    untold = torch.maximum((1 - 1000 * variance).clamp(min=0), (history.shape[1] / count).square().clamp(max=1))
    return (regression / torch.maximum(tails / _NORMAL_TAIL, untold).clamp(min=_LEAST_UNEXPLAINED)[:, None]).numpy()


def _regression(covariance: Tensor) -> Tensor:
    precision = torch.linalg.inv(covariance + torch.diag_embed(_RIDGE * covariance.diagonal(dim1=1, dim2=2) + _FLOOR))
    return precision / precision.diagonal(dim1=1, dim2=2)[:, None]


@njit(nogil=True, cache=True, error_model="numpy")
def lasting_change(yesterday: Floats, normal: Singles, gain: Singles, offset: Singles) -> None:
    """Fills (ne, kpi) with the factor, or else the step, by which most of yesterday (ne, kpi, slot) left its normal."""
    nes, kpis, slots = normal.shape
    ratios, steps = np.empty(slots), np.empty(slots)
    for ne in range(nes):
        running = 0
        for kpi in range(kpis):
            held = divided = 0
            for slot in range(slots):
                value, usual = yesterday[ne, kpi, slot], normal[ne, kpi, slot]
                if abs(value - usual) < 1e30:
                    steps[held], ratios[divided] = value - usual, value / usual
                    held += 1
                    divided += usual != 0
            gain[ne, kpi], offset[ne, kpi] = 1, 0
            if 2 * held > slots and 2 * divided > held:
                ratio = np.median(ratios[:divided])
                gain[ne, kpi] = min(max(ratio, -1e6), 1e6)
                running += 1 if abs(ratio) > _STOPPED else -1
            elif 2 * held > slots:
                offset[ne, kpi] = np.median(steps[:held])
        if running < 0:
            gain[ne] = 1


@njit(nogil=True, cache=True)
def count_reports(by_kpi: Floats, per_day: int, reports: Singles) -> None:
    """Turns how often each (ne, slot) was reported into how surely it is, by (kpi, ne, bin) over the same days."""
    kpis, nes, bins = by_kpi.shape
    reported = np.empty(bins, dtype=np.bool_)
    for ne in range(nes):
        reported[:] = False
        for kpi in range(kpis):
            series = by_kpi[kpi, ne]
            for at in range(bins):
                reported[at] |= series[at] == series[at]
        first, stop = (np.argmax(reported), bins - np.argmax(reported[::-1])) if reported.any() else (0, 0)
        between = reported[first:stop]
        if (between[:-1] > between[1:]).sum() <= _FEW_GAPS and 2 * between.sum() >= len(between):
            reports[ne] = 1
            continue
        reports[ne] /= min(np.ceil(len(between) / per_day), NORMAL_DAYS)
        # By chance, an erratic NE never misses some slots. One that rests at night never misses any by day.
        usually = reports[ne][reports[ne] > 0.5]
        reports[ne] = np.minimum(reports[ne], usually.mean() if 4 * len(usually) > per_day else between.mean())


@njit(nogil=True, cache=True)
def count_repeats(by_kpi: Floats, per_day: int, repeats: Singles) -> None:
    """From (kpi, ne, bin) over whole days, fills `Normal.repeats`."""
    kpis, nes, bins = by_kpi.shape
    for ne in range(nes):
        for kpi in range(kpis):
            series = by_kpi[kpi, ne]
            held = same = 0
            for at in range(1, bins):
                held += abs(series[at]) > 0
                same += (series[at] == series[at - 1]) & (series[at] != 0)
            starts = run = stuck_days = 0
            stuck_on = -1
            for at in range(1, bins if same else 0):
                run = run + 1 if series[at] == series[at - 1] and series[at] != 0 else 0
                starts += run == 1
                if run == 2 and stuck_on != at // per_day:
                    stuck_days, stuck_on = stuck_days + 1, at // per_day
            by_habit = stuck_days >= _HABIT_DAYS or 3 * same >= held
            repeats[ne, kpi] = 1 if by_habit else (starts + 1) / (held + 1)


@njit(nogil=True, cache=True)
def _tails(deviations: Singles) -> Singles:
    nes, kpis, _, _ = deviations.shape
    tails = np.empty((nes, kpis), dtype=np.float32)
    for ne in range(nes):
        for kpi in range(kpis):
            tails[ne, kpi] = _tail(deviations[ne, kpi])
    return tails


@njit(nogil=True, cache=True)
def _tail(deviations: Singles) -> float:
    """The 99% quantile of the sizes (day, slot), but no more than several days have reached."""
    largest = np.zeros(max(round(deviations.size / 100), 1), dtype=np.float32)
    peaks = np.zeros(_SURE_DAYS, dtype=np.float32)
    for day in deviations:
        peak = np.float32(0)
        for deviation in day:
            size = abs(deviation)
            peak = max(peak, size)
            if size > largest[0]:
                _keep(largest, size)
        if peak > peaks[0]:
            _keep(peaks, peak)
    return min(largest[0], peaks[-_HABIT_DAYS], _UNSURE_WIDENING * max(peaks[0], 1))


@njit(nogil=True, cache=True, inline="always")
def _keep(ascending: Singles, value: float) -> None:
    """Puts the value in its place, and drops the smallest."""
    at = 1
    while at < len(ascending) and ascending[at] < value:
        ascending[at - 1] = ascending[at]
        at += 1
    ascending[at - 1] = value
