import numpy as np
import pytest

from ml.alarms.blame import rank_blame, worst_kpis
from ml.alarms.episodes import Track, find_episodes, quiet_bins
from ml.alarms.grouping import Onset, group_alarms
from ml.series.grid import Grid

HOURLY = Grid(3600)


def walk(hot, warm, quiet):
    """The rule as an operator would state it, row by row."""
    episodes, open_one = [], None
    for row in range(len(hot)):
        if hot[row] and not open_one:
            episodes.append(open_one := [row, row, None])
        elif open_one and (hot[row] or warm[row]):
            open_one[1] = row
        elif open_one and row - open_one[1] == quiet:
            open_one[2], open_one = row, None
    return [tuple(episode) for episode in episodes]


def episodes_of(hot, bins=None, fading=True, grid=HOURLY, warm=None):
    hot, bins = np.array(hot, dtype=bool), np.arange(len(hot)) if bins is None else np.array(bins)
    track = Track(bins, hot, hot if warm is None else warm, np.full(len(hot), fading), np.ones(len(hot), int))
    return list(find_episodes(track, grid))


@pytest.mark.parametrize("seed", range(20))
def test_episodes_follow_the_rule(seed):
    rng = np.random.default_rng(seed)
    grid, score = Grid(int(rng.choice([60, 300, 3600]))), rng.random(300) / rng.uniform(0.01, 0.3)
    found = episodes_of(score < 1, np.cumsum(rng.integers(1, 4, 300)), grid=grid, warm=score < 1.5)
    assert found == walk(score < 1, score < 1.5, quiet_bins(grid))


def test_a_hole_of_days_ends_an_episode():
    assert [episode.first for episode in episodes_of([1, 1], [0, 100])] == [0, 1]


def test_a_long_fault_that_ebbs_at_night_is_one_episode_and_one_that_ends_at_once_is_two():
    hot = [1] * 10 + [0] * 5 + [1] * 10 + [0] * 10
    assert episodes_of(hot, fading=False) == [(0, 24, 32)]
    assert episodes_of(hot, fading=True) == [(0, 9, 11), (15, 24, 26)]


def test_kpis_without_a_value_are_never_among_the_worst():
    worst, has_value = worst_kpis(np.array([[[1, np.nan, 5, np.nan]]], dtype=np.float32))
    assert worst[has_value].tolist() == [2, 0]


def test_a_lasting_error_is_blamed_before_one_wild_bin():
    kpi, error = np.array([0] * 10 + [1, 2]), np.array([50.0] * 9 + [60, 1e5, 0.5])
    assert rank_blame(kpi, error) == [9, 10]


def cells(region, sites, start_s):
    return [Onset(f"{site}-{cell}", start_s, (region, site)) for site in sites for cell in range(3)]


def grouped(onsets):
    groups = group_alarms(onsets, 900, lambda lineage, _: (300, 30, 3)[len(lineage)])
    assert sorted(index for group in groups for index in group.members) == list(range(len(onsets)))
    return sorted((len(group.members), group.lineage) for group in groups)


def test_the_narrowest_parent_is_named():
    assert grouped(cells("north", "a", 0)) == [(3, ("north", "a"))]
    assert grouped(cells("north", "abc", 0)) == [(9, ("north",))]
    assert grouped(cells("north", "a", 0) + cells("north", "b", 5000)) == [(3, ("north", "a")), (3, ("north", "b"))]


def test_a_stray_alarm_neither_joins_nor_splits_an_outage():
    outage = cells("north", "ab", 900) + cells("north", "cd", 1800)
    strays = [Onset("x-1", 0, ("north", "x")), Onset("y-1", 900, ("south", "y"))]
    assert grouped(outage + strays) == [(1, None), (1, None), (12, ("north",))]


def test_much_of_the_fleet_at_once_is_one_group():
    assert grouped([cell for region in "nsw" for cell in cells(region, [region + s for s in "abcdefghi"], 0)]) == [
        (81, ())
    ]


def test_accepted_silence_stays_quiet_until_the_ne_has_been_heard_again():
    silent = np.array([1] * 30 + [0] * 10 + [1] * 5, dtype=bool)
    track = Track(np.arange(45), silent, silent, ~silent, (~silent).astype(int))
    assert list(find_episodes(track, HOURLY, accepted=np.array([5]))) == [(0, 4, 4), (40, 44, None)]
