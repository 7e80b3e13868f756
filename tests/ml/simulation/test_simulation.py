import numpy as np
import pytest

from ml.series.grid import Grid
from ml.simulation import FAULT_KINDS, simulate
from ml.simulation.faults import KINDS

GRID = Grid(900, "Europe/Oslo")
DAYS = range(20_700, 20_714)


@pytest.fixture(scope="module")
def network():
    return simulate(GRID, DAYS, sites=9, seed=0)


def column(network, name):
    return network.values[..., network.counters.index(name)]


def of_type(network, cell_type):
    return [i for i, row in enumerate(network.inventory) if row["cell_type"] == cell_type]


def assert_plausible(network):
    assert not (network.values[..., [name != "ul_noise" for name in network.counters]] < 0).any()
    assert not (column(network, "prb_util") > 100).any()
    for part, whole in [
        ("rrc_succ", "rrc_att"),
        ("erab_att", "rrc_succ"),
        ("erab_succ", "erab_att"),
        ("erab_drop", "erab_succ"),
        ("ho_succ", "ho_att"),
    ]:
        assert not (column(network, part) > column(network, whole)).any()
        assert not (column(network, part) % 1 > 0).any()


def test_a_healthy_network_is_complete_and_plausible(network):
    assert network.values.shape == (27, 14 * 96, len(network.counters))
    assert len(set(network.nes)) == len(network.inventory) == 27
    assert set(network.inventory[0]) == {"site", "region", "cell_type", "band", "vendor", "latitude", "longitude"}
    assert np.isfinite(network.values).all()
    assert_plausible(network)


def test_the_seed_decides_a_site_whatever_the_number_of_sites(network):
    assert np.array_equal(simulate(GRID, DAYS, 2, seed=0).values, network.values[:6])
    assert not np.array_equal(simulate(GRID, DAYS, 2, seed=1).values, network.values[:6])


@pytest.mark.parametrize("zone", ["Europe/Oslo", "Asia/Kolkata", "America/Los_Angeles"])
def test_rhythm_follows_the_local_calendar_and_the_cell_type(zone):
    network = simulate(Grid(900, zone), DAYS, sites=6, seed=1)
    hour = network.grid.second_of_day(network.bins) // 3600
    weekend = network.grid.weekday(network.bins) >= 5
    office, home, rural = (
        column(network, "rrc_att")[of_type(network, name)].mean(axis=0) for name in ("business", "residential", "rural")
    )
    assert office[(hour == 11) & ~weekend].mean() > 2 * office[(hour == 11) & weekend].mean()
    assert office[hour == 11].mean() > 2 * office[hour == 21].mean()
    assert home[hour == 21].mean() > 3 * home[hour == 3].mean()
    assert office.mean() > 2 * rural.mean()


def test_load_noise_lingers_and_is_partly_shared_by_a_site(network):
    load = np.log(column(network, "rrc_att")[of_type(network, "business")])
    noise = load[:, 7 * 96 :] - load[:, : 7 * 96]
    assert np.corrcoef(noise[0, 1:], noise[0, :-1])[0, 1] > 0.4
    together = np.corrcoef(noise)
    assert together[0, 1:3].mean() > 0.25 > together[:3, 3:].mean()


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_fault_changes_what_it_records_and_nothing_else(kind):
    network = simulate(GRID, DAYS[:2], sites=1, seed=0, quality=KINDS[kind].needs_quality)
    before = network.values.copy()
    faulty = network.with_fault(kind, [network.nes[1]], network.bins[136:152])
    (fault,) = faulty.faults
    rows, bins, counters = np.nonzero(faulty.values != before)
    assert (fault.kind, fault.nes, fault.bins) == (kind, (network.nes[1],), network.bins[136:152])
    assert set(rows) == {1}
    assert set(bins) <= set(range(136, 152))
    assert {network.counters[i] for i in counters} == set(fault.counters)
    assert np.array_equal(network.values, before)
    assert_plausible(faulty)


def test_faults_look_like_their_names(network):
    def ratio(kind, counter, strength=1.0):
        faulty = network.with_fault(kind, network.nes[:1], network.bins[136:152], strength)
        return column(faulty, counter)[0, 136:152] / column(network, counter)[0, 136:152]

    assert np.isnan(ratio("silent", "availability")).all()
    assert (ratio("dead", "availability") == 0).all()
    assert (ratio("sleeping", "availability") == 1).all()
    assert (ratio("sleeping", "dl_volume") == 0).all()
    assert ratio("traffic_drop", "users").max() < 0.3 < ratio("traffic_drop", "users", strength=0.5).min()
    assert ratio("spike", "rrc_att").min() > 3
    assert ratio("setup_failures", "rrc_succ").max() < 0.7 < ratio("setup_failures", "rrc_att").min()
    assert (np.diff(ratio("slow_degradation", "dl_volume")) < 0).all()
    assert np.ptp(ratio("stuck_counter", "dl_volume") * column(network, "dl_volume")[0, 136:152]) < 1e-6
    assert ratio("broken_relation", "dl_volume").max() < 1 < ratio("broken_relation", "prb_util").min()


@pytest.mark.parametrize("grid", [Grid(60), Grid(900, "Asia/Tokyo"), Grid(3600, "Asia/Kolkata"), Grid(86_400)])
@pytest.mark.parametrize("seed", range(3))
def test_some_faults_are_varied_and_stay_in_their_days(grid, seed):
    faults = simulate(grid, DAYS[:3], sites=3, seed=seed).with_some_faults(DAYS[1:3], seed).faults
    struck = [ne for fault in faults for ne in fault.nes]
    assert len({fault.kind for fault in faults}) == 6
    assert len(struck) == len(set(struck)) == 8
    assert all(set(fault.bins) <= set(grid.bins(DAYS[1:3])) for fault in faults)
    assert any(fault.bins[0] // grid.per_day != fault.bins[-1] // grid.per_day for fault in faults)


def test_a_fault_that_cannot_be_injected_is_refused(network):
    with pytest.raises(ValueError, match="choose from"):
        network.with_fault("flood", network.nes[:1], network.bins[:4])
    with pytest.raises(ValueError, match="list NEs"):
        network.with_fault("dead", network.nes[0], network.bins[:4])
    with pytest.raises(ValueError, match="grid bins"):
        network.with_fault("dead", network.nes[:1], range(4))
