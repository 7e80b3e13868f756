import csv
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from kpiwatch.cli import main
from pipelines.simulated import write_labels
from tests.support import DAYS, UNSEEN, Folder, at, healthy, hours


def test_alarms_as_csv_and_json_hold_them_all(finished, capsys):
    stored = set(finished.standing().alarm_id)
    assert finished.cli("alarms", "--format", "json") == 0
    assert {alarm["alarm_id"] for alarm in json.loads(capsys.readouterr().out)} == stored
    assert finished.cli("alarms", "--format", "csv") == 0
    assert {row["alarm_id"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))} == stored


@pytest.mark.parametrize(
    ("arguments", "nes"),
    [
        (["--parent", "S0001", "--ne", "S0003-1"], {"S0001-1", "S0001-2", "S0001-3", "S0003-1"}),
        (["--ne", "S0003-1", "--to", "2025-03-30"], set()),
        (["--ne", "S0003-1", "--to", "2025-03-31"], {"S0003-1"}),
        (["--from", "2025-03-31 14:59"], {"S0003-1"}),
        (["--from", "2025-03-31 15:00"], set()),
        (["--state", "active"], set()),
    ],
)
def test_alarms_are_filtered_in_local_time(finished, capsys, arguments, nes):
    assert finished.cli("alarms", "--format", "json", "--severity", "critical", "--from", "2025-03-29", *arguments) == 0
    assert {alarm["ne"] for alarm in json.loads(capsys.readouterr().out)} == nes


def test_incidents_are_listed_and_a_mistyped_name_is_refused(finished, capsys):
    assert finished.cli("alarms", "--incidents", "--ne", "S0001-2", "--severity", "critical") == 0
    assert "3 NEs under S0001" in capsys.readouterr().out
    assert finished.cli("alarms", "--parent", "s0001") == 2
    assert "Did you mean 'S0001'" in capsys.readouterr().err


def test_names_from_files_stay_text(finished, tmp_path, capsys):
    network = healthy()
    network = replace(network, nes=["=cmd|\x1b[2J", *network.nes[1:]])
    folder = finished.lend_model(
        Folder.of_network(tmp_path, network.with_fault("silent", network.nes[:1], hours(DAYS[-1], 20, 24)))
    )
    folder.run(DAYS[-1:])
    folder.cli("alarms")
    assert r"=cmd|\x1b[2J" in capsys.readouterr().out
    folder.cli("alarms", "--format", "csv")
    assert ",'=cmd" in capsys.readouterr().out


def test_evaluate_agrees_with_scikit_learn(finished, faulty, tmp_path, capsys):
    write_labels(faulty, tmp_path / "faults.csv")
    assert finished.cli("evaluate", tmp_path / "faults.csv", "--format", "json") == 0
    figures = json.loads(capsys.readouterr().out)
    scores = finished.table("scores").query("not in_sample")
    each = [
        average_precision_score(rows.time.between(label.start, label.end, inclusive="left"), rows.score)
        for label in pd.read_csv(tmp_path / "faults.csv", parse_dates=["start", "end"]).itertuples()
        for rows in [scores[scores["ne"] == label.ne]]
    ]
    assert figures["auc_pr"]["score"] == pytest.approx(np.mean(each))
    assert (figures["events"], figures["recall"], figures["from"]) == (4, 1, at(UNSEEN[0], 0).isoformat())
    assert finished.cli("evaluate", tmp_path / "faults.csv") == 0
    assert "4 of 4 events" in capsys.readouterr().out


def test_through_stops_after_that_table(tmp_path):
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:2])
    assert folder.cli("run", "--through", "counters") == 0
    assert len(folder.table("counters")) == 3 * 48
    assert not (tmp_path / "lake/main/features").exists()


def test_days_without_readings_are_said_and_are_no_failure(tmp_path, capsys):
    assert Folder.of_network(tmp_path, healthy(1), DAYS[:1]).cli("run", "--from", "2025-06-01") == 0
    assert "There are some for 2025-03-17" in capsys.readouterr().err


def test_too_little_data_is_said_and_is_no_failure(tmp_path, capsys):
    assert Folder.of_network(tmp_path, healthy(1), DAYS[:2]).cli("run") == 0
    assert "needs 3 days" in capsys.readouterr().err


def test_a_refused_file_exits_with_1_and_the_rest_is_stored(tmp_path, capsys):
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:1])
    folder.write("notes.csv", "to do\nbuy milk\n")
    assert folder.cli("run", "--through", "counters") == 1
    assert "notes.csv" in capsys.readouterr().err
    assert len(folder.table("counters")) == 3 * 24


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"period": "often"}, [], "not a duration"),
        ({"kpis": {"kpi": {"formula": "user * 2"}}}, [], "Did you mean 'users'"),
        ({}, ["--domain", "mian"], "Did you mean 'main'"),
        ({}, ["--through", "counter"], "Did you mean 'counters'"),
        ({}, ["--from", "2025-03-02", "--to", "2025-03-01"], "Swap them"),
    ],
)
def test_bad_usage_exits_with_2_without_a_traceback(tmp_path, capfd, settings, arguments, message):
    assert Folder.of_network(tmp_path, healthy(1), DAYS[:1], **settings).cli("run", *arguments) == 2
    said = capfd.readouterr().err
    assert message in said
    assert "Traceback" not in said


def test_the_demo_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "kpiwatch.yaml").write_text("mine")
    assert main(["demo", str(tmp_path)]) == 2
    assert (tmp_path / "kpiwatch.yaml").read_text() == "mine"
    assert "empty folder" in capsys.readouterr().err


def test_a_verdict_applies_on_the_next_run_and_can_be_undone(finished, tmp_path, capsys):
    def site_alarms():
        folder.run(through="alarms")
        return folder.standing().query("specific_problem == 'availability low'").alarm_id.tolist()

    folder = finished.copy(tmp_path / "copy")
    before = site_alarms()
    assert len(before) == 3
    assert folder.cli("label", "maintenance", "S0001", "--from", at(UNSEEN[1], 20), "--to", at(UNSEEN[1], 28)) == 0
    assert site_alarms() == []
    assert folder.cli("label", "undo", 1, "--note", "the wrong night") == 0
    assert site_alarms() == before
    assert folder.cli("label", "list") == 0
    assert "the wrong night" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["retire", "S0001-1", "S0001-9"], "no 'S0001-9' to retire"),
        (["accept", "A-1"], "no 'A-1' to accept"),
        (["missed", "S0001-1", "--from", "soon", "--to", "2025-03-20"], "not a time"),
        (["maintenance", "R01", "--from", "2025-03-21", "--to", "2025-03-20"], "not after"),
    ],
)
def test_a_verdict_that_cannot_be_taken_records_nothing(finished, capsys, arguments, message):
    assert finished.cli("label", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (finished.path / "lake/main/verdicts").exists()
