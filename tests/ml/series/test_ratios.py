import numpy as np
import pandas as pd
import pytest

from ml.series.ratios import find_ratios
from tests.support import DATA, needs_data


def attempts_and_successes(pairs, rows=3000, seed=0):
    """All follow one load. Column `pairs + i` holds the successes of column `i`."""
    random = np.random.default_rng(seed)
    attempts = random.poisson(random.lognormal(0, 1, (rows, 1)) * random.lognormal(5, 1, pairs))
    return np.hstack([attempts, random.binomial(attempts, random.uniform(0.85, 0.999, pairs))]).astype(float)


def found_in(name):
    counters = pd.read_parquet(DATA / name / "counters.parquet").drop(columns=["time", "ne"]).astype(float)
    return {tuple(counters.columns[list(pair)]) for pair in find_ratios(counters.to_numpy())}


@pytest.mark.parametrize("seed", range(3))
def test_pairs_are_found_through_gaps_and_late_successes(seed):
    values, random = attempts_and_successes(10, seed=seed), np.random.default_rng(seed)
    values[::500, 10:] = values[::500, :10] + 1
    values[random.random(values.shape) < 0.2] = np.nan
    assert find_ratios(values) == [(10 + i, i) for i in range(10)]


def test_among_1500_counters_that_follow_one_load():
    pairs = find_ratios(attempts_and_successes(750))
    assert all(part == whole + 750 for part, whole in pairs)
    assert len(pairs) > 700


def test_each_stage_of_a_procedure_is_paired_with_the_one_before():
    first, second = attempts_and_successes(1).T
    third = np.random.default_rng(1).binomial(second.astype(int), 0.98)
    assert find_ratios(np.column_stack([third, first, second])) == [(0, 2), (2, 1)]


def test_copies_levels_and_neighbours_are_no_pairs():
    random = np.random.default_rng(0)
    load = random.lognormal(4, 1, 3000)
    count, percent = random.poisson(load), 100 - random.poisson(3, 3000)
    others = [random.poisson(0.9 * load), 0.99 * count, np.full(3000, 100), np.full(3000, np.nan), -count]
    assert find_ratios(np.column_stack([count, count, percent, *others, np.full(3000, np.inf)])) == []


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (1, 3), (50, 0)])
def test_too_little_gives_nothing(shape):
    assert find_ratios(np.ones(shape)) == []


@needs_data("roaming")
def test_signalling_procedures():
    assert found_in("roaming") == {(f"{n}_success", n) for n in ("n_ul", "n_ul_gprs", "n_cr_pdp", "n_del_pdp")}


@needs_data("lte")
def test_real_cells():
    assert found_in("lte") >= {("k07", "k08"), ("k09", "k10")}


@pytest.mark.parametrize("name", [pytest.param(name, marks=needs_data(name)) for name in ("asd", "smd")])
def test_servers_have_none(name):
    assert found_in(name) == set()
