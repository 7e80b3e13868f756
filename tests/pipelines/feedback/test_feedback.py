import json

import numpy as np
import pytest

from ml.alarms.feedback import judged_level
from pipelines.simulated import write_exports
from pipelines.training.windows import build_windows
from tests.support import DAYS, UNSEEN, Folder, at, healthy, hours

NE = "S0002-1"


@pytest.fixture(scope="module")
def nuisance(finished, tmp_path_factory):
    """A counter that sticks twice, and a cell that then dies. The lake holds the first time."""
    network = healthy()
    for day in UNSEEN[0], UNSEEN[2]:
        network = network.with_fault("stuck_counter", [NE], hours(day, 8, 15))
    network = network.with_fault("dead", [NE], hours(UNSEEN[4], 9, 13))
    folder = finished.lend_model(Folder.of_network(tmp_path_factory.mktemp("nuisance"), network, DAYS[:12]))
    folder.run(through="alarms")
    folder.network, folder.first = network, folder.standing().query("ne == @NE").iloc[-1]
    return folder


@pytest.mark.parametrize(("verdicts", "repeats"), [(["dismiss"], 0), (["dismiss", "confirm"], 1), (["acknowledge"], 1)])
def test_a_dismissed_alarm_does_not_come_back_but_an_outage_does(nuisance, tmp_path, verdicts, repeats):
    folder = nuisance.copy(tmp_path / "copy")
    assert "stuck" in nuisance.first.summary
    for verdict in verdicts:
        assert folder.cli("label", verdict, nuisance.first.alarm_id) == 0
    write_exports(nuisance.network, folder.path / "exports", DAYS[12:])
    folder.run(through="alarms")
    alarms = folder.standing().query("ne == @NE")
    assert nuisance.first.alarm_id in set(alarms.alarm_id), "the past stays as it was"
    assert alarms.started_at.between(at(UNSEEN[2], 8), at(UNSEEN[2], 15)).sum() == repeats
    assert at(UNSEEN[4], 9) in set(alarms.started_at)


def test_verdicts_outlive_the_alarms_teach_faro_and_count_in_evaluate(finished, tmp_path, capsys):
    folder = finished.copy(tmp_path / "copy")
    site = folder.standing("incidents").query("parent == 'S0001' and severity == 'critical'").incident_id.item()
    assert folder.cli("label", "confirm", site) == 0
    assert folder.cli("label", "missed", "S0004-2", "--from", at(UNSEEN[2], 1), "--to", at(UNSEEN[2], 3)) == 0
    folder.configure(alarms={"budget": 1}, train={}).run()
    capsys.readouterr()

    assert folder.cli("alarms", "--incidents", "--format", "json") == 0
    assert {row["incident_id"]: row["verdict"] for row in json.loads(capsys.readouterr().out) if row["verdict"]} == {
        site: "confirm"
    }
    assert folder.cli("evaluate", "--format", "json") == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["events"], figures["detected"], figures["verdicts"]["missed"]) == (4, 3, 1)

    build_windows(folder.work(), retrain=True)
    windows = folder.table("windows")
    assert set(windows[windows.outage.map(np.any)]["ne"]) == {"S0001-1", "S0001-2", "S0001-3", "S0004-2"}


@pytest.mark.parametrize(
    ("dismissed", "real", "level"),
    [([10.5, 11, 12], [20], 12), ([10.5, 11], [], 10), ([10.5, 11, 12], [10.7], 10), ([10.5, 11, 11.5, 40], [], 11.5)],
)
def test_the_threshold_rises_only_over_several_dismissals_with_no_real_alarm_among_them(dismissed, real, level):
    assert judged_level(10, dismissed, real) == pytest.approx(level, rel=2e-3)
