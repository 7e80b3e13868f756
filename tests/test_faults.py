"""Each fault ends in a clear error or the right answer, and the next run gives an undisturbed run's tables."""

import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.csv
import pytest
from deltalake import DeltaTable

from assets.definitions import build_definitions
from assets.instance import open_instance
from kpiwatch import launch
from ml.series.grid import DAY_S
from ml.simulation import simulate
from ml.training import validation as judging
from pipelines.config.days import to_date
from pipelines.ingest import compaction
from pipelines.lake import storage
from pipelines.lake.delta import Table
from pipelines.lake.tables import TABLES
from pipelines.runtime.engine import run_tasks
from pipelines.runtime.work import Outcome
from pipelines.simulated import counter_rows, write_exports
from pipelines.steps import AGAIN, RETRAIN, STEPS, Request, run_steps
from pipelines.training.retraining import retraining_due
from tests.receivers import webhook
from tests.s3_server import SECRET, _new_bucket, serve
from tests.support import FIRST, GRID, Folder, hours

DAYS = range(FIRST, FIRST + 9)
RUN = [sys.executable, "-c", "import sys, kpiwatch.cli; sys.exit(kpiwatch.cli.main())", "run"]
# These tell of the run or of its folder, and not of the data.
OF_THE_RUN = ["path", "batch", "stamp", "read_at", "created_at", "sent_at", "modified_at", "_modified_at", "ranked_at"]


def one_site(path, network, days=None):
    train = {"until": str(to_date(FIRST + 7)), "days": 7}
    return Folder.of_network(path, network, days, start=str(to_date(FIRST)), train=train, model={"steps": 4})


def all_tables(folder):
    work, tables = folder.work(), {}
    for table in (table for table in map(work.table, TABLES) if table.exists and table.spec.name != "housekeeping"):
        rows = DeltaTable(table.uri).to_pandas(engine="datafusion").drop(columns=OF_THE_RUN, errors="ignore")
        order = rows.select_dtypes(exclude="floating").astype(str)
        tables[table.spec.name] = rows.loc[order.sort_values(list(order)).index].reset_index(drop=True)
    return tables


def assert_same_tables(folder, other):
    ours, theirs = all_tables(folder), all_tables(other)
    assert ours.keys() == theirs.keys()
    for name in ours:
        pd.testing.assert_frame_equal(ours[name], theirs[name], check_like=True, rtol=1e-3, atol=1e-5, obj=name)


def assert_fails_clearly(folder, capfd, *phrases, command=("run",)):
    capfd.readouterr()
    status = folder.cli(*command)
    said = "".join(capfd.readouterr())
    assert status == 1, said
    assert all(phrase in said.splitlines()[-1] for phrase in phrases), said
    # Dagster remarks on each line of the log that it could not store.
    said = said.replace("Exception while writing logger call to event log: (sqlite3.OperationalError)", "")
    assert not any(word in said for word in ("Traceback", "Error", "Exception", SECRET)), said


@contextmanager
def at_first_commit(name, fault):
    """The fault strikes when the table's files are written, and not yet committed."""
    with pytest.MonkeyPatch.context() as patch:
        commit = Table.commit

        def struck(table, *arguments, **options):
            if table.spec.name == name:
                patch.undo()
                fault()
            commit(table, *arguments, **options)

        patch.setattr(Table, "commit", struck)
        yield


@pytest.fixture(scope="module")
def network():
    network = simulate(GRID, DAYS, 1, seed=0)
    return network.with_fault("dead", network.nes[:1], hours(DAYS[-2], 21, 27))


@pytest.fixture(scope="module")
def undisturbed(network, tmp_path_factory):
    folder = one_site(tmp_path_factory.mktemp("undisturbed"), network)
    folder.run()
    assert len(folder.standing())
    return folder


class Killed(BaseException):
    """No handler of the product's takes it."""


class CommitPoints:
    """Before and after each commit, after a table is made, and amid a model's files. A point is (name, count, side)."""

    def __init__(self, patch):
        self.passed, self.deadly, self.done = set(), set(), Counter()
        for owner, method, name_of in (
            (DeltaTable, "create", lambda uri, *_: f"new {Path(uri).name}"),
            (DeltaTable, "create_write_transaction", lambda table, *_: Path(table.table_uri).name),
            (storage, "write_bytes", lambda uri, _: uri.endswith("model.json") and "model.json"),
        ):
            patch.setattr(owner, method, self._watched(getattr(owner, method), name_of))

    def _watched(self, write, name_of):
        def watched(*arguments, **options):
            name = name_of(*arguments)
            if write.__name__ == "create_write_transaction":
                self._reach(name, self.done[name] + 1, "before")
            result = write(*arguments, **options)
            if name:
                self.done[name] += 1
                self._reach(name, self.done[name], "after")
            return result

        return watched

    def _reach(self, *point):
        self.passed.add(point)
        if point in self.deadly:
            self.deadly.remove(point)
            raise Killed(point[-1])

    def run(self, work, deadly=(), flow=STEPS):
        """Runs again after each death, and returns the points that were passed."""
        self.passed, self.deadly, self.done, steps = set(), set(deadly), Counter(), list(flow)
        while steps:
            try:
                run_steps(work, steps[:1])
                del steps[0]
            except Killed as death:
                # Before a commit, the earlier steps would see what they saw after the last one.
                steps = steps if death.args == ("before",) else list(flow)
        return self.passed


def test_a_run_killed_at_every_commit_point_is_mended(tmp_path, monkeypatch):
    days = range(FIRST, FIRST + 31)
    network = simulate(GRID, days, 1, seed=0)
    network = network.with_fault("silent", network.nes[:1], hours(days[-1], 8, 12))
    monkeypatch.setattr(compaction, "_MOST_WHILE_OPEN", 1)
    points, killed_at = CommitPoints(monkeypatch), set()
    with webhook() as calm_hook, webhook() as hook:
        calm, killed = (one_site(tmp_path / name, network, days[:-1]) for name in ("calm", "killed"))
        for folder, receiver in (calm, calm_hook), (killed, hook):
            top = {"notify": {"noc": {"url": receiver.url, "severity": "minor"}}}
            keep = dict.fromkeys(["readings", "counters", "scores"], "30d")
            folder.configure(top, keep=keep, source=folder.domain["source"] | {"grace": "0s"})
        # A first run, which trains and deletes a day; then one that merges files, clears an alarm and replaces rows.
        for first, stop in (0, 12), (12, 24):
            for folder in calm, killed:
                rows = counter_rows(network, hours(days[-1], first, stop))
                pyarrow.csv.write_csv(rows, folder.path / f"exports/{first}.csv")
            now_s = days[-1] * DAY_S + stop * 3600
            passed = points.run(calm.work(now_s))
            points.run(killed.work(now_s), deadly=passed)
            assert_same_tables(killed, calm)
            assert not points.deadly
            killed_at |= {(first, name, count) for name, count, _ in passed}

    assert {"model.json", "model_versions", "notifications", "deliveries", "housekeeping"} <= {p[1] for p in killed_at}
    assert {(0, "readings", 2), (12, "readings", 2)} <= killed_at, "retention and compaction"
    assert calm_hook.told("cleared")
    # An event whose delivery was not recorded comes again, under the same id.
    assert list(dict.fromkeys(event["id"] for event in hook.events)) == [event["id"] for event in calm_hook.events]


RETRAINING = [step for step in STEPS if step.name in AGAIN[RETRAIN]]


def retrain_if_due(work):
    """The job that follows a run, or that the sensor launches."""
    if retraining_due(work):
        run_steps(work, RETRAINING, Request(again=RETRAIN, if_due=True))
    return Outcome()


@pytest.mark.parametrize("accepted", [True, False])
def test_a_retraining_killed_at_every_commit_point_is_mended(undisturbed, tmp_path, monkeypatch, accepted):
    monkeypatch.setattr(judging, "_TOLERANCE", 1 if accepted else -1)
    calm, killed = (undisturbed.copy(tmp_path / name) for name in ("calm", "killed"))
    for folder in calm, killed:
        folder.configure(train={"days": 7, "every": "2d"})
    points = CommitPoints(monkeypatch)
    flow = [*RETRAINING, replace(RETRAINING[-1], function=lambda work, _: retrain_if_due(work))]
    passed = points.run(calm.work(), flow=flow)
    points.run(killed.work(), passed, flow)
    assert not points.deadly
    assert {"windows", "challenges", *["model.json", "model_versions", "thresholds"] * accepted} <= {
        p[0] for p in passed
    }
    assert_same_tables(killed, calm)
    assert killed.table("challenges").challenger.fillna(0).tolist() == [2 if accepted else 0]


def test_two_runs_at_once_retrain_once(undisturbed, tmp_path, monkeypatch):
    """The other run does it all, after this one has found that it is due."""
    folder = undisturbed.copy(tmp_path / "copy").configure(train={"days": 7, "every": "2d"})

    def overtaken(work):
        due = retraining_due(work)
        retrain_if_due(work)
        return due

    monkeypatch.setattr(launch, "retraining_due", overtaken)
    assert folder.cli("run") == 0
    assert len(folder.table("challenges")) == 1


def test_a_killed_process_is_mended(undisturbed, network, tmp_path):
    folder = one_site(tmp_path, network)
    with subprocess.Popen(RUN, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step" in line)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert folder.cli("run") == 0
    assert_same_tables(folder, undisturbed)


def test_two_runs_at_once_both_end_well(undisturbed, network, tmp_path):
    folder = one_site(tmp_path, network)
    runs = [subprocess.Popen(RUN, cwd=tmp_path, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(run.communicate()[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], said
    assert_same_tables(folder, undisturbed)


class Disk:
    def __init__(self, path):
        self.path, self.ballast = path, path / "ballast"

    def fill(self, spare=0):
        self.ballast.write_bytes(bytes(shutil.disk_usage(self.path).free - spare))


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a disk to fill needs the right to mount a tmpfs")
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


def test_a_full_disk_is_named_and_mended(undisturbed, network, disk, tmp_path, capfd):
    folder = one_site(tmp_path, network).configure({"lake": str(disk.path / "lake")})

    def fails(*command):
        assert_fails_clearly(folder, capfd, str(disk.path), "No space left", "Make room", command=command)
        disk.ballast.unlink()

    # With more and more room, Dagster gets further in making its databases.
    for spare in range(0, 600_000, 50_000):
        disk.fill(spare)
        fails("run")
    for name in ("windows", "scores"):
        with at_first_commit(name, disk.fill):
            fails("run")
    disk.fill()
    fails("label", "retire", network.nes[0])
    assert folder.cli("run") == 0
    assert_same_tables(folder, undisturbed)


@pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java")
def test_a_full_disk_is_named_in_a_spark_task(disk, tmp_path_factory):
    disk.fill()
    for write in partial(storage.write_bytes, f"{disk.path}/a"), (disk.path / "b").write_bytes:
        with pytest.raises(storage.StorageError, match="No space left"), storage.explained(disk.path):
            run_tasks([partial(write, b"1")], "local[2]", tmp_path_factory.getbasetemp() / "spark", values=0)


def test_s3_stopped_midway_is_named_and_mended(undisturbed, network, tmp_path, tmp_path_factory, monkeypatch, capfd):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "dagster"))
    with serve(tmp_path_factory.mktemp("s3")) as server:
        lake = f"{_new_bucket(server.endpoint).uri}/lake"
        folder = one_site(tmp_path, network).configure({"lake": lake})
        with at_first_commit("features", server.stop):
            assert_fails_clearly(folder, capfd, lake, server.endpoint, "does not answer")
        server.start()
        assert folder.cli("run") == 0
        assert_same_tables(folder, undisturbed)


class TestADamagedModel:
    @pytest.fixture
    def folder(self, undisturbed, network, tmp_path):
        """Its next run has a day to score."""
        folder = undisturbed.lend_model(one_site(tmp_path / "first", network, DAYS[:-1]))
        folder.run()
        write_exports(network, folder.path / "exports", DAYS[-1:])
        # A process keeps the models that it has loaded, by their folder.
        return folder.copy(tmp_path / "moved")

    def test_is_named_and_can_be_restored(self, folder, undisturbed, capfd):
        weights = folder.path / "lake/main/models/1/c_mtad_gat.safetensors"
        content = weights.read_bytes()
        weights.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        assert_fails_clearly(folder, capfd, f"{weights} is not the file that was stored", "Restore it")
        weights.unlink()
        assert_fails_clearly(folder, capfd, f"{weights} is missing", "Restore it")
        weights.write_bytes(content)
        folder.run()
        for name in ("scores", "alarms"):
            pd.testing.assert_frame_equal(all_tables(folder)[name], all_tables(undisturbed)[name], rtol=1e-3)

    def test_is_replaced_as_the_runbook_says(self, folder, undisturbed):
        for file in (folder.path / "lake/main/models/1").iterdir():
            file.write_bytes(b"")
        config = folder.configure(model={"steps": 4, "seed": 1}).work().config
        with open_instance(config) as instance:
            job = build_definitions(config).resolve_job_def("main_retrain")
            job.execute_in_process(instance=instance, tags=job.run_tags)
        assert folder.cli("models", "pin", 2, "--from", to_date(FIRST - 1)) == 0
        assert folder.cli("models", "unpin") == 0
        folder.run()
        assert set(folder.table("scores").model_version) == {2}
        (dead,) = undisturbed.standing().query("summary.str.startswith('availability')").alarm_id
        assert dead in set(folder.standing().alarm_id)
