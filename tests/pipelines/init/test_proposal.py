"""What `init` makes of values and names, without files."""

import numpy as np
import pyarrow as pa
import pytest
import yaml

from pipelines.config.formulas import Formula
from pipelines.init.files import representatives
from pipelines.init.kinds import level_kind, running_totals
from pipelines.init.kpis import propose_ratios
from pipelines.init.meanings import Meaning
from pipelines.init.sample import join
from pipelines.init.spelling import flow
from pipelines.init.watch import MOST_PROPOSED, choose
from pipelines.readers.chunk import Chunk

NES, HOURS = 4, 72
LOAD = np.tile(1.2 - np.cos(np.arange(HOURS) * np.pi / 12), (NES, 1))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def chunk(counters):
    """Each counter is `(ne, hour)`."""
    hours = next(iter(counters.values())).shape[1]
    nes = pa.array(np.repeat([f"ne{n}" for n in range(NES)], hours))
    values = np.array([values.ravel() for values in counters.values()], float)
    return Chunk(nes, np.tile(np.arange(hours) * 3600, NES), tuple(counters), values)


def ratios_of(counters):
    return {ratio.name: (ratio.formula, ratio.bad) for ratio in propose_ratios(join([chunk(counters)]))}


def choice_of(counters):
    sample = join([chunk(counters)])
    return choose(sample, propose_ratios(sample))


@pytest.mark.parametrize(
    ("name", "family", "bad", "kind"),
    [
        ("L.Thrp.bits.DL", "traffic", None, None),
        ("DRB.UEThpDl", "throughput", "low", "mean"),
        ("L.Traffic.User.Max", "load", None, "max"),
        ("pmCellDowntimeAuto", "availability", "high", None),
        ("L.Cell.Unavail.Dur.Sys", "availability", "high", None),
        ("Cell Availability (%)", "availability", "low", "mean"),
        ("RRU.PrbAvailDl", "load", None, None),
        ("L.UL.Interference.Avg", "interference", "high", "mean"),
        ("L.E-RAB.AbnormRel", "retainability", "high", None),
        ("Inter_eNB_HO_SR", "mobility", "low", "mean"),
        ("pmRrcConnEstabSucc", "accessibility", None, None),
        ("Success rate without drops", "retainability", None, "mean"),
        ("M8012C19", None, None, None),
    ],
)
def test_what_a_name_says(name, family, bad, kind):
    meaning = Meaning.of(name)
    assert (meaning.family, meaning.bad(is_share=False), meaning.kind) == (family, bad, kind)


def test_names_pair_successes_failures_and_drops_across_files(random):
    attempts = random.poisson(900 * LOAD)
    successes = random.binomial(attempts, 0.5)
    parts = {"erab_setup_succ": successes, "ERAB setup failures": attempts - successes, "erab_drop": successes // 50}
    sample = join([chunk({"ERAB.Setup.Att": attempts}), chunk(parts)])
    assert {ratio.name: (ratio.formula, ratio.bad) for ratio in propose_ratios(sample)} == {
        "erab_setup_success_rate": ("erab_setup_succ / ERAB.Setup.Att", "low"),
        "erab_setup_failure_rate": ("[ERAB setup failures] / ERAB.Setup.Att", "high"),
        "erab_drop_rate": ("erab_drop / erab_setup_succ", "high"),
    }


def test_values_pair_numbered_counters_and_overrule_names(random):
    attempts, other = random.poisson(900 * LOAD), random.poisson(50 * LOAD)
    counters = {"007": attempts, "008": random.binomial(attempts, 0.99), "x_att": other, "x_succ": 3 * other + 7}
    assert ratios_of(counters) == {"c_008_per_c_007": ("[008] / [007]", None)}


def test_a_ratio_takes_no_name_of_a_counter_and_any_name_in_its_formula(random):
    attempts = random.poisson(900 * LOAD)
    counters = {"rrc] att": attempts, "rrc] succ": attempts - 1, "RRC success rate": random.random(LOAD.shape)}
    ((name, (formula, _)),) = ratios_of(counters).items()
    assert (name, Formula.parse(formula).names) == ("rrc_success_rate_2", ("rrc_succ", "rrc_att"))


def test_running_totals_reset_and_wrap(random):
    counts = random.poisson(900 * LOAD)
    daily = counts.reshape(NES, -1, 24).cumsum(axis=2).reshape(NES, -1)
    totals = {"plain": counts.cumsum(axis=1), "daily": daily, "wraps": counts.cumsum(axis=1) % 2**15}
    others = {"count": counts, "rare": random.poisson(0.1 * LOAD), "peak so far": daily, "flat": np.ones(LOAD.shape)}
    assert running_totals(join([chunk(totals | others)])) == [0, 1, 2]


def test_a_morning_is_no_running_total(random):
    morning = random.poisson(1e6 * LOAD[:, :12])
    assert running_totals(join([chunk({"count": morning, "total": 10**9 + morning.cumsum(axis=1)})])) == [1]


def test_levels_are_told_by_their_values():
    kinds = [level_kind("k", np.array(values)) for values in ([0.2, 1], [99.5, 100], [-110, -108], [0, 1], [7, 300])]
    assert kinds == ["mean", "mean", "mean", None, None]


def test_what_says_nothing_is_passed_over_but_full_availability_is_not(random):
    volume = random.gamma(30, 70, LOAD.shape) * LOAD
    choice = choice_of(
        {
            "UL volume": random.gamma(30, 7, LOAD.shape) * LOAD,
            "DL volume": volume,
            "DL volume in bits": np.where(np.arange(NES)[:, None], 8e6 * volume, np.nan),
            "setting": np.arange(NES)[:, None] * np.ones(LOAD.shape),
            "seldom": np.where(random.random(LOAD.shape) < 0.1, volume, np.nan),
            "availability": np.full(LOAD.shape, 100),
        }
    )
    assert [series.name for series in choice.watched] == ["DL volume", "UL volume", "availability"]
    assert (choice.traffic, choice.empty, choice.constant, choice.copies) == ("DL volume", 1, 1, 1)


def test_hundreds_of_one_family_leave_room_for_the_others(random):
    names = [*(f"HO.To{n}.Out" for n in range(600)), "UL.Interference", "PRB.Used", "DL.Throughput", "DL.Volume"]
    watched = [series.name for series in choice_of({name: random.poisson(9 * LOAD) for name in names}).watched]
    assert len(watched) == MOST_PROPOSED
    assert set(names[-4:]) < set(watched)


def test_a_total_stands_for_its_breakdowns_and_throughput_is_volume_over_time(random):
    names = ["L.Thrp.bits.DL", "L.Thrp.Time.DL", "UL.Noise", *(f"UL.Noise.PRB{n}" for n in range(50))]
    watched = choice_of({name: random.poisson(900 * LOAD) for name in names}).watched
    assert {series.name: series.formula for series in watched} == {
        "L.Thrp.bits.DL": None,
        "UL.Noise": None,
        "dl_throughput": "L.Thrp.bits.DL / L.Thrp.Time.DL",
    }


def test_a_rare_export_is_among_the_representatives():
    chosen = representatives([*(f"/x/cells_{n:05}.csv" for n in range(5000)), "/x/cells_core.csv"], 10)
    assert len(chosen) == 10
    assert {"/x/cells_00000.csv", "/x/cells_00001.csv", "/x/cells_04999.csv", "/x/cells_core.csv"} < set(chosen)


def test_any_text_survives_yaml(random):
    pieces = [
        *"a1 .-_:#,[]{}\"'\\\n\t\r\0\x1b\x85\xa0\u2028\u202e\ufeff&*!|>%@`~?=é站😀",
        "NO",
        "null",
        "007",
        "1e3",
        "<<",
    ]
    for size in [1] * 300 + [2, 3, 5] * 300:
        text = "".join(pieces[at] for at in random.integers(len(pieces), size=size))
        spelled = flow({text: [text]})
        assert spelled.isprintable()
        assert yaml.safe_load(spelled) == {text: [text]}
