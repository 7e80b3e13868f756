import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipelines.config.errors import BlockedError, ConfigError
from pipelines.counters import build as counters
from tests.support import Folder


@pytest.fixture
def rows():
    index = pd.MultiIndex.from_product([pd.date_range("2025-03-02", periods=72, freq="h"), list("abcdefghij")])
    values = np.random.default_rng(0).integers(1, 100, (720, 3)) * [1.0, 1, -1]
    return pd.DataFrame(values, index.set_names(["time", "ne"]), ["Calls", "Drops", "dBm"]).reset_index()


def flagged(folder):
    folder.run(through="counters")
    return {(str(row.day), row.check) for row in folder.table("checks").itertuples() if not row.passed}


def last_day(rows):
    return rows.time >= "2025-03-04"


DAMAGE = {
    "ranges": lambda rows: rows.assign(Calls=rows.Calls.mask(rows.index == 700, -5)),
    "null_share": lambda rows: rows.assign(Drops=rows.Drops.mask(last_day(rows))),
    "coverage": lambda rows: rows[~(last_day(rows) & (rows["ne"] > "g"))],
    "freshness": lambda rows: rows[rows.time != "2025-03-04 05:00"],
}


def test_sound_days_pass_every_check(tmp_path, rows):
    folder = Folder(tmp_path)
    folder.write("a.csv", rows.to_csv(index=False))
    assert flagged(folder) == set()
    assert len(folder.table("checks")) == 3 * 7


@pytest.mark.parametrize("check", DAMAGE)
def test_a_flagged_day_is_stored_unchanged(tmp_path, rows, check):
    folder, damaged = Folder(tmp_path), DAMAGE[check](rows).sort_values(["ne", "time"])
    folder.write("a.csv", damaged.to_csv(index=False))
    assert flagged(folder) == {("2025-03-04", check)}
    np.testing.assert_array_equal(folder.table("counters")[["calls", "drops"]], damaged[["Calls", "Drops"]])


def test_repeated_keys_block_the_commit(tmp_path, rows, monkeypatch):
    folder, summarise = Folder(tmp_path), counters.summarise
    folder.write("a.csv", rows.to_csv(index=False))
    monkeypatch.setattr(counters, "summarise", lambda table, grid: summarise(pa.concat_tables([table] * 2), grid))
    with pytest.raises(BlockedError, match=r"2025-03-02 was not committed, because .* keys"):
        folder.run(through="counters")
    assert folder.table("counters").empty
    monkeypatch.undo()
    assert flagged(folder) == set()


def test_a_users_expectation_reaches_stored_days_without_rewriting_them(tmp_path, rows):
    folder = Folder(tmp_path)
    folder.write("a.csv", rows.assign(Calls=rows.Calls.mask(rows.index == 300, 500)).to_csv(index=False))
    assert flagged(folder) == set()
    version = folder.delta("counters").version()
    between = {"expect": "expect_column_values_to_be_between", "column": "Calls", "max_value": 100}
    mean = {"expect": "expect_column_mean_to_be_between", "column": "dBm", "min_value": -99, "max_value": -1}
    assert flagged(folder.configure(checks=[between, mean])) == {("2025-03-03", "configured")}
    assert folder.delta("counters").version() == version


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"expect": "expect_miracles", "column": "calls"}, "expect_miracles"),
        ({"expect": "expect_column_values_to_be_between", "column": "cals", "max_value": 1}, "Did you mean 'calls'"),
        ({"expect": "expect_column_values_to_be_between", "column": "calls", "most": 1}, "most"),
    ],
)
def test_a_wrong_expectation_is_explained(tmp_path, rows, check, message):
    folder = Folder(tmp_path, checks=[check])
    folder.write("a.csv", rows.to_csv(index=False))
    with pytest.raises(ConfigError, match=rf"checks\.1: .*{message}"):
        folder.run(through="counters")


def test_a_flag_shows_in_dagster_and_fails_no_run(tmp_path, rows, capsys):
    folder = Folder(tmp_path)
    folder.write("a.csv", DAMAGE["ranges"](rows).to_csv(index=False))
    assert folder.cli("run", "--through", "counters") == 0
    assert "2025-03-04: calls is negative" in capsys.readouterr().err
