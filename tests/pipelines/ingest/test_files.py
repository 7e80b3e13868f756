"""Files that are replaced, retracted, restored or early; edits of a source; other engines on the tables of record."""

import csv
import io
import json
import shutil
from contextlib import suppress

import pandas as pd
import pytest

from pipelines.config.days import to_date
from pipelines.config.errors import ConfigError
from pipelines.counters import build as counters_step
from pipelines.ingest import compaction, readings
from pipelines.ingest.elements import Elements
from pipelines.lake.delta import ConflictError
from pipelines.operations.arrivals import look_for_arrivals
from tests.pm_xml import meas_info, pm_file
from tests.support import DAYS, Folder, assert_same_results
from tests.test_stored_lake import ARCHIVES, unpacked

THEN = 1_750_000_000
SOURCE = {"path": "exports", "time": "time", "ne": "ne"}


def export(*rows):
    """Each row is `day hour ne value`, in March 2025."""
    return "time,ne,att\n" + "".join("2025-03-{}T{}:00:00,{},{}\n".format(*row.split()) for row in rows)


def instant(day, hour):
    return pd.Timestamp(2025, 3, day, hour, tz="UTC").timestamp()


def counters(folder, now_s=None):
    folder.run(through="counters", now_s=now_s)
    return [f"{row.time:%d %H} {row.ne} {row.att:g}" for row in folder.table("counters").itertuples()]


def listed(folder, capsys, *arguments):
    capsys.readouterr()
    assert folder.cli("files", "list", *arguments, "--format", "json") == 0
    return json.loads(capsys.readouterr().out)


def assert_no_id_collides(folder):
    assert not folder.table("readings").duplicated(["_read_id", "_row"]).any()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def opened(monkeypatch):
    """The files that are parsed."""
    uris, read_export = [], readings.read_export
    monkeypatch.setattr(readings, "read_export", lambda uri, layout: uris.append(uri) or read_export(uri, layout))
    return uris


@pytest.mark.parametrize("times", [(0, 1, 2, 3), (0, 1, 0, 1), (5, 1, 5, 1)], ids=["new", "kept", "older"])
def test_what_lies_under_a_name_now_beats_what_lay_there_before(folder, opened, times):
    for value, modified in zip((1, 9, 1, 9), times, strict=True):
        folder.write("a.csv", export(f"02 00 a {value}"), THEN + modified)
        assert counters(folder) == counters(folder) == [f"02 00 a {value}"]
    assert len(opened) == 4
    assert_no_id_collides(folder)


def test_a_file_that_is_put_back_does_not_undo_a_later_correction(folder):
    for name, value, modified in ("a", 1, 0), ("a", 9, 1), ("fix", 5, 2), ("a", 1, 0):
        folder.write(f"{name}.csv", export(f"02 00 a {value}"), THEN + modified)
        rows = counters(folder)
    assert rows == ["02 00 a 5"]


def test_rotated_and_touched_files_are_not_read_twice(folder, opened):
    for hour in range(3):
        for age in range(hour + 1):
            folder.write(f"{age}.csv", export(f"02 0{hour - age} a 1"), THEN + hour - age)
        counters(folder)
    folder.write("0.csv", export("02 02 a 1"), THEN + 9)
    assert len(counters(folder)) == len(opened) == 3


def test_a_retracted_file_stays_stored_and_unread_and_is_restored_once_deleted(folder, opened, capsys):
    folder.write("a.csv", export("02 00 a 1", "04 00 a 1"), THEN)
    wrong = folder.write("b.csv", export("02 00 a 9", "03 00 a 9", "04 00 b 9"), THEN + 1)
    before = counters(folder)
    assert folder.cli("files", "retract", "--domain", "main", wrong) == 0
    assert counters(folder) == ["02 00 a 1", "04 00 a 1"]
    assert list(folder.table("elements")["ne"]) == ["a"]
    assert [row["status"] for row in listed(folder, capsys)] == ["retracted", "read"]

    shutil.copy(wrong, wrong.with_name("again.csv"))
    assert counters(folder.configure(source=SOURCE | {"ignore": "index"})) == ["02 00 a 1", "04 00 a 1"]
    assert opened.count(str(wrong)) == 1
    shutil.rmtree(wrong.parent)
    assert folder.cli("files", "restore", "b.csv") == 0
    assert counters(folder) == before


def test_a_retraction_outlives_compaction_and_leaves_other_days_alone(folder):
    folder.write("other day.csv", export("04 00 a 1"))
    for hour in range(10):
        folder.write(f"{hour}.csv", export(f"02 0{hour} a {hour}"))
        counters(folder)
        if hour == 1:
            other_day = [uri for uri in folder.delta("counters").file_uris() if "03-04" in uri]
            assert folder.cli("files", "retract", "1.csv") == 0
    assert len(folder.delta("readings").file_uris()) < 5
    assert set(other_day) <= set(folder.delta("counters").file_uris())
    assert len(folder.table("readings")) == 11
    assert counters(folder) == [*(f"02 0{hour} a {hour}" for hour in range(10) if hour != 1), "04 00 a 1"]


def test_a_name_means_its_newest_content_and_an_id_any(folder, capsys):
    for hour in range(3):
        folder.write("latest.csv", export(f"02 0{hour} a 1"), THEN + hour)
        counters(folder)
    for _ in range(2):
        assert folder.cli("files", "retract", "exports/latest.csv") == 0
        assert counters(folder) == ["02 00 a 1", "02 01 a 1"]
    assert folder.cli("files", "retract", listed(folder, capsys)[-1]["content_id"][:8]) == 0
    assert counters(folder) == ["02 01 a 1"]
    assert folder.cli("files", "restore", "*.csv") == 0
    assert len(counters(folder)) == 3


def test_what_a_retracted_file_said_of_an_ne_is_taken_back(folder):
    folder.configure(source=SOURCE | {"context": "site"})
    for name, site, modified in ("a", "right", THEN), ("b", "wrong", THEN + 1):
        folder.write(f"{name}.csv", f"time,ne,site,att\n2025-03-02T00:00:00,a,{site},1\n", modified)
    counters(folder)
    for action, site in ("retract", "right"), ("restore", "wrong"):
        assert folder.cli("files", action, "b.csv") == 0
        counters(folder)
        assert [dict(pairs) for pairs in folder.table("context").attributes] == [{"site": site}]


def test_the_list_says_why_and_keeps_text_as_text(folder, capsys):
    assert folder.cli("files") == 0
    assert "kpiwatch run" in capsys.readouterr().out
    folder.configure(source=SOURCE | {"name": "=cmd()"})
    folder.write("bad\x1b.csv", "when,ne,att\n2025-03-02T00:00:00,a,1\n", THEN)
    folder.write("good.csv", export("02 00 a 1"), THEN + 1)
    counters(folder)
    assert folder.cli("files") == 0
    _, first, second = capsys.readouterr().out.splitlines()
    assert all(word in first for word in ("refused", r"bad\x1b.csv", "'time'"))
    assert "good.csv" in second
    assert folder.cli("files", "--format", "csv") == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [(row["status"], row["source"]) for row in rows] == [("refused", "'=cmd()"), ("read", "'=cmd()")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["retract"], "Name the files"),
        (["retract", "one/a.csv", "b.cvs"], "Did you mean 'b.csv'"),
        (["retract", "a.csv"], "several files"),
        (["retract", "b.csv"], "was refused"),
    ],
)
def test_a_mistake_retracts_nothing(folder, capsys, arguments, said):
    folder.write("one/a.csv", export("02 00 a 1"))
    folder.write("two/a.csv", export("02 01 a 1"))
    folder.write("b.csv", "no,export\n")
    counters(folder)
    assert folder.cli("files", *arguments) == 2
    assert said in capsys.readouterr().err
    assert len(counters(folder)) == 2


@pytest.mark.parametrize("past", [[], ["02 00 a 1"]])
def test_rows_from_the_future_are_read_once_when_their_time_has_come(folder, opened, past):
    folder.write("a.csv", export("02 05 a 2", *past, "02 09 a 3"))
    folder.write("b.csv", export("01 00 a 0"))
    for hour, arrived, reads in (1, 0, 2), (4, 0, 2), (5, 1, 3), (8, 1, 3), (9, 2, 4), (12, 2, 4):
        assert counters(folder, instant(2, hour)) == ["01 00 a 0", *past, *["02 05 a 2", "02 09 a 3"][:arrived]]
        assert len(opened) == reads
    assert len(folder.table("readings")) == 3 + len(past)
    assert_no_id_collides(folder)
    assert folder.cli("files", "retract", "a.csv") == 0
    assert counters(folder) == ["01 00 a 0"]


def test_a_wrong_zone_is_mended_by_the_steps_that_the_refusal_gives(folder):
    gone = folder.write("gone.csv", export("02 04 a 1"))
    folder.write("here.csv", export("02 05 a 2"))
    before = counters(folder)
    gone.unlink()
    for zone, expected in ("Europe/Oslo", ["02 04 a 2"]), ("UTC", ["02 05 a 2"]):
        with pytest.raises(ConfigError, match=r"(?s)timezone: .*files retract --other-clock.*source of their own"):
            counters(folder.configure(timezone=zone))
        assert folder.cli("files", "retract", "--other-clock") == 0
        assert folder.cli("files", "restore", "here.csv") == (0 if zone == "UTC" else 2)
        assert counters(folder) == expected
    assert folder.cli("files", "restore", "gone.csv") == 0
    assert counters(folder) == before
    assert_no_id_collides(folder)


def test_files_retracted_before_the_zone_is_edited_are_read_afresh(folder):
    folder.write("a.csv", export("02 05 a 2"))
    counters(folder)
    for zone, expected in ("Europe/Oslo", ["02 04 a 2"]), ("UTC", ["02 05 a 2"]):
        assert folder.cli("files", "retract", folder.path / "exports") == 0
        assert counters(folder.configure(timezone=zone)) == expected
    assert_no_id_collides(folder)


def test_exports_that_changed_their_clock_get_a_source_of_their_own(folder):
    folder.write("a.csv", export("02 04 a 1"))
    counters(folder)
    (folder.path / "new").mkdir()
    (folder.path / "new/b.csv").write_text(export("02 06 a 2"))
    shutil.copy(folder.path / "exports/a.csv", folder.path / "new")
    with pytest.raises(ConfigError, match="read in UTC"):
        counters(folder.configure(timezone="Europe/Oslo", source=SOURCE | {"path": "new"}))
    folder.configure(source=[SOURCE | {"timezone": "UTC"}, SOURCE | {"path": "new"}])
    (problem,) = folder.run(through="counters")["readings"].checks["files_are_read"]
    assert "new/a.csv" in problem
    assert counters(folder) == ["02 04 a 1", "02 05 a 2"]
    assert counters(folder.configure(source=SOURCE | {"path": "new"})) == ["02 04 a 1", "02 05 a 2"]


def test_stamps_with_offsets_leave_the_zone_free(folder):
    folder.configure(source=[SOURCE | {"path": "exports/*.csv"}, {"path": "exports/*.xml"}])
    folder.write("a.csv", "time,ne,att\n2025-03-02T05:00:00+01:00,a,1\n")
    folder.write("b.xml", pm_file({"": [meas_info(["att"], {"Cell=1": [2]}, "2025-03-02T06:00:00Z", "PT1H")]}))
    before = counters(folder)
    assert len(before) == 2
    assert counters(folder.configure(timezone="Europe/Oslo")) == before


@pytest.mark.parametrize("edit", [{"source": SOURCE}, {"period": "2h"}])
def test_an_edit_that_moves_the_stamps_is_refused(folder, edit):
    folder.configure(source=SOURCE | {"stamps": "end"}).write("a.csv", export("02 05 a 1"))
    counters(folder)
    with pytest.raises(ConfigError, match="stamps: end, period: 1h"):
        counters(folder.configure(**edit))
    assert counters(folder.configure(period="1h", source=SOURCE | {"stamps": "end", "period": "1h"})) == ["02 04 a 1"]


def test_a_new_layout_says_which_files_it_reads_again_and_which_it_cannot(folder, caplog):
    gone = folder.write("gone.csv", export("02 00 a 1"))
    folder.write("here.csv", export("02 01 a 2.000"))
    counters(folder)
    gone.unlink()
    assert counters(folder.configure(source=SOURCE | {"decimal": ","})) == ["02 00 a 1", "02 01 a 2000"]
    assert "read again: 1" in caplog.text
    assert "as they were read: 1" in caplog.text
    assert counters(folder.configure(source=SOURCE)) == ["02 00 a 1", "02 01 a 2"]


@pytest.mark.parametrize("names", [(None, None), ("cells", "ports")])
def test_editing_one_of_two_sources_of_a_file_loses_nothing(folder, names):
    one, other = (SOURCE | {"ne": ne, "name": name} for ne, name in zip(("ne", "port"), names, strict=True))
    path = folder.configure(source=[one, other]).write("a.csv", "time,ne,port,att\n2025-03-02T00:00:00,a,p,1\n")
    counters(folder)
    path.unlink()
    assert counters(folder.configure(source=[one | {"ignore": "index"}, other])) == ["02 00 a 1", "02 00 p 1"]


def test_a_lake_of_the_first_release_knows_its_zone(tmp_path):
    folder = unpacked(ARCHIVES[0], tmp_path)
    zone, stored = folder.domain["timezone"], len(folder.table("readings"))
    with pytest.raises(ConfigError, match=f"read in {zone}"):
        folder.configure(timezone="Asia/Tokyo").run(through="readings")
    folder.configure(timezone=zone).run(through="readings")
    assert len(folder.table("readings")) == stored


def test_an_ne_that_another_run_reads_just_then_is_not_lost(folder):
    folder.write("a.csv", export("02 00 a 1"))
    folder.run(through="elements")
    folder.write("b.csv", export("02 00 b 2"))
    folder.run(through="readings")
    counters_step.build_counters(folder.work(), Elements.load(folder.work()).days)
    assert counters(folder) == ["02 00 a 1", "02 00 b 2"]


ROWS = ["02 00 a 1", "02 01 a 1", "02 00 b 1", "02 01 b 1"]
EDITS = {
    "optimize": (("readings", "files", "elements"), lambda table: table.optimize.compact(), ROWS),
    "delete readings": (["readings"], lambda table: table.delete("ne = 'b'"), ROWS[:2]),
    "update readings": (
        ["readings"],
        lambda table: table.update({"att": "7"}, predicate="ne = 'b'"),
        [*ROWS[:2], "02 00 b 7", "02 01 b 7"],
    ),
    "rename an NE": (
        ["readings"],
        lambda table: table.update({"ne": "'c'", "_source": "'by hand'"}, predicate="ne = 'b'"),
        [*ROWS[:2], "02 00 c 1", "02 01 c 1"],
    ),
    "delete a file": (["files"], lambda table: table.delete("batch = 2"), ROWS),
    "delete all files": (["files"], lambda table: table.delete(), ROWS),
    "update files": (["files"], lambda table: table.update({"path": "'moved'", "rows": "0"}), ROWS),
    "delete an element": (["elements"], lambda table: table.delete("ne = 'b'"), ROWS),
}


@pytest.mark.parametrize("name", EDITS)
def test_another_engines_edit_stands_and_costs_no_other_row(folder, name):
    tables, edit, expected = EDITS[name]
    for hour in "01":
        folder.write(f"{hour}.csv", export(f"02 0{hour} a 1", f"02 0{hour} b 1"))
        counters(folder)
    for table in map(folder.delta, tables):
        edit(table)
        table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert counters(folder) == expected
    # Enough to make kpiwatch merge the other engine's files with its own.
    later = [*(f"02 1{hour} z 1" for hour in range(8)), "04 00 z 1"]
    for row in later:
        folder.write(f"{row}.csv", export(row))
        folder.run(through="readings")
    assert counters(folder) == [*expected, *later]
    assert len(folder.table("readings")) == len(expected) + len(later)
    assert_no_id_collides(folder)


def test_a_retraction_outlives_its_row_in_files(folder):
    folder.write("a.csv", export("02 00 a 1"), THEN)
    folder.write("b.csv", export("02 00 a 9"), THEN + 1)
    counters(folder)
    assert folder.cli("files", "retract", "b.csv") == 0
    folder.delta("files").delete()
    assert counters(folder) == ["02 00 a 1"]
    assert folder.cli("files", "restore", "b.csv") == 0
    assert counters(folder) == ["02 00 a 9"]


def test_days_at_either_end_that_are_left_without_readings_go(folder):
    for day in "02", "03", "04":
        folder.write(f"{day}.csv", export(f"{day} 00 a 1"))
    before = counters(folder)
    assert folder.cli("files", "retract", "02.csv", "04.csv") == 0
    assert counters(folder) == ["03 00 a 1"]
    assert folder.cli("files", "retract", "03.csv") == 0
    assert folder.cli("run", "--through", "counters") == 0
    assert folder.table("counters").empty
    assert folder.cli("files", "restore", "exports") == 0
    assert counters(folder) == before
    assert counters(folder.configure(start="2025-03-03")) == before[1:]
    assert counters(folder.configure(start="2025-03-01")) == before


def test_scores_and_alarms_follow_a_retraction(finished, tmp_path):
    folder = finished.copy(tmp_path / "copy")
    rows = pd.read_csv(max((folder.path / "exports").iterdir()))
    rows["time"] = f"{to_date(DAYS.stop + 1)}T12:00:00Z"
    folder.write("wrong.csv", rows.head(1).assign(ne="stranger").to_csv(index=False))
    folder.run()
    assert len(folder.standing("incidents")) > len(finished.standing("incidents"))
    assert "stranger" in set(folder.table("scores")["ne"])
    assert folder.cli("files", "retract", "wrong.csv") == 0
    folder.run()
    assert_same_results(folder, finished, ["counters", "features", "scores", "forecasts"])
    for name, key in ("alarms", "alarm_id"), ("incidents", "incident_id"):
        assert set(folder.standing(name)[key]) == set(finished.standing(name)[key])


def test_the_sensor_sees_a_retraction_and_rows_whose_time_has_come(folder):
    def arrivals(hour):
        return look_for_arrivals(folder.work(instant(2, hour)), 0)

    folder.write("a.csv", export("02 00 a 1", "02 05 a 1"))
    folder.run(through="readings", now_s=instant(2, 1))
    before = arrivals(1)
    assert arrivals(4) == before
    assert arrivals(5).files != before.files
    assert folder.cli("files", "retract", "a.csv") == 0
    assert arrivals(1).past != before.past


def test_a_reading_that_another_engine_moved_out_of_its_day_stops_no_run(folder):
    for hour in range(10):
        folder.write(f"{hour}.csv", export(f"02 0{hour} a 1", f"0{3 + hour % 2} 1{hour} a 1"))
        folder.run(through="readings")
        if not hour:
            folder.delta("readings").update({"time": "time - interval '1 hour'"})
    assert len(rows := counters(folder)) == 20
    assert rows[0] == "01 23 a 1"


def test_a_delete_in_the_middle_of_compaction_stands(folder, monkeypatch):
    def delete_first(files):
        monkeypatch.undo()
        folder.delta("readings").delete("ne = 'b'")
        return compaction._groups(files)

    monkeypatch.setattr(compaction, "_groups", delete_first)
    for hour in range(9):
        folder.write(f"{hour}.csv", export(f"02 0{hour} a 1", f"02 0{hour} b 1", f"0{4 + hour % 2} 1{hour} a 1"))
        with suppress(ConflictError):
            folder.run(through="readings")
    folder.run(through="readings")
    assert list(folder.table("readings")["ne"]) == ["a"] * 18


def test_rows_that_the_first_release_refused_as_early_are_read(folder):
    folder.write("a.csv", export("02 00 a 1", "02 05 a 2"))
    counters(folder, instant(2, 1))
    folder.delta("files").update(dict.fromkeys(["read_id", "ranked_at", "timezone", "stamps", "waiting_from"], "null"))
    assert counters(folder) == ["02 00 a 1", "02 05 a 2"]
    assert len(folder.table("readings")) == 2
