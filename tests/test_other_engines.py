"""Promise 7: the next run mends what another engine has done to a computed table, and loses no other row."""

import pandas as pd
import pytest

from tests.support import UNSEEN, Folder, assert_same_results, at

BY_DAY = ["counters", "features", "normals", "scores", "forecasts"]


@pytest.fixture(scope="module")
def sharded(finished, faulty, tmp_path_factory):
    """Each day of each table has several files, and the last holds one NE alone."""
    folder = finished.lend_model(Folder.of_network(tmp_path_factory.mktemp("sharded"), faulty))
    folder.configure({"shard_nes": len(faulty.nes) - 1}).run()
    return folder


@pytest.fixture
def folder(sharded, tmp_path):
    return sharded.copy(tmp_path / "copy")


def test_optimize_and_vacuum_change_no_result(folder, sharded):
    for name in BY_DAY:
        assert folder.delta(name).optimize.compact()["numFilesRemoved"], name
    for log in (folder.path / "lake/main").glob("*/_delta_log"):
        # Unlike compaction, this rewrites a lone file too.
        table = folder.delta(log.parent.name)
        column = next(field.name for field in table.schema().fields if field.name != "day")
        table.update({column: f'"{column}"'})
        table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert folder.cli("run") == 0
    assert_same_results(folder, sharded)
    for name in ("readings", "model_versions", "thresholds", "context", "feature_library"):
        assert len(folder.table(name)) == len(sharded.table(name)), name
    assert not any(outcome.rows for outcome in folder.run().values())


@pytest.mark.parametrize("ne", ["S0001-1", "S0004-3"], ids=["part of a file", "a whole file"])
def test_deleted_rows_come_back(folder, sharded, ne):
    for name in (*BY_DAY, "elements"):
        assert folder.delta(name).delete(f"ne = '{ne}'")["num_removed_files"], name
    folder.run()
    assert_same_results(folder, sharded)
    pd.testing.assert_frame_equal(folder.table("elements"), sharded.table("elements"))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("scores", {"score": "0.0"}),
        ("alarms", {"severity": "'warning'"}),
        ("incidents", {"severity": "'warning'"}),
        ("drift", {"nes": "1"}),
        ("feed", {"ne_count": "1"}),
        ("checks", {"passed": "false"}),
    ],
)
def test_an_update_is_undone(folder, sharded, name, change):
    folder.delta(name).update(change)
    folder.run()
    assert_same_results(folder, sharded, {name, "alarms", "incidents"})


def test_readings_that_are_deleted_stay_deleted_and_later_tables_follow(folder, sharded):
    folder.delta("readings").delete("ne = 'S0004-3'")
    folder.delta("readings").delete(f"ne = 'S0002-1' and time < '{at(UNSEEN[0], 0).isoformat()}'")
    folder.run()
    counters = sharded.table("counters")
    gone = (counters["ne"] == "S0004-3") | (counters["ne"] == "S0002-1") & (counters.time < at(UNSEEN[0], 0))
    pd.testing.assert_frame_equal(folder.table("counters"), counters[~gone].reset_index(drop=True))
    assert folder.table("scores").query("ne == 'S0002-1'").time.min() == at(UNSEEN[0], 0)
    assert "S0004-3" not in {*folder.table("scores")["ne"], *folder.standing()["ne"]}
