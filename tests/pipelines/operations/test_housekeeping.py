import os
import time

import pandas as pd
import pyarrow.csv
import pytest

from ml.series.grid import DAY_S
from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.feedback.verdicts import add_verdicts
from pipelines.lake.records import VerdictRow
from pipelines.lake.tables import COUNTERS, VERDICTS
from pipelines.operations import housekeeping
from pipelines.simulated import counter_rows, write_exports
from tests.support import DAYS, FIRST, GRID, Folder, assert_same_results, hours


def test_a_day_that_came_by_the_hour_ends_in_as_few_files_as_one_that_came_at_once(finished, faulty, tmp_path):
    folder = finished.lend_model(Folder.of_network(tmp_path, faulty, DAYS[:-2]))
    for first in range(0, 24, 2):
        rows = counter_rows(faulty, hours(DAYS[-2], first, first + 2))
        pyarrow.csv.write_csv(rows, tmp_path / f"exports/{first}.csv")
        folder.run(DAYS[-2:-1], "features")
    write_exports(faulty, tmp_path / "exports", DAYS[-1:])
    folder.run()
    for name in ("readings", "counters", "features"):
        ours, theirs = (
            sum(str(to_date(DAYS[-2])) in uri for uri in f.delta(name).file_uris()) for f in (folder, finished)
        )
        assert ours == theirs, name
    assert len(folder.table("readings")) == len(finished.table("readings"))
    assert_same_results(folder, finished)


def test_appends_are_merged_and_lose_nothing(tmp_path):
    folder = Folder(tmp_path)
    for number in range(40):
        add_verdicts(folder.work(), [VerdictRow(kind="retire", ne=f"N{number}", started_at=number)])
    assert len(folder.work().table(VERDICTS).snapshot.files) < 10
    assert sorted(folder.table("verdicts").verdict_id) == list(range(1, 41))


def test_vacuum_spares_readers_and_writers_and_deletes_no_row(finished, tmp_path, monkeypatch):
    folder = finished.copy(tmp_path / "copy")
    root = folder.path / "lake/main/counters"
    for path in root.glob("day=*/*"):
        os.utime(path, (1e9, 1e9))
    reader = folder.work().table(COUNTERS).snapshot
    folder.configure(kpis={"twice": {"formula": "2 * users"}}).run(through="counters")
    of_a_failed_run, uncommitted = (root / f"day={to_date(FIRST)}/{name}.parquet" for name in ("old", "new"))
    uncommitted.touch(), of_a_failed_run.touch(), os.utime(of_a_failed_run, (1e9, 1e9))

    housekeeping.keep_house(folder.work(time.time() + DAY_S))
    assert (uncommitted.exists(), of_a_failed_run.exists()) == (True, False)
    assert len(reader.read()) == len(finished.table("counters"))

    monkeypatch.setattr(housekeeping, "grace_hours", lambda work: 0)
    housekeeping.keep_house(folder.work(time.time() + 2 * DAY_S))
    assert len(list(root.glob("day=*/*"))) == len(folder.delta("counters").file_uris())
    assert not folder.configure(kpis={}).run()["readings"].rows, "the ledger's mark outlives the checkpoint"
    assert_same_results(folder, finished, ["scores", "alarms"])
    assert len(folder.table("readings")) == len(finished.table("readings"))


def test_retention_deletes_old_rows_and_changes_no_result(finished, tmp_path):
    days = range(FIRST, FIRST + 36)
    network = simulate(GRID, days, 1, seed=0)
    network = network.with_fault("dead", network.nes[:1], hours(days[3], 9, 14))
    whole = finished.lend_model(Folder.of_network(tmp_path / "whole", network, days[:-1]))
    whole.run()
    keep = dict.fromkeys(["readings", "counters", "features", "normals", "scores", "forecasts"], "30d")
    short = whole.copy(tmp_path / "short").configure(keep=keep, train=whole.domain["train"] | {"days": 11})
    short.run()
    assert {short.table(name).day.min() for name in keep} == {to_date(days[5])}

    before = short.table("alarms").query("started_at < '2025-04-06 00:00Z'")
    assert len(before)
    late = counter_rows(network, hours(days[2], 0, 3))
    for folder in (whole, short):
        write_exports(network, folder.path / "exports", days[-1:])
        pyarrow.csv.write_csv(late, folder.path / "exports/late.csv")
        # Giving up `keep`, a late file, an earlier start and a new rule each reach into the deleted days.
        folder.configure(keep={}, start="2025-02-01", alarms={"budget": 1}).run()
    pd.testing.assert_frame_equal(
        short.table("alarms").query("alarm_id in @before.alarm_id").reset_index(drop=True),
        before.reset_index(drop=True),
    )
    ours, theirs = (folder.table("scores").query("time >= '2025-03-22 00:00Z'").score for folder in (short, whole))
    assert list(ours) == pytest.approx(list(theirs), rel=1e-3)
    assert set(short.standing("incidents").kind) == set(whole.standing("incidents").kind)


@pytest.mark.parametrize(
    ("keep", "message"),
    [({"scores": "7d"}, "30d or more"), ({"counters": "40d"}, "reads 49 days of counters"), ({"files": "90d"}, "keep")],
)
def test_a_retention_that_would_spoil_results_is_refused(tmp_path, capsys, keep, message):
    assert Folder(tmp_path, keep=keep).cli("run") == 2
    assert message in capsys.readouterr().err
