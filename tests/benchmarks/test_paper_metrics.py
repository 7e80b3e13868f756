from itertools import groupby

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from benchmarks.paper_metrics import affiliation, paper_metrics, to_mask
from ml.series.grid import Grid
from pipelines.feedback.labels import Label


def mask(text):
    return np.array([sign == "#" for sign in text])


def integrated(flags, truth, steps=200):
    """The definition, by counting on a fine grid the times of each zone that do no better."""
    time = (np.arange(len(truth) * steps) + 0.5) / steps
    events = [list(bins) for on, bins in groupby(range(len(truth)), truth.__getitem__) if on]
    distance = np.array([np.abs(time - time.clip(bins[0], bins[-1] + 1)) for bins in events])
    precisions, recalls = [], []
    for event, off in enumerate(distance):
        inside = distance.argmin(axis=0) == event
        zone, off = time[inside], off[inside]
        flagged = flags[zone.astype(int)]
        if flagged.any():
            precisions.append(np.mean([np.mean(off >= own) for own in off[flagged]]))
            apart = (np.abs(zone - moment) for moment in zone[off == 0])
            recalls.append(np.mean([np.mean(own >= own[flagged].min()) for own in apart]))
        else:
            recalls.append(0)
    return precisions, recalls


@pytest.mark.parametrize("seed", range(20))
def test_affiliation_is_the_integral_of_its_definition(seed):
    rng = np.random.default_rng(seed)
    flags, truth = rng.random(24) < rng.uniform(0.05, 0.5), rng.random(24) < 0.2
    truth[rng.integers(24)] = True
    for ours, oracle in zip(affiliation(flags, truth), integrated(flags, truth), strict=True):
        assert ours == pytest.approx(oracle, abs=0.005)


def test_perfect_flags_score_one_and_none_score_zero():
    truth = np.array([[mask("##....#..#"), mask("..........")]])
    assert set(paper_metrics(truth, truth).values()) == {(1, 1, 1)}
    assert set(paper_metrics(truth & False, truth).values()) == {(0, 0, 0)}


def test_random_flags_look_good_under_affiliation_only():
    truth = (np.arange(50_000) % 2500 < 20).reshape(1, 1, -1)
    results = paper_metrics(np.random.default_rng(0).random(truth.shape) < 0.01, truth)
    assert results["affiliation", "Union"][2] == pytest.approx(0.66, abs=0.04)
    assert results["pointwise", "Union"][2] < 0.03
    assert ("pointwise", "Macro") not in results


def test_pointwise_averages_match_scikit_learn():
    flags, truth = np.random.default_rng(0).random((2, 1, 4, 200)) < [[[[0.2]]], [[[0.1]]]]
    results = paper_metrics(flags, truth)
    for average in ("Macro", "Micro"):
        expected = precision_recall_fscore_support(truth[0, :-1].T, flags[0, :-1].T, average=average.lower())
        assert results["pointwise", average] == pytest.approx(expected[:3])
    expected = precision_recall_fscore_support(truth[0].any(axis=0), flags[0].any(axis=0), average="binary")
    assert results["pointwise", "Union"] == pytest.approx(expected[:3])


def test_micro_affiliation_weighs_events_and_macro_weighs_series():
    truth = np.array([[mask("#..#..#.."), mask("....#...."), mask(".........")]])
    results = paper_metrics(truth & np.array([[True], [False], [False]]), truth)
    assert results["affiliation", "Macro"][1] == 0.5
    assert results["affiliation", "Micro"][:2] == (1, 0.75)


def test_a_spell_marks_the_judged_bins_that_it_touches():
    spells = [Label("a", 0, 60, ("x",)), Label("a", 300, 661, ("y",)), Label("a", 780, 9000)]
    marked = to_mask(spells, ["a"], ["x", "y"], Grid(60), range(10, 15))
    assert np.array_equal(marked, [[mask("....."), mask("##..."), mask("...##")]])
