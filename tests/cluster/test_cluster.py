"""Two nights on one cluster and an S3 lake: through its master, then through Spark Connect. Each loses a worker."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from deltalake import DeltaTable

from tests.cluster.spark_cluster import Cluster, kill, started, wait_until
from tests.s3_server import KEY, SECRET, _new_bucket, s3_endpoint  # noqa: F401
from tests.support import Folder, assert_same_results


class Night(Folder):
    def delta(self, name):
        return DeltaTable(f"{self.top['lake']}/main/{name}")

    @property
    def answers(self):
        return json.loads((self.path / "answers.json").read_text())

    def run_and_lose_a_worker(self, cluster, master, endpoint):
        self.configure({"spark": master, "lake": f"{_new_bucket(endpoint).uri}/lake", "shard_nes": 3})
        cluster.keep_two_workers()
        earlier = {log: len(log.read_text()) for log in cluster.executor_logs()}

        def busy_worker():
            """One that has finished a task, and is in another."""
            for name in cluster.workers:
                for log in cluster.executor_logs(name):
                    text = log.read_text()[earlier.get(log, 0) :]
                    if text.count("Running task") > text.count("Finished task") > 0:
                        return cluster.workers[name]
            return None

        log, script = self.path / "driver.log", Path(__file__).with_name("driver.py")
        environment = os.environ | cluster.settings | {"DAGSTER_HOME": str(self.path / "dagster")}
        with started([sys.executable, script], log, environment) as driver:
            kill(wait_until(busy_worker, driver, log, seconds=900))
            assert driver.wait(900) == 0, log.read_text()[-3000:]
        self.events = max((cluster.folder / "events").rglob("events_*"), key=lambda path: path.name).read_text()
        return self


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture(scope="module")
def standalone(cluster, faulty, s3_endpoint, tmp_path_factory):  # noqa: F811
    night = Night.of_network(tmp_path_factory.mktemp("standalone"), faulty)
    return night.run_and_lose_a_worker(cluster, cluster.url, s3_endpoint)


@pytest.fixture(scope="module")
def connect(standalone, cluster, faulty, s3_endpoint, tmp_path_factory):  # noqa: F811
    night = Night.of_network(tmp_path_factory.mktemp("connect"), faulty)
    return night.run_and_lose_a_worker(cluster, cluster.start_connect_server(), s3_endpoint)


@pytest.fixture(params=["standalone", "connect"])
def night(request):
    return request.getfixturevalue(request.param)


def test_a_run_that_loses_a_worker_gives_the_same_alarms_as_no_spark(night, finished):
    assert "ExecutorLostFailure" in night.events
    assert_same_results(night, finished)


@pytest.mark.parametrize("package", ["kpiwatch", "pipelines", "ml"])
def test_workers_have_no_kpiwatch_of_their_own(cluster, package):
    command = [cluster.python, "-c", f"import numba, {package}"]
    result = subprocess.run(command, cwd=cluster.folder, env=cluster.environment, capture_output=True, text=True)
    assert f"No module named '{package}'" in result.stderr


def test_workers_run_the_shipped_code(night, cluster):
    sources = {Path(source) for answer in night.answers for source in answer["sources"]}
    assert {source.parents[2] for source in sources} == {cluster.folder / "home/.cache/kpiwatch"}


def test_python_workers_outlive_tasks_and_steps(night):
    assert len({answer["pid"] for answer in night.answers}) == 1
    assert all(answer["has_torch"] for answer in night.answers)


def test_the_second_night_compiles_nothing(connect):
    kernels = connect.answers[0]["kernels"]
    assert any(counts["loaded"] for counts in kernels.values())
    assert not [name for name, counts in kernels.items() if counts["compiled"]]


def test_a_task_travels_alone(night, cluster):
    assert [(answer["number"], answer["partition"]) for answer in night.answers] == [(n, n) for n in range(8)]
    # The questions weigh 4 MB together, and what all tasks share is broadcast.
    logs = "".join(log.read_text() for log in cluster.executor_logs())
    assert set(re.findall(r"broadcast_.*estimated size [\d.]+ (\w+)", logs)) - {"B"} == {"KiB"}


def test_keys_are_in_no_log(standalone, connect, cluster):
    """Spark's UI shows what its event log holds."""
    assert "SparkListenerConnectOperationStarted" in connect.events
    folders = (cluster.folder / "events", standalone.path, connect.path)
    files = [*cluster.folder.glob("*.log"), *cluster.executor_logs(), *(p for f in folders for p in f.rglob("*"))]
    keys = re.compile(f"{KEY}|{SECRET}".encode())
    assert not [path for path in files if path.is_file() and keys.search(path.read_bytes())]
