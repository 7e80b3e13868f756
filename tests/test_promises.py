"""The five promises, on real Delta tables and real Spark."""

import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest

from ml.model.model import Model
from ml.series.grid import DAY_S
from pipelines.config.days import to_date
from pipelines.runtime import work as work_module
from pipelines.simulated import counter_rows, write_exports
from tests.support import DAYS, UNSEEN, Folder, assert_same_results, at, healthy, hours

TABLES = ("readings", "counters", "features", "scores", "alarms", "incidents")


def overlapping(alarms, ne, start, end):
    return alarms[(alarms["ne"] == ne) & (alarms.started_at < end) & (alarms.last_abnormal_at > start)]


class TestSameDataSameAnswer:
    def test_a_rerun_commits_nothing(self, finished):
        before = [finished.delta(name).version() for name in TABLES]
        assert not any(outcome.rows for outcome in finished.run().values())
        assert [finished.delta(name).version() for name in TABLES] == before

    def test_day_by_day_as_files_arrive(self, finished, faulty, tmp_path):
        folder = finished.lend_model(Folder.of_network(tmp_path, faulty, DAYS[:1]))
        for day in DAYS:
            write_exports(faulty, folder.path / "exports", range(day, day + 1))
            folder.run()
        assert_same_results(folder, finished, ["counters", "features", "scores", "forecasts"])
        # In-sample days look ahead, so their alarms are revised as later days arrive.
        for name in ("alarms", "incidents"):
            ours, theirs = (
                rows[rows.started_at > at(UNSEEN[0], 3)] for rows in (folder.table(name), finished.table(name))
            )
            columns = [f"{name[:-1]}_id", "started_at", "raised_at", "cleared_at", "state"]
            assert len(ours) > 1
            assert ours[columns].to_numpy().tolist() == theirs[columns].to_numpy().tolist()

    def test_one_day_a_run_in_other_shards(self, finished, faulty, tmp_path):
        folder = finished.lend_model(Folder.of_network(tmp_path, faulty)).configure({"shard_nes": 5})
        for day in DAYS:
            folder.run(range(day, day + 1))
        assert_same_results(folder, finished)

    def test_the_open_day_grows_by_appends(self, finished, faulty, tmp_path):
        folder = finished.lend_model(Folder.of_network(tmp_path, faulty, DAYS[:-1]))
        folder.run()
        for first in range(0, 24, 6):
            rows = counter_rows(faulty, hours(DAYS[-1], first, first + 6))
            pyarrow.csv.write_csv(rows, folder.path / f"exports/{first}.csv")
            outcomes = folder.run()
            assert [outcomes[name].rows for name in ("counters", "features", "scores")] == [len(rows)] * 3
        assert_same_results(folder, finished)

    @pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
    def test_on_spark_with_its_own_training(self, finished, faulty, tmp_path):
        folder = Folder.of_network(tmp_path, faulty).configure({"spark": "local[2]", "shard_nes": 4})
        folder.run()
        assert list(folder.table("model_versions").checksums) == list(finished.table("model_versions").checksums)
        assert_same_results(folder, finished)


def test_no_look_ahead(finished, faulty, tmp_path):
    changed_from = (UNSEEN[1] - DAYS[0]) * 24 + 7
    values = faulty.values.copy()
    values[:, changed_from:] *= 50
    folder = Folder.of_network(tmp_path, replace(faulty, values=values))
    folder.run()

    for name in ("features", "scores"):
        ours, theirs = (
            rows.select_dtypes("float64").set_index(rows.time) for rows in (folder.table(name), finished.table(name))
        )
        before = ours.index < at(UNSEEN[1], 7)
        np.testing.assert_allclose(ours[before], theirs[before], rtol=1e-4, atol=1e-6)
        assert not np.allclose(ours[~before], theirs[~before], equal_nan=True)
    pd.testing.assert_frame_equal(folder.table("thresholds"), finished.table("thresholds"))
    scores, version = finished.table("scores"), finished.table("model_versions").iloc[0]
    assert (scores.in_sample == (scores.day < to_date(UNSEEN[0]))).all()
    assert version.trained_from < version.validated_from < version.validated_until == to_date(UNSEEN[0])


class TestMissingIsNotZero:
    def test_a_silent_ne_alarms(self, finished):
        scores = finished.table("scores")
        silent = scores[scores.silent]
        assert list(silent.time) == [at(UNSEEN[3], hour) for hour in range(9, 13)]
        assert np.isfinite(scores.score).all()
        assert silent.score.min() > scores.score.quantile(0.99)
        assert len(finished.table("counters")) == len(scores) - 4
        (alarm,) = overlapping(finished.standing(), "S0003-1", at(UNSEEN[3], 9), at(UNSEEN[3], 13)).itertuples()
        assert alarm.summary == "stopped reporting"

    def test_a_null_stays_null_and_is_not_blamed(self, finished, faulty, tmp_path):
        values = faulty.values.copy()
        values[5, -40:-20, faulty.counters.index("dl_volume")] = np.nan
        folder = finished.lend_model(Folder.of_network(tmp_path, replace(faulty, values=values)))
        folder.run()
        rows = folder.table("counters").merge(folder.table("scores"))
        gap = rows[rows.dl_volume.isna()]
        assert len(gap) == 20
        assert not any("dl_volume" in kpis for kpis in gap.kpis)
        assert gap.score.max() < rows.score.quantile(0.995)

    def test_a_stopped_feed_is_one_incident(self, finished, tmp_path):
        network = healthy()
        stopped = network.with_fault("silent", network.nes, hours(UNSEEN[2], 22, 27))
        folder = finished.lend_model(Folder.of_network(tmp_path, stopped))
        folder.run()
        incidents = folder.table("incidents")
        (stop,) = incidents[incidents.kind == "feed_stopped"].itertuples()
        assert (stop.started_at, stop.cleared_at, stop.ne_count) == (at(UNSEEN[2], 22), at(UNSEEN[2], 27), 12)
        assert "stopped reporting" not in set(folder.table("alarms").summary)

    def test_silence_in_the_newest_bin_waits_for_the_grace(self, finished, tmp_path):
        late = healthy().with_fault("silent", ["S0002-2"], hours(DAYS[-1], 23, 24))
        folder = finished.lend_model(Folder.of_network(tmp_path, late))
        folder.run(now_s=DAYS.stop * DAY_S + 600)
        assert not folder.table("scores").silent.any()
        assert folder.table("scores").time.max() == at(DAYS[-1], 23)

        folder.run(now_s=DAYS.stop * DAY_S + 3700)
        assert folder.table("scores").silent.sum() == 1
        assert list(overlapping(folder.table("alarms"), "S0002-2", at(DAYS[-1], 23), at(DAYS.stop, 0)).state) == [
            "active"
        ]
        assert "feed_stopped" not in set(folder.table("incidents").kind)

        folder.run(now_s=DAYS.stop * DAY_S + 4 * 3600)
        incidents = folder.table("incidents")
        assert list(incidents[incidents.kind == "feed_stopped"].state) == ["active"]
        assert folder.table("scores").time.max() == at(DAYS[-1], 23)

    def test_a_score_that_is_not_a_number_alarms(self, finished, tmp_path, monkeypatch):
        score = Model.score

        def broken(model, series):
            scores = score(model, series)
            scores.score[:, -1] = scores.error[:, -1] = np.nan
            return scores

        monkeypatch.setattr(Model, "score", broken)
        folder = finished.lend_model(Folder.of_network(tmp_path, healthy()))
        folder.run(DAYS[-1:])
        assert np.isfinite(folder.table("scores").score).all()
        assert (folder.table("alarms").state == "active").sum() == 12


class TestNothingIsLost:
    """Killed runs are in `test_faults.py`."""

    def test_readings_outlive_their_files(self, finished, tmp_path):
        folder = finished.copy(tmp_path / "copy")
        shutil.rmtree(folder.path / "exports")
        for name in ("counters", "features", "scores", "alarms", "incidents", "elements", "feed"):
            shutil.rmtree(folder.path / "lake/main" / name)
        folder.run()
        assert_same_results(folder, finished)


def test_memory_follows_the_shard(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(work_module, "_VALUES_PER_SHARD", 100_000)
    monkeypatch.setattr("pipelines.training.windows._TRAIN_VALUES", 20_000)
    monkeypatch.setattr("pipelines.training.windows._VALIDATION_VALUES", 10_000)

    def peak(sites):
        folder = Folder.of_network(tmp_path / str(sites), healthy(sites))
        folder.run(through="elements")
        tracemalloc.start()
        try:
            folder.run(through="windows")
            shutil.rmtree(folder.path / "lake/main/feature_library")
            finished.lend_model(folder).run(DAYS[-3:], "scores")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(64) < 1.5 * peak(8)
