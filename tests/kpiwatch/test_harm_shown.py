"""Harm and cause reach people, even before there is a model."""

import html
import json
import re

import pytest

from ml.series.grid import DAY_S
from pipelines.alarms.notes import update_notes
from pipelines.operations.notifying.outbox import notify
from pipelines.simulated import KPIS, write_labels
from tests.receivers import webhook
from tests.support import DAYS, Folder, at, healthy, hours

LAST = DAYS[-1]
ROLES = {name: KPIS[name] for name in ("availability", "dl_volume")}


@pytest.fixture(scope="module")
def network():
    """A site is dead to the end, a cell has gone down three times, and another is harmlessly busy."""
    network = healthy()
    network = network.with_fault("dead", network.nes[:3], hours(LAST, 20, 24))
    for day in DAYS[-3:]:
        network = network.with_fault("dead", ["S0002-1"], hours(day, 15, 16))
    return network.with_fault("spike", ["S0003-1"], hours(LAST, 9, 12))


@pytest.fixture(scope="module")
def early(network, tmp_path_factory):
    folder = Folder.of_network(tmp_path_factory.mktemp("early"), network, kpis=ROLES, traffic="dl_volume")
    folder.run(through="early_alarms")
    return folder


def page(folder, *arguments):
    assert folder.cli("report", "--out", folder.path / "page.html", *arguments) == 0
    return (folder.path / "page.html").read_text()


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def site_down(folder):
    return folder.standing("incidents").query("cause == 'site_down'").iloc[0]


def test_the_list_has_a_cause_only_where_there_are_roles(early, finished, capsys):
    assert early.cli("alarms", "--incidents") == 0
    titles, first, *_ = capsys.readouterr().out.splitlines()
    assert first[titles.index("CAUSE") :].startswith("site_down")
    assert finished.cli("alarms") == 0
    assert "CAUSE" not in capsys.readouterr().out


def test_the_report_explains_and_plots_without_a_model(early):
    incident, (_, first, second, *_) = site_down(early), page(early).split("<article")
    told = ("site_down", "12 h of downtime", "of dl_volume lost", incident.evidence, incident.check_first)
    assert [part for part in told if part not in words(first)] == []
    assert "<b>availability</b>" in first.partition("<figure")[2]
    assert all(part in words(second) for part in ("3 times", "All its 3 alarms"))
    own = page(early, "--ne", "S0001-1")
    assert re.findall(r"<figcaption><b>(\w+)", own) == ["availability", "dl_volume"]
    assert incident.check_first in words(own)


def test_a_notification_says_why_and_what_to_check(early, tmp_path):
    with webhook() as hook:
        folder = early.copy(tmp_path / "copy").configure({"notify": {"noc": {"url": hook.url, "severity": "minor"}}})
        notify(folder.work(DAYS.stop * DAY_S))
    incident, bodies = site_down(early), "\n".join(event["message"] for event in hook.events)
    assert f"Likely cause: site_down. {incident.evidence}\nCheck first: {incident.check_first}" in bodies
    assert "3 times" in bodies


def test_an_alarm_is_accepted_without_a_model(early, tmp_path):
    folder = early.copy(tmp_path / "copy")
    assert folder.cli("label", "accept", folder.standing().query("ne == 'S0001-1'").alarm_id.item()) == 0
    verdict = folder.table("verdicts").iloc[0]
    assert (verdict.started_at, verdict.ended_at, verdict.applies_from) == (at(LAST, 20), at(LAST, 24), at(LAST, 24))


def test_alarms_are_evaluated_without_scores(early, network, tmp_path, capsys):
    write_labels(network, tmp_path / "labels.csv")
    assert early.cli("evaluate", tmp_path / "labels.csv", "--format", "json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["events"], result["detected"], result["auc_pr"]) == (7, 6, {})
    assert early.cli("evaluate", tmp_path / "labels.csv") == 0
    assert "no scores yet" in capsys.readouterr().out


def test_a_surprise_that_hurt_nobody_is_a_note(early, finished, tmp_path):
    folder = finished.lend_model(early.copy(tmp_path / "copy"))
    folder.run(DAYS[-1:], through="notes")
    surprises = folder.table("notes").query("kind == 'surprise'").set_index("ne").reason
    scores = folder.table("scores").query("ne == 'S0003-1'")
    peak = scores.loc[scores.score.idxmax()]
    assert re.fullmatch(rf"{peak.kpis[0]} was .+ at 2025-04-01 1[123]:00 CEST, expected .+", surprises["S0003-1"])
    assert not surprises[surprises.index.str.startswith("S0001")].str.contains("was 0 ").any(), "those are in alarms"
    assert "S0003-1" not in set(folder.standing()["ne"])
    assert update_notes(folder.work()).rows == 0
    assert surprises["S0003-1"] in words(page(folder).rpartition("</article>")[2].partition('<h2 id="fleet">')[0])
    assert "surprise" not in set(finished.table("notes").kind)
