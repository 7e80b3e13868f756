"""`keep` deletes old rows, and costs no result."""

import shutil

import pandas as pd
import pyarrow.csv
import pytest

from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.simulated import counter_rows, write_exports
from tests.support import FIRST, GRID, Folder, at, hours

DAYS = range(FIRST, FIRST + 52)
OLDEST, MIDDLE, NEWEST = DAYS[:14], DAYS[14:20], DAYS[20:]
COMPUTED = ["counters", "features", "normals", "scores", "forecasts"]


@pytest.fixture(scope="module")
def network():
    network = simulate(GRID, DAYS, 1, seed=0)
    network = network.with_fault("dead", network.nes[:1], hours(OLDEST[12], 9, 14))
    return network.with_fault("dead", network.nes[1:2], hours(MIDDLE[2], 9, 14))


def folder_for(path, network, finished, days=None):
    return finished.lend_model(Folder.of_network(path, network, days, train={"until": "2025-03-28", "days": 11}))


@pytest.fixture(scope="module")
def whole(network, finished, tmp_path_factory):
    folder = folder_for(tmp_path_factory.mktemp("whole"), network, finished)
    folder.run()
    return folder


def keeping(*tables):
    return dict.fromkeys(tables, "30d")


def outages(folder):
    alarms = folder.standing()
    return {(alarm.ne, alarm.started_at) for alarm in alarms[alarms.severity == "critical"].itertuples()}


def test_a_wrong_stamp_deletes_nothing(network, finished, tmp_path):
    folder = folder_for(tmp_path, network, finished, DAYS[:8]).configure(keep=keeping("readings"))
    pyarrow.csv.write_csv(counter_rows(network, hours(DAYS[-1], 0, 1)).slice(0, 1), tmp_path / "exports/typo.csv")
    folder.run()
    assert len(folder.table("readings")) == 3 * 24 * 8 + 1


@pytest.mark.parametrize(
    ("keep", "files_come_first"), [(keeping("counters", "features", "normals"), False), (keeping("readings"), True)]
)
def test_a_month_between_deleted_days_and_kept_ones_is_computed(
    network, finished, whole, tmp_path, keep, files_come_first
):
    folder = folder_for(tmp_path, network, finished, None if files_come_first else NEWEST).configure(keep=keep)
    for days in (NEWEST, OLDEST, MIDDLE):
        if not files_come_first:
            write_exports(network, tmp_path / "exports", days)
        folder.run(days)
    folder.run()
    assert {folder.table(name).day.min() for name in keep} == {to_date(DAYS[-30])}
    assert list(folder.table("scores").score) == pytest.approx(list(whole.table("scores").score), rel=1e-3)
    assert outages(folder) == outages(whole) >= {(network.nes[1], at(MIDDLE[2], 9))}


@pytest.mark.parametrize("kept", ["normals", "readings"])
def test_a_slim_backup_restores_whole(whole, tmp_path, kept):
    folder = whole.copy(tmp_path / "copy").configure(keep=keeping(kept))
    inventory = folder.path / "cells.csv"
    inventory.write_text(inventory.read_text().replace('"S0001"', '"S0009"', 1))
    folder.run()
    before = {name: folder.table(name) for name in ("context", "counters", "scores", "alarms")}
    assert before["context"].valid_from.nunique() == 2

    shutil.rmtree(folder.path / "exports")
    # As the manual says, counters that have outlived their readings belong in the backup.
    for name in COMPUTED[kept == "readings" :]:
        shutil.rmtree(folder.path / "lake/main" / name)
    folder.run()
    pd.testing.assert_frame_equal(folder.table("context"), before.pop("context"))
    for name, rows in before.items():
        columns = list(rows.select_dtypes(["number", "str", "datetimetz", "bool"]))
        pd.testing.assert_frame_equal(folder.table(name)[columns], rows[columns], rtol=1e-3, atol=1e-5, obj=name)


def test_results_whose_readings_and_counters_are_gone_outlive_any_edit(whole, tmp_path):
    folder = whole.copy(tmp_path / "copy").configure(keep=keeping("readings", "counters"))
    folder.run()
    for name in ("readings", "counters", "scores", "housekeeping"):
        folder.delta(name).optimize.compact()
    for name in ("readings", "counters"):
        folder.delta(name).delete(f"day < '{to_date(DAYS[-30])}'")
    for name in ("housekeeping", "alarms"):
        folder.delta(name).update({"started_at": "started_at"})
    folder.run()
    assert list(folder.table("scores").score) == pytest.approx(list(whole.table("scores").score), rel=1e-3)
    assert list(folder.standing().alarm_id) == list(whole.standing().alarm_id)
