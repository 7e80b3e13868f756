import pandas as pd
import pytest

from pipelines.config.errors import ConfigError, InputError
from pipelines.ingest.discovery import find_files
from pipelines.ingest.names import CounterNames, plain_name
from tests.support import Folder

HEADER = "time,ne,RRC.Succ,RRC.Att\n"


def counters(folder):
    folder.run(through="counters")
    rows = folder.table("counters").drop(columns="day")
    rows["time"] = rows.time.dt.strftime("%d %H")
    return rows.astype(object).where(rows.notna(), None).to_numpy().tolist()


def test_csv_and_parquet_give_the_same_counters(tmp_path):
    text, binary = Folder(tmp_path / "csv"), Folder(tmp_path / "parquet")
    path = text.write("a.csv", HEADER + "2025-03-02 01:00:00,007,9,10\n2025-03-02 00:00:00,007,,4\n")
    binary.write("a.parquet", pd.read_csv(path, dtype={"ne": str}, parse_dates=["time"]).to_parquet())
    assert counters(text) == counters(binary) == [["007", "02 00", None, 4], ["007", "02 01", 9, 10]]


def test_a_zero_denominator_gives_null(tmp_path):
    kpis = {"success": {"formula": "RRC.Succ / rrc_att"}, "percent": {"formula": "100 * success"}}
    folder = Folder(tmp_path, kpis=kpis)
    folder.write("a.csv", HEADER + "2025-03-02T00:00:00,a,0,0\n2025-03-02T01:00:00,a,3,4\n")
    assert counters(folder) == [["a", "02 00", 0, 0, None, None], ["a", "02 01", 3, 4, 0.75, 75]]


def test_a_changed_formula_is_applied_to_the_stored_readings(tmp_path):
    folder = Folder(tmp_path, kpis={"kpi": {"formula": "rrc_succ / rrc_att"}})
    path = folder.write("a.csv", HEADER + "2025-03-02T01:00:00,a,3,4\n")
    counters(folder)
    path.unlink()
    assert counters(folder.configure(kpis={"kpi": {"formula": "rrc_att - rrc_succ"}})) == [["a", "02 01", 3, 4, 1]]


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_the_file_modified_last_wins_for_each_counter(tmp_path, order):
    files = {
        "old": (HEADER + "2025-03-02T00:00:00,a,1,2\n", 1_750_000_000),
        "new": ("time,ne,RRC.Att\n2025-03-02T00:00:00,a,5\n", 1_750_000_001),
    }
    folder = Folder(tmp_path)
    for name in order:
        folder.write(f"{name}.csv", *files[name])
        rows = counters(folder)
    assert folder.table("counters")[["rrc_succ", "rrc_att"]].to_numpy().tolist() == [[1, 5]]
    assert len(rows) == 1


def test_content_seen_again_changes_nothing(tmp_path):
    folder, wrong = Folder(tmp_path), HEADER + "2025-03-02T00:00:00,a,1,2\n"
    folder.write("a.csv", wrong, 1_750_000_000)
    folder.write("b.csv", HEADER + "2025-03-02T00:00:00,a,7,8\n", 1_750_000_001)
    before = counters(folder)
    folder.write("copy of a.csv", wrong, 1_750_000_002)
    assert counters(folder) == before == [["a", "02 00", 7, 8]]
    assert len(folder.table("readings")) == 2
    assert sorted(folder.table("files").status) == ["copy", "read", "read"]


def test_files_are_read_again_when_their_settings_are_mended(tmp_path):
    folder = Folder(tmp_path)
    folder.write("a.csv", HEADER + "04/03/2025 05:00,a,1,2\n")
    for order, when in ("mdy", "03 05"), ("dmy", "04 05"), ("mdy", "03 05"):
        source = folder.domain["source"] | {"date_order": order}
        assert counters(folder.configure(source=source)) == [["a", when, 1, 2]]


def test_hours_that_start_at_half_past_keep_their_time(tmp_path):
    folder = Folder(tmp_path, timezone="Asia/Kolkata")
    folder.write("a.csv", HEADER + "2025-03-02T05:00:00,a,1,2\n2025-03-02T06:00:00,a,3,4\n")
    folder.run(through="counters")
    assert list(folder.table("counters").time.dt.strftime("%d %H:%M")) == ["01 23:30", "02 00:30"]


def test_a_refused_file_leaves_the_others_and_is_read_once_mended(tmp_path):
    folder = Folder(tmp_path)
    folder.write("good.csv", HEADER + "2025-03-02T00:00:00,a,1,2\n")
    folder.write("bad.csv", "when,ne,RRC.Succ,RRC.Att\n2025-03-02T01:00:00,a,3,4\n")
    for _ in range(2):
        (problem,) = folder.run(through="counters")["readings"].checks["files_are_read"]
        assert "bad.csv" in problem
        assert "'time'" in problem
    assert sorted(folder.table("files").status) == ["read", "refused"]
    folder.write("bad.csv", HEADER + "2025-03-02T01:00:00,a,3,4\n")
    assert len(counters(folder)) == 2


def test_a_stamp_in_the_future_is_refused_alone(tmp_path):
    folder = Folder(tmp_path)
    folder.write("a.csv", HEADER + "2025-03-02T00:00:00,a,1,2\n2125-03-02T00:00:00,a,3,4\n")
    (problem,) = folder.run(through="counters")["readings"].checks["files_are_read"]
    assert "in the future" in problem
    assert counters(folder) == [["a", "02 00", 1, 2]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kpis": {"kpi": {"formula": "rrc_suc / 2"}}}, r"kpis.kpi: no file has had .*Did you mean 'rrc_succ'"),
        ({"kpis": {"rrc_att": {"formula": "rrc_succ"}}}, "kpis.rrc_att: the files have a counter of that name"),
        ({"source": {"path": "nowhere/*.csv", "time": "time", "ne": "ne"}}, "source.path: no file matches"),
        ({"context": {"path": "cells.csv"}}, "context.path: there is no file"),
    ],
)
def test_settings_that_do_not_fit_the_files(tmp_path, settings, message):
    folder = Folder(tmp_path, **settings)
    folder.write("a.csv", HEADER + "2025-03-02T00:00:00,a,1,2\n")
    with pytest.raises(ConfigError, match=message):
        folder.run(through="counters")


def test_an_inventory_that_contradicts_itself_is_refused(tmp_path):
    folder = Folder(tmp_path, context={"path": "cells.csv"})
    folder.write("a.csv", HEADER + "2025-03-02T00:00:00,a,1,2\n")
    (tmp_path / "cells.csv").write_text("ne,site\na,x\na,y\n")
    with pytest.raises(InputError, match=r"cells\.csv: NE 'a' has two rows"):
        folder.run(through="context")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("in [1]/*.csv", ["B.CSV", "a.csv"]),
        ("in [1]/**/*.csv", ["B.CSV", "a.csv", "c.csv"]),
        ("in [1]/*/?.csv", ["c.csv"]),
        ("in [1]", ["B.CSV", "a.csv", "c.csv", "d.txt"]),
        ("**/a.csv", ["a.csv"]),
    ],
)
def test_patterns(tmp_path, pattern, expected):
    for name in ("a.csv", "B.CSV", "x/c.csv", "d.txt", ".hidden.csv", "~$open.csv", "e.csv.part", "../lake/a.csv"):
        (tmp_path / "in [1]" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in [1]" / name).touch()
    found = find_files(pattern, tmp_path, str(tmp_path / "lake"))
    assert sorted(file.uri.rpartition("/")[2] for file in found) == expected


def test_counters_never_share_a_column():
    assert [plain_name(name) for name in ("L.RRC.Att", "1526726659", "Time", "Débit (%)")] == [
        "l_rrc_att",
        "c_1526726659",
        "c_time",
        "debit",
    ]
    originals = ["Drops (%)", "Drops", "上行流量", "下行流量"]
    columns = CounterNames().assign(originals)
    assert len(set(columns)) == 4
    assert columns[1] == "drops"
    assert CounterNames().assign(originals[::-1]) == columns[::-1]


def test_a_rolling_export_under_one_name_loses_no_earlier_reading(tmp_path):
    folder = Folder(tmp_path)
    folder.write("latest.csv", HEADER + "2025-03-02T00:00:00,a,1,2\n2025-03-02T01:00:00,a,3,4\n", 1_750_000_000)
    counters(folder)
    folder.write("latest.csv", HEADER + "2025-03-02T01:00:00,a,3,5\n2025-03-02T02:00:00,a,6,7\n", 1_750_000_001)
    assert counters(folder) == [["a", "02 00", 1, 2], ["a", "02 01", 3, 5], ["a", "02 02", 6, 7]]


def test_counters_may_appear_and_vanish(tmp_path):
    folder = Folder(tmp_path)
    folder.write("a.csv", "time,ne,old\n2025-03-02T00:00:00,a,1\n")
    counters(folder)
    folder.write("b.csv", "time,ne,new\n2025-03-03T00:00:00,a,2\n")
    assert counters(folder) == [["a", "02 00", 1, None], ["a", "03 00", None, 2]]
