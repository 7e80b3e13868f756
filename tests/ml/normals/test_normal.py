from datetime import UTC, datetime

import numpy as np
import pytest

from ml.normals.fit import fit_normal
from ml.series.grid import DAY_S, Grid
from ml.settings import NORMAL_DAYS

HOURLY = Grid(3600)
DAYS = range(20_000, 20_030)


def normal_of(values, grid, held, day, look_ahead_until=None):
    return fit_normal(values, np.zeros((len(values), 1, 0)), grid, held, day, look_ahead_until)


def seasonal_normal(values, grid, held, wanted, look_ahead_until=None):
    """The normal and the spread of the wanted days, each (ne, bin, kpi)."""
    normals, spreads = [], []
    for day in wanted:
        own = normal_of(values, grid, held, day, look_ahead_until)
        resting = own.weekend[:, grid.weekday(grid.bins(range(day, day + 1)))]
        normals.append(np.where(resting, own.resting, own.ordinary))
        spreads.append(own.spread)
    return np.concatenate(normals, axis=1), np.concatenate(spreads, axis=1)


def rhythm(grid, days=DAYS):
    return 100 + 50 * np.sin(2 * np.pi * grid.second_of_day(grid.bins(days)) / DAY_S)


def noisy(grid=HOURLY, nes=3, kpis=2, seed=0, noise=2.0):
    clean = rhythm(grid)[:, None]
    return clean + noise * np.random.default_rng(seed).normal(size=(nes, len(clean), kpis))


def day(index, grid=HOURLY):
    return slice(index * grid.per_day, (index + 1) * grid.per_day)


def test_without_a_weekly_rhythm_it_is_the_median_of_the_earlier_days():
    values = noisy(nes=20)
    values[np.random.default_rng(1).random(values.shape) < 0.05] = np.nan
    normal, _ = seasonal_normal(values, HOURLY, DAYS, DAYS[20:21])
    oracle = np.nanmedian(values.reshape(20, -1, 24, 2)[:, 20 - NORMAL_DAYS : 20], axis=1)
    # Noise now and then looks like a weekend.
    assert np.isclose(normal, oracle).all(axis=1).mean() >= 0.85


@pytest.mark.parametrize("period_s", [60, 900, 3600, DAY_S])
def test_the_spread_is_near_the_noise(period_s):
    grid = Grid(period_s)
    values = 100 + 3 * np.random.default_rng(0).normal(size=(10, len(DAYS) * grid.per_day, 1))
    normal, spread = seasonal_normal(values, grid, DAYS, DAYS[-3:])
    assert np.mean(normal) == pytest.approx(100, abs=1)
    assert np.mean(spread) == pytest.approx(3, rel=0.25)


@pytest.mark.parametrize("timezone", ["UTC", "Europe/Oslo", "Asia/Kolkata", "America/Los_Angeles"])
def test_a_day_depends_only_on_its_own_nes_fourteen_days_before(timezone):
    grid = Grid(3600, timezone)
    values = noisy(grid)
    whole = seasonal_normal(values, grid, DAYS, DAYS)
    for index in range(NORMAL_DAYS, len(DAYS)):
        held = slice(index - NORMAL_DAYS, index)
        by_kpi = values[1:2, held.start * 24 : held.stop * 24].transpose(2, 0, 1).copy()
        alone = seasonal_normal(by_kpi.transpose(1, 2, 0), grid, DAYS[held], DAYS[index : index + 1])
        for part, full in zip(alone, whole, strict=True):
            np.testing.assert_array_equal(part, full[1:2, day(index)])


@pytest.mark.parametrize("change", [datetime(2026, 3, 29, tzinfo=UTC), datetime(2026, 10, 25, tzinfo=UTC)])
def test_it_follows_the_local_clock_through_a_change(change):
    grid = Grid(3600, "Europe/Oslo")
    first = int(change.timestamp()) // DAY_S
    days = range(first - 20, first + 5)
    values = rhythm(grid, days)[None, :, None]
    normal, _ = seasonal_normal(values, grid, days, days[19:])
    np.testing.assert_allclose(normal, values[:, 19 * 24 :], rtol=1e-5)


@pytest.mark.parametrize("weekend", [(5, 6), (4, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_it_learns_the_nes_own_weekend(weekend, seed):
    factor = np.where(np.isin(HOURLY.weekday(HOURLY.bins(DAYS)), weekend), 0.4, 1)
    normal, _ = seasonal_normal(noisy(seed=seed) * factor[:, None], HOURLY, DAYS, DAYS[14:])
    assert np.abs(normal / (rhythm(HOURLY) * factor)[14 * 24 :, None] - 1).max() < 0.12


def test_past_faults_move_neither_the_normal_nor_the_spread():
    values = noisy()
    before = seasonal_normal(values, HOURLY, DAYS, DAYS[20:21])
    values[:, day(13)] = 0
    values[:, 19 * 24 + 5] = 1e12
    values[:, 18 * 24 + 7] = np.inf
    after = seasonal_normal(values, HOURLY, DAYS, DAYS[20:21])
    np.testing.assert_allclose(after[0], before[0], atol=5)
    assert (after[1] < 2 * before[1]).all()


def test_no_history_gives_no_normal_and_a_constant_no_spread():
    values = np.full((1, len(DAYS) * 24, 2), 7.0)
    values[..., 1] = np.nan
    normal, spread = seasonal_normal(values, HOURLY, DAYS, range(DAYS.start - 1, DAYS.stop))
    assert np.isnan(normal[:, :48]).all()
    assert np.isnan(normal[..., 1]).all()
    assert (normal[:, 48:, 0] == 7).all()
    assert (spread[:, 72:, 0] == 0).all()


def test_looking_ahead_uses_neither_the_day_itself_nor_days_past_the_limit():
    values = noisy()
    first = seasonal_normal(values, HOURLY, DAYS, DAYS[:2], look_ahead_until=DAYS[6])
    np.testing.assert_allclose(first[0], np.broadcast_to(rhythm(HOURLY)[:48, None], first[0].shape), atol=6)
    values[:, day(1)] = values[:, 6 * 24 :] = 1e6
    again = seasonal_normal(values, HOURLY, DAYS, DAYS[1:2], look_ahead_until=DAYS[6])
    np.testing.assert_array_equal(again, np.array(first)[:, :, day(1)])


def test_only_an_ne_that_lacks_days_looks_ahead():
    values = noisy()
    values[0, : 15 * 24] = values[1, 10 * 24 + 3] = np.nan
    ahead, _ = seasonal_normal(values, HOURLY, DAYS, DAYS[15:16], look_ahead_until=DAYS.stop)
    plain, _ = seasonal_normal(values, HOURLY, DAYS, DAYS[15:16])
    assert np.isfinite(ahead[0]).all()
    assert np.isnan(plain[0]).all()
    np.testing.assert_array_equal(ahead[1:], plain[1:])


def test_spikes_widen_the_spread_only_once_they_are_a_habit():
    def spread(days):
        values = 100 + np.random.default_rng(0).normal(size=(1, len(DAYS) * 24, 1))
        for index in days:
            values[0, index * 24 + index % 12 : index * 24 + index % 12 + 2] += 100
        return normal_of(values, HOURLY, DAYS, DAYS[20]).spread.mean()

    assert spread([10, 17]) < 2 * spread([]) < spread([10, 13, 17]) < 5 * spread([]) < 20 < spread(range(8, 20, 2))


def test_a_level_that_filled_yesterday_is_recorded_unless_it_is_a_stop():
    values = noisy(nes=4, kpis=1)
    values[0, day(19)] *= 2
    values[1, 19 * 24 + 16 : 20 * 24] *= 2
    values[2, day(19)] = 0
    values[3] = 0
    values[3, day(19)] = 5
    own = normal_of(values, HOURLY, DAYS, DAYS[20])
    np.testing.assert_allclose(own.gain[:, 0], [2, 1, 1, 1], atol=0.05)
    np.testing.assert_array_equal(own.offset[:, 0], [0, 0, 0, 5])


def test_relations_tell_one_kpi_leaving_from_all_moving_together():
    rng = np.random.default_rng(0)
    values = 100 + 5 * rng.normal(size=(1, len(DAYS) * 24, 1)) + 0.5 * rng.normal(size=(1, len(DAYS) * 24, 6))
    relation = normal_of(values, HOURLY, DAYS, DAYS[20]).relation[0]
    together, alone = np.full(6, 2.0) @ relation, np.array([2.0, 0, 0, 0, 0, 0]) @ relation
    assert np.abs(together).max() < 2.5 < 8 < alone[0]
