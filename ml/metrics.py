"""Judges scores and alarms against labelled events.

There is no point adjustment: under it, random scores look excellent. Times are seconds from 1970, and
intervals are half-open.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ml.series.grid import Floats, Ints, Mask


@dataclass(frozen=True)
class Event:
    """A labelled fault. Events may overlap each other, and need not sit on bin edges."""

    ne: str
    start_s: int
    end_s: int


@dataclass(frozen=True)
class Alarmed:
    """An alarm, which starts and ends on bin edges. One still active ends with the last bin judged."""

    ne: str
    start_s: int
    raised_s: int
    end_s: int


@dataclass(frozen=True, eq=False)
class AlarmQuality:
    events: int
    detected: int
    recall: float
    """The share of events that an alarm overlaps; NaN without events."""
    precision: float
    """The share of alarmed bins that are labelled; NaN without alarms."""
    f1: float
    """Their harmonic mean; 0 if no event was detected, NaN if there was none to detect."""
    false_alarms: int
    false_alarms_per_day: float
    seconds_to_detect: Floats
    """Per detected event, in the order given."""


def average_precision(score: ArrayLike, labelled: ArrayLike) -> float:
    """The area under the precision-recall steps, equal scores being one step; NaN if nothing is labelled."""
    score, labelled = np.asarray(score, dtype=np.float64), np.asarray(labelled, dtype=bool)
    if score.shape != labelled.shape:
        raise ValueError(f"scores have shape {score.shape} and labels {labelled.shape}; give one label per score")
    if np.isnan(score).any():
        raise ValueError("a score is NaN and cannot be ranked; leave its bin out, or give it a score")
    if not labelled.any():
        return math.nan
    worst_first = np.argsort(-score, axis=None)
    ranked = score.ravel()[worst_first]
    step_ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    hits = np.cumsum(labelled.ravel()[worst_first])[step_ends]
    return float(np.sum(np.diff(hits, prepend=0) * hits / (step_ends + 1)) / hits[-1])


def labelled_bins(bin_start_s: ArrayLike, period_s: int, events: Sequence[Event]) -> Mask:
    """Which of one NE's bins, given in any order, overlap one of its events."""
    start = np.asarray(bin_start_s, dtype=np.int64)
    return _first_overlap(start, start + period_s, *_edges(events)) >= 0


def judge_alarms(alarms: Sequence[Alarmed], events: Sequence[Event], period_s: int, days: float) -> AlarmQuality:
    """`days` is how many days were watched. Time to detect counts to the overlapping alarm that started first."""
    if not days > 0:
        raise ValueError(f"alarms cannot be judged over {days} days; give the length of the time watched")
    alarms_of: dict[str, list[Alarmed]] = defaultdict(list)
    for alarm in sorted(alarms, key=lambda alarm: alarm.raised_s):
        alarms_of[alarm.ne].append(alarm)
    events_of: dict[str, list[int]] = defaultdict(list)
    for number, event in enumerate(events):
        events_of[event.ne].append(number)
    all_start, all_end = _edges(events)

    delay_s = np.full(len(events), np.nan)
    false_alarms = alarmed_s = labelled_s = 0
    for ne, own in alarms_of.items():
        numbers = np.array(events_of[ne], dtype=np.int64)
        event_start, event_end = all_start[numbers], all_end[numbers]
        start, end = _edges(own)
        false_alarms += int(np.sum(_first_overlap(start, end, event_start, event_end) < 0))

        first = _first_overlap(event_start, event_end, start, end)
        raised = np.array([alarm.raised_s for alarm in own])
        delay_s[numbers] = np.where(first >= 0, np.maximum(raised[first] - event_start, 0), np.nan)

        # Events grow to whole bins. The alarms say where the edges are: a grid need not start on the UTC hour.
        label_start = event_start - (event_start - start[0]) % period_s
        label_end = event_end + (start[0] - event_end) % period_s
        alarmed = _covered_s(start, end)
        either = _covered_s(np.append(start, label_start), np.append(end, label_end))
        alarmed_s += alarmed
        labelled_s += alarmed + _covered_s(label_start, label_end) - either

    seconds_to_detect = delay_s[~np.isnan(delay_s)]
    detected = len(seconds_to_detect)
    recall = detected / len(events) if events else math.nan
    precision = labelled_s / alarmed_s if alarmed_s else math.nan
    return AlarmQuality(
        events=len(events),
        detected=detected,
        recall=recall,
        precision=precision,
        f1=2 * recall * precision / (recall + precision) if detected else recall,
        false_alarms=false_alarms,
        false_alarms_per_day=false_alarms / days,
        seconds_to_detect=seconds_to_detect,
    )


def _edges(intervals: Sequence[Event] | Sequence[Alarmed]) -> tuple[Ints, Ints]:
    for interval in intervals:
        if interval.end_s <= interval.start_s:
            raise ValueError(f"{interval} covers no time; make it end after it starts")
    edges = np.array([(interval.start_s, interval.end_s) for interval in intervals], dtype=np.int64).reshape(-1, 2)
    return edges[:, 0], edges[:, 1]


def _first_overlap(start: Ints, end: Ints, other_start: Ints, other_end: Ints) -> Ints:
    """Per interval, the index of the earliest of the others that overlaps it, or -1."""
    if not len(other_start):
        return np.full(start.shape, -1)
    order = np.argsort(other_start, kind="stable")
    first_unfinished = np.searchsorted(np.maximum.accumulate(other_end[order]), start, side="right")
    begun = np.searchsorted(other_start[order], end, side="left")
    return np.where(first_unfinished < begun, order.take(first_unfinished, mode="clip"), -1)


def _covered_s(start: Ints, end: Ints) -> int:
    """The length of the intervals' union."""
    # Sorting starts and ends apart leaves the union as it is, and no interval inside another.
    start, end = np.sort(start), np.sort(end)
    return int(np.sum(end - start) - np.sum(np.maximum(end[:-1] - start[1:], 0)))
