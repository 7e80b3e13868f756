"""A backfill and a live run, with the other run let in at the worst moment."""

import pyarrow.csv

from pipelines.config.days import to_date
from pipelines.lake.delta import Table
from pipelines.runtime import refresh
from pipelines.scoring.shards import Scoring
from pipelines.simulated import counter_rows, write_exports
from pipelines.training.retraining import retraining_due
from tests.support import DAYS, UNSEEN, Folder, assert_same_results, at, hours


def once_after(monkeypatch, owner, method, when, interlude):
    original = getattr(owner, method)

    def interrupted(self, *arguments, **options):
        result = original(self, *arguments, **options)
        if when(self):
            monkeypatch.setattr(owner, method, original)
            interlude()
        return result

    monkeypatch.setattr(owner, method, interrupted)


def test_days_that_another_run_writes_between_two_commits_are_not_written_twice(
    finished, faulty, tmp_path, monkeypatch
):
    folder = finished.lend_model(Folder.of_network(tmp_path, faulty))
    monkeypatch.setattr(refresh, "_DAYS_PER_COMMIT", 8)
    once_after(monkeypatch, Table, "commit", lambda table: table.spec.name == "scores", lambda: folder.run(DAYS[-2:]))
    folder.run()
    assert_same_results(folder, finished, ["counters", "features", "scores", "forecasts"])


def test_a_backfill_does_not_take_back_what_a_live_run_has_added(finished, faulty, tmp_path, monkeypatch):
    def arrive(first, stop):
        pyarrow.csv.write_csv(counter_rows(faulty, hours(DAYS[-1], first, stop)), tmp_path / f"exports/{first}.csv")

    def live_run():
        arrive(12, 24)
        folder.run(DAYS[-1:], "scores")

    folder = finished.lend_model(Folder.of_network(tmp_path, faulty, DAYS[:-1]))
    arrive(0, 12)
    once_after(monkeypatch, Scoring, "__init__", lambda _: True, live_run)
    folder.run(through="scores")
    assert_same_results(folder, finished, ["scores"])


def test_older_days_loaded_later_neither_retrain_nor_rename_an_alarm(finished, faulty, tmp_path):
    folder = Folder.of_network(tmp_path, faulty, DAYS[5:], start=str(to_date(DAYS[5])))
    folder.run()
    before = folder.standing().query(
        "severity == 'critical' and started_at >= @unseen", local_dict={"unseen": at(UNSEEN[0], 0)}
    )
    write_exports(faulty, tmp_path / "exports", DAYS[:5])
    folder.configure(start=str(to_date(DAYS[0]))).run()
    assert len(folder.table("scores")) == len(finished.table("scores"))
    assert len(before) >= 4
    assert set(before.alarm_id) <= set(folder.standing().alarm_id)
    assert list(folder.table("model_versions").model_version) == [1]
    assert retraining_due(folder.work()) is None
