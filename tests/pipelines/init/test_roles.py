"""The roles that `init` gives to the vendors' KPIs and counters."""

import numpy as np
import pytest

from pipelines.config.formulas import Formula
from pipelines.init.kpis import propose_ratios
from pipelines.init.roles import propose_roles
from pipelines.init.sample import join
from pipelines.init.watch import choose
from tests.pipelines.init.test_proposal import LOAD, chunk

RANDOM = np.random.default_rng(0)
ATTEMPTS = RANDOM.poisson(900 * LOAD)
SUCCESSES = RANDOM.binomial(ATTEMPTS, 0.998)
FEW = RANDOM.binomial(SUCCESSES, 0.002)
VOLUME = RANDOM.gamma(30, 70, LOAD.shape) * LOAD
NOISE = RANDOM.random(LOAD.shape)
GOOD, BAD = 100 * SUCCESSES / ATTEMPTS, 100 * FEW / SUCCESSES
DOWN = np.zeros(LOAD.shape)
DOWN[0, 5] = 0.25
BASE = {"DL volume": VOLUME, "Cell availability": np.full(LOAD.shape, 100)}


def roles_of(counters, period_s=3600):
    sample = join([chunk(counters)])
    ratios = propose_ratios(sample)
    return {kpi.name: kpi for kpi in propose_roles(sample, ratios, choose(sample, ratios), period_s)}


@pytest.mark.parametrize(
    ("name", "values", "role", "bad"),
    [
        ("Cell Avail excl BLU", 100 - 100 * DOWN, "availability", "low"),
        ("Traffic Channel Availability", 1 - DOWN, "availability", "low"),
        ("pmCellDowntimeAuto", 3600 * DOWN, "availability", "high"),
        ("L.Cell.Unavail.Dur.Sys", 0 * DOWN, "availability", "high"),
        ("L.Cell.Unavail.Dur.EnergySaving", 3600 * DOWN, None, None),
        ("pmCellDowntimeMan", 3600 * DOWN, None, None),
        ("Number of cell outages", FEW, None, None),
        ("RRU.PrbAvailDl", 100 + 0 * DOWN, None, None),
        ("Available TCHs", 100 + 0 * DOWN, None, None),
        ("RRC.ConnEstabFail.Unavailable", FEW, None, None),
        ("SgNB Addition Success Rate", GOOD, "accessibility", "low"),
        ("SDCCH Blocking Rate", BAD, "accessibility", "high"),
        ("TCH congestion (%)", BAD, "accessibility", "high"),
        ("RRC setup failure rate", BAD, "accessibility", "high"),
        ("RRC Re-establishment Success Rate", GOOD, None, None),
        ("Attach success rate", GOOD, "accessibility", "low"),
        ("pmRrcConnEstabSucc", SUCCESSES // 20, None, None),
        ("Call drops", FEW, None, None),
        ("Retainability", 100 - BAD, "retainability", "low"),
        ("ERAB Retainability (%)", BAD, "retainability", "high"),
        ("Handover failure rate", BAD, "mobility", "high"),
        ("Intra-frequency HO (%)", GOOD, "mobility", "low"),
        ("RRC setup (%)", GOOD, "accessibility", "low"),
        ("CELL_AVAIBILITY_RATE", GOOD, "availability", "low"),
        ("SGNB_ABN_RELEASE_RATE", BAD, "retainability", "high"),
        ("SHO_SR", GOOD, "mobility", "low"),
        ("Soft handover overhead (%)", 30 + NOISE, None, None),
        ("PDCP packet drop rate", BAD, "integrity", "high"),
        ("DL latency (ms)", 9 + NOISE, "integrity", "high"),
        ("DRB.UEThpDl", 9 + NOISE, "integrity", "low"),
        ("DL cell throughput", 9 + NOISE, None, None),
        ("DL throughput", VOLUME * (9 + NOISE), None, None),
        ("TCH utilization", 50 * NOISE, "utilisation", None),
        ("VS.MeanRTWP", NOISE - 105, "radio", "high"),
        ("UL block error rate", 9 + NOISE, "radio", "high"),
        ("Avg PUSCH SINR", 9 + NOISE, "radio", "low"),
        ("Mean RxQual UL", NOISE, "radio", "high"),
        ("L.ChMeas.CQI.DL.7", ATTEMPTS, None, None),
        ("L.Traffic.User.Avg", 9 * LOAD + NOISE, "traffic", None),
    ],
)
def test_the_role_of_a_kpi(name, values, role, bad):
    kpi = roles_of(BASE | {name: values}).get(name)
    assert ((kpi.role, kpi.bad) if kpi else (None, None)) == (role, bad)


@pytest.mark.parametrize(
    ("name", "values", "whole"),
    [
        ("Cell unavailability (%)", 100 * DOWN, 100),
        ("Cell unavailable ratio", DOWN, 1),
        ("Cell downtime (min)", 60 * DOWN, None),
        ("L.Cell.Avail.Dur", 3600 * (1 - DOWN), 1),
        ("Cell available time (min)", 60 * (1 - DOWN), 1),
        ("SAMPLES_CELL_AVAIL", 360 * (1 - DOWN), 1),
    ],
)
def test_any_form_of_availability_gives_the_time_down(name, values, whole):
    (kpi,) = (kpi for kpi in roles_of({"DL volume": VOLUME, name: values}).values() if kpi.role == "availability")
    computed = Formula.parse(kpi.formula).evaluate({name: values})
    assert kpi.bad == ("low" if whole else "high")
    np.testing.assert_allclose(1 - computed / whole if whole else computed / 3600, DOWN)


def test_a_time_up_is_a_share_of_the_whole_bin():
    roles = roles_of({"DL volume": VOLUME, "L.Cell.Avail.Dur": 3600 * (1 - DOWN)}, period_s=7200)
    assert roles["l_cell_avail_dur_as_share_up"].formula == "L.Cell.Avail.Dur / 7200"


def test_raw_counters_get_roles_through_formulas():
    counters = {
        "pmPdcpVolDlDrb": VOLUME,
        "pmErabEstabAttInit": ATTEMPTS,
        "pmErabEstabSuccInit": SUCCESSES,
        "pmErabRelAbnormalEnbAct": FEW,
        "pmPrbUsedDl": RANDOM.poisson(9000 * LOAD),
        "pmPrbAvailDl": np.full(LOAD.shape, 50_000),
    }
    assert {kpi.formula: (kpi.role, kpi.bad, kpi.attempts) for kpi in roles_of(counters).values() if kpi.formula} == {
        "pmErabEstabSuccInit / pmErabEstabAttInit": ("accessibility", "low", None),
        "pmErabRelAbnormalEnbAct / pmErabEstabSuccInit": ("retainability", "high", None),
        "pmPrbUsedDl / pmPrbAvailDl": ("utilisation", None, None),
    }


def test_attempts_go_only_to_the_ratios_that_they_weigh():
    handovers = RANDOM.poisson(30 * LOAD) + 1
    of_few = 100 * RANDOM.binomial(handovers, 0.98) / handovers
    ratios = {
        "RRC setup success rate": (GOOD, "RRC attempts"),
        "E-RAB drop rate": (BAD, "RRC attempts"),
        "VoLTE setup success rate": (GOOD, None),
        "E-RAB drop rate QCI1": (BAD, None),
        "Inter-freq HO success rate": (of_few, "Inter-freq HO attempts"),
        "Intra-freq HO success rate": (of_few, None),
        # Named like all sessions, but its steps betray far fewer.
        "E-RAB setup success rate": (of_few, None),
    }
    counts = {"RRC attempts": ATTEMPTS, "Inter-freq HO attempts": handovers}
    roles = roles_of(BASE | counts | {name: values for name, (values, _) in ratios.items()})
    assert {name: roles[name].attempts for name in ratios} == {name: own for name, (_, own) in ratios.items()}


@pytest.mark.parametrize(
    "counters",
    [
        {"cpu_usage": NOISE, "net_bytes": VOLUME, "availability": GOOD, "connection_error_rate": BAD},
        {"create_pdp": ATTEMPTS, "create_pdp_success": SUCCESSES},
        {"m01": VOLUME, "m02": ATTEMPTS, "m03": SUCCESSES},
        {"DL volume": VOLUME, "DL PRB utilization": NOISE, "HO success rate": GOOD},
        {"Cell availability": GOOD, "RRC success rate": GOOD},
    ],
)
def test_no_role_where_harm_cannot_be_measured(counters):
    assert not roles_of(counters)


@pytest.mark.parametrize(
    ("names", "traffic"),
    [(["GPRS DL payload", "SDCCH traffic", "TCH traffic"], 2), (["Voice traffic", "UL volume", "PS data volume"], 2)],
)
def test_traffic_is_what_the_cell_is_there_for(names, traffic):
    sample = join([chunk({name: RANDOM.gamma(30, 70, LOAD.shape) * LOAD for name in names})])
    assert choose(sample, []).traffic == names[traffic]
