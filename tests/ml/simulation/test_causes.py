import numpy as np
import pytest
from scipy.stats import binom

from ml.series.grid import Grid
from ml.simulation import COUNTERS, FAULT_KINDS, simulate
from ml.simulation.faults import KINDS

GRID = Grid(3600, "Europe/Oslo")
DAYS = range(20_703, 20_707)
HOURS = slice(32, 40)
HEALTHY = simulate(GRID, DAYS, sites=3, seed=0, quality=True)
BINS = HEALTHY.bins[HOURS]


def column(network, name, cells=0):
    return network.values[cells, HOURS, network.counters.index(name)]


def under(kind, cells=(0,), **degrees):
    return HEALTHY.with_fault(kind, [HEALTHY.nes[cell] for cell in cells], BINS, **degrees)


def change(network, name):
    return column(network, name).sum() / column(HEALTHY, name).sum()


def rate(network, part, whole):
    return column(network, part).sum() / column(network, whole).sum()


@pytest.mark.parametrize("kind", [kind for kind in FAULT_KINDS if not KINDS[kind].needs_quality])
def test_quality_counters_come_on_request_and_change_no_other(kind):
    plain = simulate(GRID, DAYS, sites=3, seed=0).with_fault(kind, HEALTHY.nes[:1], BINS)
    assert plain.counters == COUNTERS
    assert HEALTHY.counters == (*COUNTERS, "dl_throughput", "ul_noise")
    assert np.array_equal(under(kind).values[..., :-2], plain.values, equal_nan=True)


@pytest.mark.parametrize(
    ("cells", "cause"), [((0,), "cell_down"), ((0, 1), "cell_down"), ((0, 1, 2), "site_down"), (range(6), "area_down")]
)
@pytest.mark.parametrize("kind", ["outage", "dead", "silent"])
def test_an_outage_is_named_by_its_reach_and_loses_what_was_carried(kind, cells, cause):
    (fault,) = under(kind, cells).faults
    assert fault.cause == cause
    assert fault.lost_traffic == pytest.approx(column(HEALTHY, "dl_volume", list(cells)).sum())


def test_siblings_take_their_share_of_a_partial_outage():
    faulty = under("outage", strength=0.4, taken_over=0.25)
    offered = column(HEALTHY, "dl_volume").sum()
    gained = (column(faulty, "dl_volume", [1, 2]) - column(HEALTHY, "dl_volume", [1, 2])).sum(axis=1)
    assert (column(faulty, "availability") == 60).all()
    assert change(faulty, "rrc_att") == pytest.approx(0.6, abs=0.02)
    assert gained == pytest.approx([0.4 * 0.25 / 2 * offered] * 2, rel=0.05)
    assert faulty.faults[0].lost_traffic == pytest.approx(0.4 * 0.75 * offered, rel=0.05)
    assert (column(faulty, "dl_throughput", 1) < column(HEALTHY, "dl_throughput", 1)).all()
    assert np.array_equal(faulty.values[3:], HEALTHY.values[3:])


def test_a_sibling_that_is_down_takes_nothing():
    faulty = under("dead", [1]).with_fault("outage", HEALTHY.nes[:1], BINS, taken_over=1.0)
    assert not column(faulty, "dl_volume", 1).any()
    assert faulty.faults[1].lost_traffic == pytest.approx(0, abs=0.1)


def test_failures_are_as_noisy_as_chance_makes_them():
    faulty = HEALTHY.with_fault("handover_failures", HEALTHY.nes, HEALTHY.bins, strength=0.4)
    before, after = (network.values[..., COUNTERS.index("ho_succ")] for network in (HEALTHY, faulty))
    oracle = binom(before[before > 0], 0.8)
    deviations = (after[before > 0] - oracle.mean()) / oracle.std()
    assert (deviations.mean(), deviations.std()) == pytest.approx((0, 1), abs=0.1)


def test_each_cause_leaves_the_evidence_that_an_engineer_looks_for():
    kinds = ("access_failures", "drops", "congestion", "interference", "transport", "demand", "no_volume")
    access, drops, congestion, interference, transport, demand, empty = faulty = [under(kind) for kind in kinds]
    assert all(change(network, "availability") == 1 for network in faulty)
    assert rate(access, "rrc_succ", "rrc_att") < 0.5 < 1 < change(access, "rrc_att")
    assert rate(drops, "erab_drop", "erab_succ") == pytest.approx(0.15, abs=0.02)
    assert column(congestion, "prb_util").mean() > 90
    assert change(congestion, "dl_throughput") < 0.4 < 2 < change(congestion, "users")
    assert (column(interference, "ul_noise") > column(HEALTHY, "ul_noise") + 10).all()
    assert rate(interference, "erab_drop", "erab_succ") > 0.03
    assert change(transport, "dl_throughput") < 0.2 < change(transport, "prb_util") < 0.7
    assert change(demand, "dl_throughput") == 1 < 1.9 < change(demand, "dl_volume")
    assert change(empty, "dl_volume") == 0 < change(empty, "rrc_succ")
    assert np.isnan(column(empty, "dl_throughput")).all()
    assert change(under("tenth_of_traffic"), "dl_volume") == pytest.approx(0.1, abs=0.01)


def test_a_cell_that_sleeps_by_design_follows_the_local_clock_and_is_no_fault():
    network = HEALTHY.with_daily_fault("switched_off", HEALTHY.nes[:1], DAYS, range(3, 6), taken_over=1.0)
    asleep = np.flatnonzero(network.values[0, :, COUNTERS.index("availability")] == 0)
    # Oslo is two hours ahead in September.
    assert list(asleep) == [24 * day + hour for day in range(4) for hour in (1, 2, 3)]
    assert [fault.cause for fault in network.faults] == [None] * 4


def test_a_fault_that_the_counters_cannot_show_is_refused():
    with pytest.raises(ValueError, match="quality=True"):
        simulate(GRID, DAYS, sites=1, seed=0).with_fault("transport", HEALTHY.nes[:1], BINS)
    with pytest.raises(ValueError, match="from 0 to 1"):
        under("outage", taken_over=2)
