import numpy as np
import pytest

from ml.alarms.budget import Tally, level_for


def peaks(rng, days, nes=1000):
    return 2 * (1 + rng.pareto(3, (days, nes)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("budget", [3, 10, 50])
def test_other_days_stay_within_the_budget_and_use_some_of_it(seed, budget):
    rng = np.random.default_rng(seed)
    level = level_for(list(map(Tally.of, peaks(rng, 7))), budget / 1000, least=1)
    assert 0.2 * budget < (peaks(rng, 100) >= level).sum() / 100 < 1.5 * budget


@pytest.mark.parametrize("seed", range(5))
def test_faults_and_a_fleet_wide_outage_in_the_days_hardly_move_it(seed):
    days = peaks(rng := np.random.default_rng(seed), 7)
    clean = level_for(list(map(Tally.of, days)), 0.01, least=1)
    days[:, :30], days[3, :500] = rng.uniform(40, 300, (7, 30)), rng.uniform(5, 50, 500)
    assert level_for(list(map(Tally.of, days)), 0.01, least=1) == pytest.approx(clean, rel=0.15)
