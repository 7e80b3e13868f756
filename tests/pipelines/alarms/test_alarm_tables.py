import time

import numpy as np
import pyarrow.csv

from pipelines.config.days import to_date
from pipelines.simulated import counter_rows
from tests.support import UNSEEN, Folder, at, healthy, hours


def dead_cell(folder, state=None):
    alarms = folder.table("alarms")
    found = alarms[
        (alarms["ne"] == "S0001-1")
        & (alarms.started_at <= at(UNSEEN[1], 22))
        & (alarms.last_abnormal_at > at(UNSEEN[1], 22))
    ]
    (alarm,) = found.itertuples()
    assert alarm.state == (state or "cleared")
    return alarm


def correct(folder, network, bins):
    sink = pyarrow.BufferOutputStream()
    pyarrow.csv.write_csv(counter_rows(network, bins), sink)
    folder.write(f"corrected-{time.time_ns()}.csv", sink.getvalue().to_pybytes())
    return folder.run(through="notes")


def test_an_outage_across_midnight_is_one_alarm_a_cell_and_one_incident(finished):
    alarm = dead_cell(finished)
    assert (alarm.started_at, alarm.raised_at) == (at(UNSEEN[1], 21), at(UNSEEN[1], 22))
    assert at(UNSEEN[1], 27) <= alarm.cleared_at <= at(UNSEEN[1], 30)
    assert alarm.observed[0] == 0 < alarm.expected[0]
    (incident,) = finished.table("incidents").query("incident_id == @alarm.incident_id").itertuples()
    assert (incident.kind, incident.parent, incident.ne_count) == ("parent", "S0001", 3)


def test_every_alarm_is_in_exactly_one_incident(finished):
    members = finished.table("incidents").explode("alarm_ids")
    alarms = finished.table("alarms")
    assert sorted(zip(members.alarm_ids, members.incident_id, strict=True)) == sorted(
        zip(alarms.alarm_id, alarms.incident_id, strict=True)
    )


def test_ids_stay_when_late_data_moves_the_start(finished, faulty, tmp_path):
    folder, earlier = finished.copy(tmp_path / "copy"), hours(UNSEEN[1], 18, 21)
    outcomes = correct(folder, faulty.with_fault("dead", faulty.nes[:3], earlier), earlier)
    before, after = dead_cell(finished), dead_cell(folder)
    assert after.started_at == at(UNSEEN[1], 18)
    assert (after.alarm_id, after.incident_id) == (before.alarm_id, before.incident_id)
    # The day itself, and the later ones that look back on it.
    assert (outcomes["counters"].rows, outcomes["scores"].rows) == (12 * 24, 12 * 24 * 4)


def test_a_disproved_alarm_is_withdrawn_and_can_come_back(finished, faulty, tmp_path):
    folder, bins = finished.copy(tmp_path / "copy"), hours(UNSEEN[1], 21, 27)
    correct(folder, healthy(), bins)
    alarm = dead_cell(folder, "withdrawn")
    assert list(folder.table("incidents").query("incident_id == @alarm.incident_id").state) == ["withdrawn"]
    correct(folder, faulty, bins)
    assert dead_cell(folder).alarm_id == alarm.alarm_id


def test_a_new_rule_needs_no_training_and_no_scoring(finished, tmp_path):
    folder = finished.copy(tmp_path / "copy").configure(alarms={"multiple": 10})
    outcomes = folder.run(through="notes")
    assert outcomes["model"].rows == outcomes["scores"].rows == 0
    assert len(folder.standing()) > 2 * len(finished.standing())
    assert set(folder.table("thresholds").thresholds_version) == {1, 2}


def test_incidents_are_ranked_and_alarms_carry_the_fields_of_x733(finished):
    alarm, first = (
        dead_cell(finished),
        finished.table("incidents").sort_values("rank").query("state == 'cleared'").iloc[0],
    )
    assert first.incident_id == alarm.incident_id
    assert (alarm.alarm_type, alarm.probable_cause) == ("qualityOfServiceAlarm", "underlyingResourceUnavailable")
    assert alarm.raised_at < alarm.changed_at <= alarm.cleared_at
    assert {alarm.alarm_id, *alarm.correlated_alarms} == set(first.alarm_ids)
    assert alarm.peak_score > alarm.threshold


def test_a_fleet_that_grows_noisier_is_reported_and_its_threshold_follows(finished, tmp_path):
    network = healthy()
    noise = np.random.default_rng(0).lognormal(0, 0.25, (12, 5 * 24, 1))
    network.values[:, -5 * 24 :, :-1] = (network.values[:, -5 * 24 :, :-1] * noise).round(2)
    folder = finished.lend_model(Folder.of_network(tmp_path, network, alarms={"budget": 1}))
    folder.run(through="drift")
    drift = folder.table("drift").set_index("day")
    assert drift.ratio[to_date(UNSEEN[0])] > 1.5 > drift.ratio[to_date(UNSEEN[0] - 1)]
    assert drift.raise_at[to_date(UNSEEN[-1])] > 1.2 * drift.raise_at[to_date(UNSEEN[0])]
