import logging
from dataclasses import replace

import pyarrow.csv
import pytest

from ml.series.grid import DAY_S
from pipelines.operations.notifying.outbox import announce_failure, deliver, notify
from pipelines.simulated import counter_rows
from tests.receivers import mail_server, webhook
from tests.support import DAYS, Folder, healthy, hours

LAST = DAYS[-1]
SILENT = "<b>S</b>\x1b[x](y)"


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(scope="module")
def network():
    network = healthy()
    network = replace(network, nes=[SILENT, *network.nes[1:]])
    return network.with_fault("silent", [SILENT], hours(LAST, 8, 12))


@pytest.fixture(scope="module")
def until_last_day(finished, network, tmp_path_factory):
    folder = finished.lend_model(Folder.of_network(tmp_path_factory.mktemp("quiet"), network, DAYS[:-1]))
    folder.configure(source=folder.domain["source"] | {"grace": "0s"}).run(through="alarms")
    return folder


@pytest.fixture
def folder(until_last_day, hook, tmp_path):
    return until_last_day.copy(tmp_path / "copy").configure({"notify": {"noc": {"url": hook.url, "severity": "minor"}}})


def arrive(folder, network, first, stop, name=None):
    pyarrow.csv.write_csv(counter_rows(network, hours(LAST, first, stop)), folder.path / f"exports/{name or first}.csv")
    folder.run(DAYS[-1:], "notifications", now_s=LAST * DAY_S + stop * 3600)


def of_silence(hook):
    return [event for event in hook.events if "stopped reporting" in event["title"]]


def test_an_incident_is_raised_escalated_cleared_and_withdrawn_once_each(folder, network, hook):
    for first, stop in (0, 9), (9, 11), (11, 12), (12, 18):
        arrive(folder, network, first, stop)
    arrive(folder, replace(healthy(), nes=network.nes), 0, 18, "late")
    notify(folder.work(LAST * DAY_S + 18 * 3600))
    events = of_silence(hook)
    kinds = [event["title"].split()[3] for event in events]
    assert [kind for kind in kinds if kind != "escalated:"] == ["raised:", "cleared:", "withdrawn:"]
    assert kinds[1] == "escalated:"
    incident = folder.table("incidents").query("summary.str.contains('stopped reporting')").incident_id.item()
    assert [event["id"] for event in events] == [f"{incident}.{number + 1}" for number in range(len(events))]
    assert all(event["message"].endswith(event["id"]) for event in events)


def test_events_wait_in_order_while_the_receiver_is_down(folder, network, hook, caplog):
    hook.down = True
    with caplog.at_level(logging.INFO):
        arrive(folder, network, 0, 9)
        arrive(folder, network, 9, 18)
    assert "notify.noc did not take" in caplog.text
    assert "secret-token" not in caplog.text
    hook.down = False
    assert [deliver(folder.work(DAYS.stop * DAY_S)) for _ in range(2)] == [0, 0]
    assert [event["title"].split()[3] for event in of_silence(hook)] == ["raised:", "cleared:"]
    assert sorted(event["id"] for event in hook.events) == sorted(folder.table("notifications").event_id)


@pytest.mark.parametrize("deleted", ["true", "number = 1", "kind = 'raised'"])
def test_deleted_events_are_not_sent_again_and_later_ones_are(folder, network, hook, deleted):
    arrive(folder, network, 0, 9)
    folder.delta("notifications").delete(deleted)
    folder.delta("notifications").optimize.compact()
    notify(folder.work(LAST * DAY_S + 9 * 3600))
    arrive(folder, network, 9, 18)
    assert [event["title"].split()[3] for event in of_silence(hook)] == ["raised:", "cleared:"]
    assert len({event["id"] for event in hook.events}) == len(hook.events) == len(folder.table("deliveries"))


def test_a_waiting_event_that_is_deleted_is_never_sent(folder, network, hook):
    hook.down = True
    arrive(folder, network, 0, 9)
    assert folder.delta("notifications").delete("kind = 'raised'")["num_deleted_rows"]
    hook.down = False
    notify(folder.work(LAST * DAY_S + 9 * 3600))
    assert not hook.events


def test_mail_is_filtered_by_severity_and_names_stay_text(folder, network, hook, monkeypatch):
    with mail_server() as mailbox:
        monkeypatch.setenv("NOC_MAIL", mailbox.url)
        receivers = {
            "mail": {"url": "$NOC_MAIL", "severity": "minor"},
            "boss": {"url": hook.url, "severity": "critical"},
        }
        arrive(folder.configure({"notify": receivers}), network, 0, 9)
    (mail,) = (mail for mail in mailbox if "stopped reporting" in mail["Subject"])
    assert r"<b>S</b>\x1b[x](y)" in mail["Subject"]
    assert mail.get_content_type() == "text/plain"
    assert not of_silence(hook)


def test_old_days_send_nothing_but_the_heartbeat(finished, hook, tmp_path):
    settings = {"notify": {"noc": {"url": hook.url, "severity": "warning"}}, "heartbeat": f"http://{hook.address}/beat"}
    folder = finished.copy(tmp_path / "copy").configure(settings)
    folder.run()
    assert len(folder.standing("incidents")) > 1
    assert (hook.events, hook.fetched) == ([], ["/beat"])


def test_a_stopped_feed_is_told(folder, network, hook):
    arrive(folder, network, 0, 6)
    folder.run(DAYS[-1:], "notifications", now_s=DAYS.stop * DAY_S)
    assert sum("no readings from exports" in event["title"] for event in hook.told("raised")) == 1


def test_a_failed_run_is_told_once_a_day(hook, tmp_path):
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:1], kpis={"kpi": {"formula": "user * 2"}})
    folder.configure({"notify": {"noc": {"url": hook.url, "severity": "critical"}}})
    assert [folder.cli("run") for _ in range(2)] == [2, 2]
    (event,) = hook.told("failed")
    assert "Did you mean 'users'" in event["message"]


def test_a_failure_is_told_although_the_lake_cannot_be_written(hook, tmp_path):
    folder = Folder(tmp_path).configure({"notify": {"noc": {"url": hook.url}}})
    (tmp_path / "lake").mkdir()
    (tmp_path / "lake/main").write_text("in the way")
    for _ in range(2):
        announce_failure(folder.work(), "scores", "No space left on device.")
    assert len(hook.told("failed")) == 1


def test_a_wrong_url_is_refused_without_being_shown(tmp_path, capsys):
    assert Folder(tmp_path).configure({"notify": {"noc": {"url": "hunter2"}}}).cli("alarms") == 2
    said = capsys.readouterr().err
    assert "notify.noc.url: not a URL" in said
    assert "hunter2" not in said
