import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from ml.features.selection import QUANTILES, mutual_information, quantile_codes, rank_candidates

NE = np.arange(400) % 4


def correlated(seed, count, gaps=0.1):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 3)) @ rng.normal(size=(3, len(NE))) + rng.normal(size=(count, len(NE)))
    values[::3] = values[::3].round()
    return np.where(rng.random(values.shape) < gaps, np.nan, values)


def bits(ours, theirs):
    both = (ours >= 0) & (theirs >= 0)
    return mutual_info_score(ours[both], theirs[both]) / np.log(2) * both.mean()


def test_codes_are_bins_of_the_middle_rank_within_each_ne():
    values = correlated(0, 6)
    by_ne = pd.DataFrame(values.T).groupby(NE)
    expected = ((by_ne.rank() - 0.5) * QUANTILES // by_ne.transform("count")).fillna(-1)
    np.testing.assert_array_equal(quantile_codes(values, NE), expected.T)


def test_mutual_information_equals_scikit_learn_across_blocks():
    codes = quantile_codes(correlated(1, 140), NE)
    some = [0, 1, 63, 64, 65, 128, 139]
    expected = [[bits(codes[a], codes[b]) for b in some] for a in some]
    np.testing.assert_allclose(mutual_information(codes)[np.ix_(some, some)], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_picks_equal_a_plain_loop(seed):
    values = correlated(seed, 14)
    codes = quantile_codes(values, NE)
    information = [[bits(a, b) for b in codes] for a in codes]
    relevance = [np.mean([information[a][b] for b in range(14) if b != a]) for a in range(14)]
    picks = []
    for _ in range(9):
        left = [a for a in range(14) if a not in picks]
        picks.append(max(left, key=lambda a: relevance[a] - np.mean([information[a][b] for b in picks] or [0])))
    ranking = rank_candidates(values, NE, 9)
    assert ranking.order == picks
    np.testing.assert_allclose(ranking.relevance, relevance)


def test_the_size_of_an_ne_changes_nothing():
    values = correlated(2, 20)
    assert rank_candidates((values + 7 * NE) * 10.0**NE, NE, 20).order == rank_candidates(values, NE, 20).order


def test_copies_wait_for_other_sources():
    values = np.repeat(np.random.default_rng(3).normal(size=(3, len(NE))), 4, axis=0)
    assert sorted(rank_candidates(values, NE, 3).order) == [0, 4, 8]


def test_constant_then_empty_candidates_come_last():
    rare_dip = np.where(np.arange(len(NE)) == 5, 0.0, 100.0)
    values = np.vstack([np.full(len(NE), np.nan), NE, rare_dip, correlated(4, 3)])
    assert rank_candidates(values, NE, 40).order[4:] == [1, 0]
    assert rank_candidates(values[:2], NE, 40).order == [1, 0]
    assert rank_candidates(values[:, :0], NE[:0], 2).order == [0, 1]
