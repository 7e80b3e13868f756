"""An edit of the configuration does to the stored days what its setting declares."""

import shutil

import numpy as np
import pandas as pd
import pytest

from pipelines.config.days import to_date
from pipelines.training.retraining import retraining_due
from tests.support import DAYS
from tests.test_stored_lake import ARCHIVES, deliver_next_day, unpacked

RATIO = {"formula": "rrc_succ / rrc_att", "bad": "low"}
CORRECTED = {"kpis": {"rrc_success": RATIO | {"bad": "high"}, "users": {"bad": "low"}}, "traffic": "dl_volume"}
NEXT = to_date(DAYS[10])


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """A lake and a model of format 1, after one run."""
    folder = unpacked(ARCHIVES[0], tmp_path_factory.mktemp("upgraded"))
    (folder.path / "outages.csv").write_text("ne,start,end\nS0001-1,2025-03-25 10:00,2025-03-25 14:00\n")
    # Their stored columns are older than today's, so they are no oracle.
    shutil.rmtree(folder.path / "lake/main/forecasts")
    folder.run()
    return folder


@pytest.fixture
def folder(upgraded, tmp_path):
    return upgraded.copy(tmp_path / "copy")


def results(folder, name="scores"):
    return folder.table(name).query("day < @NEXT").reset_index(drop=True).select_dtypes("number")


def assert_same_past(folder, other):
    for name in ("scores", "forecasts"):
        pd.testing.assert_frame_equal(results(folder, name), results(other, name), rtol=1e-3, atol=1e-4, obj=name)


def test_a_corrected_direction_applies_from_the_next_day_and_to_the_past_when_asked(folder, upgraded, tmp_path, caplog):
    always = unpacked(ARCHIVES[0], tmp_path / "always").configure(**CORRECTED)
    for name in ("normals", "scores", "forecasts"):
        shutil.rmtree(always.path / "lake/main" / name)
    deliver_next_day(always)
    always.run()
    assert not np.allclose(results(always).score, results(upgraded).score, rtol=0.01)

    assert not folder.configure(**CORRECTED).run()["scores"].rows
    assert f"`kpis.users.bad` has changed. It applies from {NEXT}" in caplog.text
    assert "kpiwatch models pin --from DAY" in caplog.text
    assert [name for name, outcome in folder.run().items() if outcome.rows] == []
    deliver_next_day(folder)
    assert folder.run()["scores"].computed == {DAYS[10]}
    assert_same_past(folder, upgraded)
    ours, theirs = (f.table("scores").query("day == @NEXT", local_dict={"NEXT": NEXT}) for f in (folder, always))
    np.testing.assert_allclose(ours[["score_quality", "traffic"]], theirs[["score_quality", "traffic"]], rtol=1e-3)

    shutil.rmtree(folder.path / "lake/main/scores")
    folder.run()
    assert_same_past(folder, upgraded)

    assert folder.cli("models", "pin", "--from", to_date(DAYS[0] - 1)) == folder.cli("models", "unpin") == 0
    folder.run()
    assert_same_past(folder, always)


def test_a_corrected_direction_has_the_model_calibrated_anew_once(folder, upgraded):
    assert folder.configure(**CORRECTED, model={"steps": 4}).cli("run") == 0
    assert "'kpis.users.bad'" in folder.table("challenges").verdict.item()
    assert retraining_due(folder.work()) is None
    deliver_next_day(folder)
    folder.run(through="forecasts")
    assert_same_past(folder, upgraded)
    assert set(folder.table("scores").query("day == @NEXT").model_version) == {2}


def test_a_direction_that_is_removed_stays_for_the_days_that_had_it(tmp_path):
    folder = unpacked(ARCHIVES[0], tmp_path).configure(**CORRECTED)
    folder.run(through="scores")
    before = results(folder)
    folder.configure(kpis={"rrc_success": RATIO}, traffic=None).run(through="scores")
    pd.testing.assert_frame_equal(results(folder), before)


def test_what_applies_with_the_next_model_changes_no_stored_result(folder, upgraded, caplog):
    edits = {
        "watch": ["users"],
        "features": ["skewness_users"],
        "labels": "outages.csv",
        "detectors": ["usad"],
        "model": {"seed": 3, "smoothing": 5},
    }
    folder.configure({"shard_nes": 1}, **edits, train={"days": 5, "every": "3d"}, nightly="04:00").run()
    assert_same_past(folder, upgraded)
    assert list(folder.standing().alarm_id) == list(upgraded.standing().alarm_id)
    for setting in [*edits, "train.until", "train.days"]:
        assert f"`{setting}` has changed. It applies with the next model" in caplog.text
    assert "train.every" not in caplog.text


@pytest.mark.parametrize(
    ("setting", "edit", "table"),
    [
        (
            "kpis.rrc_success.formula",
            {"kpis": {"rrc_success": RATIO | {"formula": "1 - rrc_succ / rrc_att"}}},
            "scores",
        ),
        ("feature_window", {"feature_window": 6}, "scores"),
        ("maintenance", {"maintenance": "outages.csv"}, "scores"),
        ("alarms", {"alarms": {"budget": 0.1}}, "thresholds"),
        ("context.parents", {"context": {"path": "cells.csv", "parents": ["region"]}}, "incidents"),
    ],
)
def test_what_recomputes_says_so_once(folder, caplog, setting, edit, table):
    assert folder.configure(**edit).run(through="alarms")[table].rows
    folder.run(through="settings")
    assert caplog.text.count("has changed") == caplog.text.count(f"`{setting}` has changed. Recomputing") == 1
