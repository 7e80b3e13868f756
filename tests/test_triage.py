"""The targets of benchmarks/triage, as far as they are met without a model."""

import pytest

from benchmarks.triage.operators import HOUR_S, SETS, epoch_s, read_export
from benchmarks.triage.planted import EACH, judge_planted
from benchmarks.triage.planting import plant
from benchmarks.triage.real import judge_real
from benchmarks.triage.simulated import judge_causes, judge_lasting, judge_quiet
from tests.support import needs_data


@needs_data("operators")
@pytest.mark.parametrize("name", [name for name in SETS if name != "zte-year"])
def test_real_outages_are_all_found_and_head_a_short_list(tmp_path, name):
    result = judge_real(tmp_path, name, with_model=False)
    assert result.missed == []
    assert result.availability_first >= 0.9 * result.outage_bins
    assert [incident.summary for incident in result.above_an_outage] == []
    if SETS[name].period_s == HOUR_S:
        assert result.others_a_day <= 1


@needs_data("operators")
@pytest.mark.parametrize("name", SETS)
def test_planting_changes_each_faults_rows_and_no_others_and_never_availability(name):
    export, vendor = read_export(name), SETS[name]
    rows, faults = plant(export, vendor, EACH[name], seed=0)
    differs = (rows != export) & (rows.notna() | export.notna())
    times = epoch_s(export["Time"])
    struck = sum(export["Cell"].isin(f.nes) & (times >= f.start_s) & (times < f.end_s) for f in faults)
    assert struck.max() == 1
    assert not differs[struck == 0].any(axis=None)
    assert not differs[list(vendor.availability)].any(axis=None)
    for fault in faults:
        assert differs[export["Cell"].isin(fault.nes) & (times == fault.start_s)].any(axis=None)


@needs_data("operators")
def test_faults_planted_in_real_exports_are_found_and_named(tmp_path):
    findings = [finding for name in SETS for finding in judge_planted(tmp_path / name, name, 0, with_model=False)]
    assert [finding for finding in findings if finding.called is None] == []
    misnamed = [finding for finding in findings if not finding.is_right]
    assert len(misnamed) <= 0.1 * len(findings), misnamed


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return judge_causes(tmp_path_factory.mktemp("causes"), 0, with_model=False)


def test_each_simulated_fault_is_one_incident_with_its_cause(cases):
    assert [(c.fault, [incident.cause for incident in c.incidents]) for c in cases if not c.is_right] == []


@pytest.mark.parametrize(
    "cause",
    [
        "site_down",
        "area_down",
        pytest.param("cell_down", marks=pytest.mark.xfail(strict=True, reason="its siblings' own noise is as large")),
    ],
)
def test_an_outages_lost_traffic_is_within_15_percent(cases, cause):
    assert max(abs(case.error) for case in cases if case.fault.cause == cause) <= 0.15


def test_lasting_and_daily_faults_stay_on_the_list_and_night_sleepers_off_it(tmp_path):
    lasting = judge_lasting(tmp_path, 0, with_model=False)
    assert min(lasting.in_alarm.values()) >= 0.9, lasting.in_alarm
    assert lasting.night_alarms == 0


def test_three_weeks_without_a_fault_give_at_most_five_incidents(tmp_path):
    assert len(judge_quiet(tmp_path, 0, with_model=False)) <= 5
