"""Alarms from harm, through the pipeline. The targets on real exports are in `tests/test_triage.py`."""

import json
from dataclasses import replace

import pandas as pd
import pyarrow.csv
import pytest

from pipelines.simulated import counter_rows, write_exports
from tests.support import DAYS, UNSEEN, Folder, at, healthy, hours

ROLES = {
    "kpis": {
        "availability": {"role": "availability"},
        "rrc_success": {"formula": "rrc_succ / rrc_att", "role": "accessibility"},
        "drop_rate": {"formula": "erab_drop / erab_succ", "role": "retainability"},
    },
    "traffic": "dl_volume",
}


def changed(network, ne, bins, **factors):
    values, during = network.values.copy(), slice(bins.start - network.bins.start, bins.stop - network.bins.start)
    for counter, factor in factors.items():
        values[network.nes.index(ne), during, network.counters.index(counter)] *= factor
    return replace(network, values=values)


def since(day):
    return range(day * 24, DAYS.stop * 24)


def without_a_model(path, network, days=None):
    folder = Folder.of_network(path, network, days, **ROLES)
    folder.run(through="early_alarms")
    return folder


def test_an_outage_alarms_on_the_first_day_with_no_model(tmp_path, capsys):
    network = changed(healthy(2), "S0002-1", hours(DAYS[0], 10, 12), availability=0.75)
    folder = Folder.of_network(tmp_path, network, DAYS[:1], **ROLES)
    assert folder.cli("run") == 0
    capsys.readouterr()
    assert folder.cli("alarms", "--format", "json") == 0
    (alarm,) = json.loads(capsys.readouterr().out)
    assert (alarm["ne"], alarm["cause"], alarm["kpis"][0]) == ("S0002-1", "cell_down", "availability")
    assert (alarm["downtime_min"], alarm["severity"], alarm["model_version"]) == (30, "major", None)


def test_failed_attempts_are_those_beyond_the_usual(tmp_path):
    network, bins = healthy(1), hours(UNSEEN[0], 9, 12)
    (alarm,) = without_a_model(tmp_path, changed(network, "S0001-1", bins, rrc_succ=0.7)).standing().itertuples()
    successes = counter_rows(network, bins).to_pandas().query("ne == 'S0001-1'").rrc_succ.sum()
    assert (alarm.cause, alarm.failed_attempts) == ("access_failures", pytest.approx(0.3 * successes, rel=0.02))


def test_bin_by_bin_in_other_shards_gives_the_backfills_rows_and_ids(tmp_path):
    network = healthy(2).with_fault("dead", ["S0001-1", "S0001-2", "S0001-3"], hours(DAYS[9], 21, 27))
    network = changed(network, "S0002-2", since(DAYS[8]), erab_drop=20)
    whole = without_a_model(tmp_path / "whole", network, DAYS[:11])
    live = without_a_model(tmp_path / "live", network, DAYS[:8]).configure({"shard_nes": 1})
    for first in range(0, 72, 9):
        pyarrow.csv.write_csv(
            counter_rows(network, hours(DAYS[8], first, first + 9)), live.path / f"exports/{first}.csv"
        )
        live.run(through="early_alarms")
    for name in ("harm", "alarms", "incidents"):
        pd.testing.assert_frame_equal(live.table(name), whole.table(name), obj=name)
    assert list(whole.table("incidents").sort_values("rank").cause) == ["site_down", "drops"]


def test_a_large_fault_on_a_lasting_one_has_its_own_name_even_once_that_is_accepted(tmp_path):
    network = changed(healthy(1), "S0001-1", since(DAYS[8]), erab_drop=20)
    network = network.with_fault("dead", ["S0001-1"], hours(DAYS[-2], 10, 13))
    folder = without_a_model(tmp_path / "left", network, DAYS[:12])
    accepting = folder.copy(tmp_path / "accepted")
    (lasting,) = folder.standing().itertuples()
    assert accepting.cli("label", "accept", lasting.alarm_id) == 0
    for each, state in (folder, "active"), (accepting, "cleared"):
        write_exports(network, each.path / "exports", DAYS[12:])
        each.run(through="early_alarms")
        alarms = each.standing().sort_values("started_at")
        assert list(zip(alarms.cause, alarms.state, strict=True)) == [("drops", state), ("cell_down", "cleared")]
        assert alarms.alarm_id.iloc[0] == lasting.alarm_id
        assert len(each.standing("incidents")) == 2


def test_a_daily_fault_is_one_incident_with_a_count(tmp_path):
    network = healthy(1)
    for day in UNSEEN:
        network = changed(network, "S0001-2", hours(day, 15, 16), availability=0.5)
    (incident,) = without_a_model(tmp_path, network).standing("incidents").itertuples()
    assert (incident.occurrences, incident.downtime_min) == (len(UNSEEN), 30 * len(UNSEEN))


def test_roles_added_to_a_lake_keep_the_ids_of_real_faults_and_show_in_the_scores(finished, tmp_path):
    folder = finished.copy(tmp_path / "copy").configure(**ROLES)
    folder.run()
    before, now = finished.standing(), folder.standing()
    outages = before[before.started_at.isin([at(UNSEEN[1], 21), at(UNSEEN[3], 9)]) & (before.severity != "warning")]
    assert sorted(now.alarm_id) == sorted(outages.alarm_id)
    assert list(folder.standing("incidents").sort_values("rank").cause) == ["site_down", "cell_down"]
    scores = folder.table("scores")
    assert (
        scores[scores.harmed][["ne", "time"]].to_numpy().tolist()
        == folder.table("harm")[["ne", "time"]].to_numpy().tolist()
    )
    assert scores[scores.harmed].score.min() >= 100


def test_a_new_cell_that_sleeps_every_night_alarms_on_its_first_night_at_most(tmp_path):
    network = healthy(1).with_fault("silent", ["S0001-3"], range(DAYS[0] * 24, DAYS[8] * 24))
    for day in DAYS[8:]:
        network = changed(network, "S0001-3", hours(day, 0, 4), availability=0, dl_volume=0, rrc_att=0, rrc_succ=0)
    alarms = without_a_model(tmp_path, network).table("alarms")
    assert set(alarms.started_at) <= {at(DAYS[8], 0)}


def test_a_dismissal_quiets_a_like_fault_but_not_a_worse_one(tmp_path):
    network = healthy(1)
    for day, kept in (DAYS[8], 0.9), (DAYS[11], 0.9), (DAYS[14], 0.5):
        network = changed(network, "S0001-1", hours(day, 9, 12), rrc_succ=kept)
    folder = without_a_model(tmp_path, network, DAYS[:10])
    assert folder.cli("label", "dismiss", *folder.standing().alarm_id) == 0
    write_exports(network, folder.path / "exports", DAYS[10:])
    folder.run(through="early_alarms")
    assert sorted(folder.standing().started_at) == [at(DAYS[8], 9), at(DAYS[14], 9)]
