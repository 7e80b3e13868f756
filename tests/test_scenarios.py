"""What normal networks do must not alarm, and what faults do must. All of it is simulated, over several seeds."""

import pandas as pd
import pytest

from ml.simulation import simulate
from pipelines.simulated import write_exports
from pipelines.training.windows import build_windows
from tests.scenarios import DAYS, FAULTS, FIRST, HOLIDAY, NE, UNTIL, during, folder_of_cases, network_of_cases
from tests.support import GRID, Folder, assert_same_results, hours


@pytest.fixture(scope="module", params=range(3))
def cases(request, tmp_path_factory):
    network = network_of_cases(request.param)
    folder = folder_of_cases(tmp_path_factory.mktemp("cases"), network)
    folder.run()
    folder.network, folder.alarms = network, folder.standing()
    return folder


def alarms(folder, case, *when):
    start, end = during(*when or (UNTIL, 0, 21 * 24))
    found = folder.alarms[(folder.alarms.started_at < end) & (folder.alarms.last_abnormal_at > start)]
    return found[found["ne"] == NE[case]] if case else found[~found["ne"].isin(NE.values())]


def beyond_chance(found):
    """The budget lets every cell have a marginal false alarm now and then."""
    return found[found.peak_score > 2 * found.threshold]


@pytest.mark.parametrize("trained_on", ["", ", also in training"])
@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_gives_one_alarm_that_names_it_and_ends_with_it(cases, case, trained_on):
    when = FAULTS[case][2:]
    *faint_starts, alarm = alarms(cases, case + trained_on, *when).sort_values("started_at").itertuples()
    assert len(faint_starts) <= (case in ("slow degradation", "broken relation"))
    assert alarm.cleared_at <= during(*when)[1] + pd.Timedelta(hours=3)
    fault = next(fault for fault in cases.network.faults if fault.nes == (NE[case],))
    if case == "silent":
        assert alarm.specific_problem == "stopped reporting"
    else:
        assert alarm.kpis[0] in {*fault.counters, "rrc_success", "drop_rate"}
        assert not any(character.isdigit() for character in alarm.specific_problem)


def test_a_smaller_fault_soon_after_a_large_one(cases):
    (larger,), (smaller,) = (
        alarms(cases, "smaller after larger", *w).itertuples() for w in ((28, 6, 20), (29, 10, 14))
    )
    assert larger.severity == "critical"
    assert larger.confidence > smaller.confidence > 0.5


@pytest.mark.parametrize("case", ["dead", "drop", "spike"])
def test_neither_the_recovery_nor_the_same_hour_a_day_or_week_later(cases, case):
    day, first, stop = FAULTS[case][2:]
    later = (day, stop + 1, 24), (day + 1, first, stop), (day + 7, first, stop)
    assert all(beyond_chance(alarms(cases, case, *when)).empty for when in later)


@pytest.mark.parametrize(
    ("case", "when"),
    [
        *[("sleeps", (day, 0, 5)) for day in (22, 29)],
        *[("sleeps unreported", (day, 0, 5)) for day in (22, 27, 28)],
        *[("three attempts", when) for when in ((23, 4, 5), (30, 15, 16))],
        ("constant steps", (24, 9, 12)),
        ("maintenance", (24, 9, 16)),
        ("new", (25, 0, 3 * 24)),
    ],
)
def test_what_a_normal_cell_does_gives_no_alarm(cases, case, when):
    assert alarms(cases, case, *when).specific_problem.tolist() == []


@pytest.mark.parametrize("case", ["sleeps", "sleeps unreported", "sporadic", "new", "improves", "chronic"])
def test_an_odd_cell_alarms_no_more_than_any_other(cases, case):
    found = alarms(cases, case)
    assert len(found) <= 5
    assert beyond_chance(found).empty


def test_a_kpi_that_improves_is_not_blamed(cases):
    assert not {"rrc_success", "drop_rate", "erab_drop"} & set(alarms(cases, "improves", 24, 8, 20).kpis.explode())


@pytest.mark.parametrize("day", [26, 27, 28, HOLIDAY], ids=["weekend", "clock change", "the day after", "holiday"])
def test_the_calendar_gives_no_more_alarms_than_any_day(cases, day):
    found = alarms(cases, None, day, 0, 24)
    # A site's cells wander together.
    assert found["ne"].str[:5].nunique() <= 4
    assert beyond_chance(found).empty


def test_healthy_cells_stay_within_their_share_of_the_budget(cases):
    assert len(alarms(cases, None)) <= 5 * 21 * (1 - len(NE) / len(cases.network.nes))


def test_a_lasting_change_alarms_once_and_becomes_the_normal(cases):
    (alarm,) = beyond_chance(alarms(cases, "new level")).itertuples()
    assert alarm.cleared_at <= during(26, 0, 0)[0]


@pytest.mark.parametrize(("case", "days"), [("long dead", 15), ("long bad", 16)])
def test_a_dead_or_bad_cell_stays_active_until_it_recovers(cases, case, days):
    (alarm,) = alarms(cases, case, 22, 10, (days + 3) * 24).itertuples()
    assert pd.Timedelta(0) <= alarm.cleared_at - during(22, 0, days * 24)[1] <= pd.Timedelta(hours=3)


def test_a_chronic_cell_is_listed(cases):
    notes = cases.table("notes").set_index("ne")
    assert notes.reason[NE["chronic"]].startswith("rrc_success is usually 0.8")
    assert set(notes.index) <= {
        NE[case] for case in ("chronic", "long bad", "bad for good", "long dead", "three attempts")
    }


def test_a_fault_for_good_stays_active_and_out_of_training_until_someone_ends_it(cases, tmp_path):
    folder, nes = cases.copy(tmp_path / "copy").configure(train={}), [NE["dead for good"], NE["bad for good"]]
    dead, bad = cases.alarms[cases.alarms["ne"].isin(nes)].query("state == 'active'").itertuples()
    assert dead.started_at == bad.started_at == during(22, 10, 10)[0]
    build_windows(folder.work(), retrain=True)
    assert folder.table("windows").query("ne in @nes").day.max() == dead.started_at.date()

    assert folder.cli("label", "retire", dead.ne, "--from", "2025-04-10") == 0
    assert folder.cli("label", "accept", bad.alarm_id) == 0
    folder.run()
    assert list(folder.standing().query("alarm_id in [@dead.alarm_id, @bad.alarm_id]").state) == ["cleared"] * 2
    assert folder.standing().query("state == 'active' and ne in @nes").empty
    assert folder.table("notes").query("kind == 'unscored'").reason.tolist() == ["retired"]


@pytest.mark.parametrize("cases", [0], indirect=True)
def test_long_alarms_come_out_the_same_in_steps_as_at_once(cases, tmp_path):
    folder = cases.lend_model(folder_of_cases(tmp_path, cases.network, DAYS[:23]))
    for days in (DAYS[23:27], DAYS[27:36], DAYS[36:38], DAYS[38:39], DAYS[39:]):
        folder.run(through="alarms")
        if days.start == DAYS[27]:
            folder.run(through="notes")
            assert "it is new" in folder.table("notes").reason.str.cat()
        write_exports(cases.network, folder.path / "exports", days)
    folder.run(through="alarms")
    assert_same_results(folder, cases, ["drift", "alarms"])


@pytest.mark.parametrize("seed", range(3))
def test_one_week_of_hourly_data_gives_useful_alarms_on_all_its_days(tmp_path, seed):
    network = simulate(GRID, DAYS[:7], sites=8, seed=seed)
    for day, kind in enumerate(["dead", "traffic_drop", "sleeping", "setup_failures", "spike", "dead", "silent"]):
        network = network.with_fault(kind, [network.nes[3 * day]], hours(FIRST + day, 10, 14))
    folder = Folder.of_network(tmp_path, network, train={}, model={"steps": 200})
    folder.run(through="alarms")
    raised = folder.standing()
    found = []
    for day, ne in enumerate(network.nes[:21:3]):
        start, end = during(day, 10, 14)
        found.append(raised[(raised["ne"] == ne) & (raised.started_at < end) & (raised.last_abnormal_at > start)])
    assert all(map(len, found))
    false = raised.drop([index for own in found for index in own.index])
    assert len(false) <= 5 * 7
    assert "critical" not in set(false.severity)
