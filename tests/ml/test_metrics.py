import math

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from ml.metrics import Alarmed, Event, average_precision, judge_alarms, labelled_bins

PERIOD_S = 10


def overlaps(event, start_s, end_s):
    return event.start_s < end_s and start_s < event.end_s


def random_case(seed):
    rng = np.random.default_rng(seed)
    phase_s = int(rng.integers(PERIOD_S))
    alarms, events = [], []
    for _ in range(rng.integers(1, 12)):
        start, wait, tail = (int(n) * PERIOD_S for n in rng.integers([0, 1, 0], [30, 4, 6]))
        start += phase_s
        alarms.append(Alarmed(str(rng.integers(3)), start, start + wait, start + wait + tail))
    for _ in range(rng.integers(1, 12)):
        start = int(rng.integers(300))
        events.append(Event(str(rng.integers(1, 4)), start, start + int(rng.integers(1, 80))))
    return alarms, events


@pytest.mark.parametrize("levels", [1, 2, 7, 10**9])
def test_average_precision_agrees_with_scikit_learn(levels):
    rng = np.random.default_rng(levels)
    for size in rng.integers(1, 200, size=30):
        score, labelled = rng.integers(levels, size=size) / 3, rng.random(size) < rng.random()
        labelled[0] = True
        assert average_precision(score, labelled) == pytest.approx(average_precision_score(labelled, score))


def test_average_precision_at_the_edges():
    assert math.isnan(average_precision([1.0, 2.0], [False, False]))
    assert math.isnan(average_precision([], []))
    assert average_precision([[np.inf, np.inf], [0, 0]], [[True, False], [False, False]]) == 0.5
    with pytest.raises(ValueError, match="NaN"):
        average_precision([np.nan], [True])
    with pytest.raises(ValueError, match="one label per score"):
        average_precision([1, 2], [True])


def test_labelled_bins_agree_with_brute_force():
    starts = np.random.default_rng(0).permutation(40) * PERIOD_S + 3
    for seed in range(100):
        events = random_case(seed)[1][1:]
        expected = [any(overlaps(event, start, start + PERIOD_S) for event in events) for start in starts]
        assert labelled_bins(starts, PERIOD_S, events).tolist() == expected


def test_judgement_agrees_with_brute_force():
    for seed in range(500):
        alarms, events = random_case(seed)
        pairs = {(a, e) for a in alarms for e in events if a.ne == e.ne and overlaps(e, a.start_s, a.end_s)}
        finders = [(e, [(a.start_s, a.raised_s) for a in alarms if (a, e) in pairs]) for e in events]
        delays = [max(min(found)[1] - e.start_s, 0) for e, found in finders if found]
        false_alarms = sum(not any((a, e) in pairs for e in events) for a in alarms)
        bins = {(a.ne, start) for a in alarms for start in range(a.start_s, a.end_s, PERIOD_S)}
        precision = np.mean([any(e.ne == ne and overlaps(e, s, s + PERIOD_S) for e in events) for ne, s in bins])
        recall = len(delays) / len(events)

        quality = judge_alarms(alarms, events, PERIOD_S, days=2)
        assert (quality.events, quality.detected, quality.recall) == (len(events), len(delays), recall)
        assert quality.seconds_to_detect.tolist() == delays
        assert (quality.false_alarms, quality.false_alarms_per_day) == (false_alarms, false_alarms / 2)
        assert quality.precision == pytest.approx(precision)
        assert quality.f1 == pytest.approx(2 / (1 / recall + 1 / precision) if delays else 0)


def test_an_alarm_that_never_clears_earns_little():
    quality = judge_alarms([Alarmed("a", 0, 10, 1000)], [Event("a", 500, 510)], PERIOD_S, days=1)
    assert (quality.recall, quality.precision) == (1, 0.01)


def test_no_alarms_or_no_events():
    missed = judge_alarms([], [Event("a", 0, 5)], PERIOD_S, days=1)
    assert (missed.recall, missed.f1, missed.false_alarms) == (0, 0, 0)
    assert math.isnan(missed.precision)
    healthy = judge_alarms([Alarmed("a", 0, 10, 10)], [], PERIOD_S, days=1)
    assert (healthy.precision, healthy.false_alarms) == (0, 1)
    assert np.isnan([healthy.recall, healthy.f1]).all()


def test_an_event_without_length_is_refused():
    with pytest.raises(ValueError, match="covers no time"):
        judge_alarms([], [Event("a", 5, 5)], PERIOD_S, days=1)


def test_cost_follows_neither_pairs_nor_durations():
    # Ten billion overlapping pairs, each a billion bins long: any other cost would not finish.
    count, long_s = 100_000, 10**9 * PERIOD_S
    alarms = [Alarmed("a", i * PERIOD_S, (i + 1) * PERIOD_S, long_s) for i in range(count)]
    assert judge_alarms(alarms, [Event("a", i, long_s) for i in range(count)], PERIOD_S, days=1).f1 == 1
