"""Every later kpiwatch opens what an earlier one stored, and refuses what a later one stored.

Never make an archive in `stored/` again: add one for each new format. Each holds a user's folder after `kpiwatch run`
and a verdict, less Dagster's databases, and in `later/` the next day's export, with a dead cell. `format-1` was made by
commit 00d6f4e from three simulated cells over ten days. `format-2` has the same exports, with roles, an outage in a
correction, and a wrong file that is retracted.
"""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import yaml

from pipelines.lake.tables import MODEL_VERSIONS, TABLES
from tests.s3_server import closed_port
from tests.support import Folder

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))


def unpacked(archive, path):
    folder = Folder(path)
    with tarfile.open(archive) as packed:
        packed.extractall(path, filter="data")
    folder.top = yaml.safe_load((path / "kpiwatch.yaml").read_text())
    folder.domain = folder.top.pop("domains")["main"]
    return folder


def deliver_next_day(folder):
    shutil.copytree(folder.path / "later", folder.path / "exports", dirs_exist_ok=True)


def contents(path):
    return {entry: entry.is_file() and entry.read_bytes() for entry in path.rglob("*")}


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
class TestAStoredLake:
    def test_opens_whole(self, archive, tmp_path, capsys):
        folder = unpacked(archive, tmp_path)
        tables = [table for table in map(folder.work().table, TABLES) if table.exists]
        assert {table.spec.name for table in tables} == {log.parent.name for log in tmp_path.rglob("_delta_log")}
        for table in tables:
            assert len(table.records()) == len(folder.table(table.spec.name)), table.spec.name

        assert folder.cli("alarms", "--format", "json") == 0
        assert {alarm["alarm_id"] for alarm in json.loads(capsys.readouterr().out)} == set(folder.standing().alarm_id)
        for command, said in (["models"], "all days"), (["label", "list"], "power cut"):
            assert folder.cli(*command) == 0
            assert said in capsys.readouterr().out

    def test_takes_another_day_and_keeps_its_past(self, archive, tmp_path):
        def files(name):
            return set(folder.delta(name).file_uris())

        folder = unpacked(archive, tmp_path)
        kept = ["model_versions", "thresholds", "windows", "readings", "verdicts", "context", "feature_library"]
        computed = {name: folder.table(name) for name in ("counters", "features", "scores")}
        before, alarms = {name: files(name) for name in kept}, folder.standing()
        superseded = len(folder.table("readings")) - len(folder.table("counters"))
        deliver_next_day(folder)
        assert folder.cli("run") == 0

        assert [name for name in kept if not before[name] <= files(name)] == []
        for name, rows in computed.items():
            columns = ["ne", "time", *rows.select_dtypes("floating")]
            past = folder.table(name).query("time <= @rows.time.max()").reset_index(drop=True)
            pd.testing.assert_frame_equal(past[columns], rows[columns], rtol=1e-3, atol=1e-4, obj=name)
        assert len(folder.table("model_versions")) == 1
        assert len(folder.table("readings")) == len(folder.table("counters")) + superseded
        now = folder.standing()
        old = now.alarm_id.isin(alarms.alarm_id)
        same = ["alarm_id", "incident_id", "started_at", "raised_at", "cleared_at", "severity"]
        pd.testing.assert_frame_equal(now[old][same].reset_index(drop=True), alarms[same])
        assert "critical" in set(now[~old].severity)

    def test_has_a_model_that_gives_the_scores_it_gave(self, archive, tmp_path):
        folder = unpacked(archive, tmp_path)
        stored = folder.table("scores").select_dtypes("floating")
        for name in ("counters", "features", "normals", "scores"):
            shutil.rmtree(tmp_path / "lake/main" / name)
        folder.run(through="scores")
        pd.testing.assert_frame_equal(folder.table("scores")[stored.columns], stored, rtol=1e-3, atol=1e-4)


@pytest.fixture
def folder(tmp_path):
    folder = unpacked(ARCHIVES[-1], tmp_path)
    deliver_next_day(folder)
    return folder


@pytest.mark.parametrize("command", ["run", "ui", "alarms", "models pin", "label retire S0001-1"])
@pytest.mark.parametrize("newer", ["lake", "configuration"])
def test_a_newer_format_is_refused(folder, capsys, newer, command):
    if newer == "lake":
        (folder.path / "lake/.format").mkdir(exist_ok=True)
        (folder.path / "lake/.format/99").touch()
    else:
        folder.configure({"format": 99, "a_later_setting": True})
    with closed_port() as port:
        options = ["--port", port] if command == "ui" else []
    before = contents(folder.path)
    assert folder.cli(*command.split(), *options) == 2
    said = capsys.readouterr().err
    assert all(phrase in said for phrase in (str(folder.path), "format 99", "Upgrade")), said
    assert contents(folder.path) == before


def test_the_demo_refuses_a_newer_lake(tmp_path, capsys):
    (tmp_path / "lake/.format").mkdir(parents=True)
    (tmp_path / "lake/.format/99").touch()
    before = contents(tmp_path / "lake")
    assert Folder(tmp_path).cli("demo", tmp_path / "demo", "--lake", tmp_path / "lake") == 2
    assert "a newer kpiwatch has stored this lake" in capsys.readouterr().err
    assert contents(tmp_path / "lake") == before


def test_a_newer_model_is_refused_and_changes_no_result(folder, capsys):
    """The readings are taken all the same, since exports do not last."""
    description = folder.path / "lake/main/models/1/model.json"
    description.write_text(json.dumps({"format": 99}))
    table = folder.work().table(MODEL_VERSIONS)
    (row,) = table.records()
    row["checksums"] = dict(row["checksums"]) | {"model.json": hashlib.sha256(description.read_bytes()).hexdigest()}
    table.replace(MODEL_VERSIONS.table([row]))

    results = ["model_versions", "thresholds", "scores", "forecasts", "alarms", "incidents"]
    before = [contents(folder.path / "lake/main" / name) for name in results]
    assert folder.cli("run") == 1
    said = capsys.readouterr().err
    assert all(phrase in said for phrase in (str(description.parent), "format 99", "Upgrade")), said
    assert [contents(folder.path / "lake/main" / name) for name in results] == before
