"""A Spark standalone cluster on loopback. Its Python has our dependencies, and neither kpiwatch nor the S3 keys."""

import os
import signal
import subprocess
import sysconfig
import time
import venv
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyspark

from tests.s3_server import closed_port

SPARK_HOME = Path(pyspark.__file__).parent
LOOPBACK = "127.0.0.1"


def free_port():
    with closed_port() as port:
        return port


def wait_until(condition, process, log, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process.poll() is None, log.read_text()[-3000:]
        assert time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.05)
    return found


def kill(process):
    """With all that it started, as when a machine fails. Python workers end with their executor."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def started(command, log, environment):
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=log.parent, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield process
    finally:
        kill(process)


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack):
        self.folder, self.stack, self.workers = folder, stack, {}
        for name in ("conf", "events", "home", "scratch"):
            (folder / name).mkdir()
        settings = {
            "spark.master.rest.enabled": "false",
            "spark.ui.enabled": "false",
            "spark.driver.host": LOOPBACK,
            "spark.connect.grpc.binding.address": LOOPBACK,
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": folder / "events",
            "spark.eventLog.compress": "false",
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        }
        (folder / "conf/spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
        self.python = _python_without_kpiwatch(folder / "python")
        # All that a driver needs to know, beside the address.
        self.settings = {
            "SPARK_CONF_DIR": str(folder / "conf"),
            "SPARK_LOCAL_IP": LOOPBACK,
            "PYSPARK_PYTHON": str(self.python),
        }
        self.environment = self.settings | {
            **{name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ},
            "HOME": str(folder / "home"),
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_DIRS": str(folder / "scratch"),
            "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            # The driver's settings must win. If they do not, no request leaves this machine.
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{stack.enter_context(closed_port())}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SESSION_TOKEN": "of-another-key",
        }
        port = free_port()
        self.url = f"spark://{LOOPBACK}:{port}"
        self._daemon("master", "master.Master", "Starting Spark master", "--port", port)

    def keep_two_workers(self):
        while sum(worker.poll() is None for worker in self.workers.values()) < 2:
            name = f"worker-{len(self.workers)}"
            resources = ("--cores", 1, "--memory", "1g", "--work-dir", self.folder / name)
            self.workers[name] = self._daemon(name, "worker.Worker", "Successfully registered", *resources, self.url)

    def start_connect_server(self):
        """It takes all the cluster's cores from then on."""
        port = free_port()
        command = ["spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        command += ["--master", self.url, "--conf", f"spark.connect.grpc.binding.port={port}", "spark-internal"]
        self._start("connect", "Spark Connect server started", command)
        return f"sc://{LOOPBACK}:{port}"

    def executor_logs(self, worker="worker-*"):
        return sorted(self.folder.glob(f"{worker}/app-*/*/stderr"))

    def _daemon(self, name, main, ready, *arguments):
        command = ["spark-class", f"org.apache.spark.deploy.{main}", "--host", LOOPBACK, "--webui-port", 0, *arguments]
        return self._start(name, ready, command)

    def _start(self, name, ready, command):
        log, command = self.folder / f"{name}.log", [SPARK_HOME / "bin" / command[0], *map(str, command[1:])]
        process = self.stack.enter_context(started(command, log, self.environment))
        wait_until(lambda: ready in log.read_text(), process, log)
        return process


def _python_without_kpiwatch(folder):
    """Python does not read the .pth files of a folder that a .pth file names, and the editable install is one."""
    venv.create(folder, symlinks=True)
    (next(folder.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/python"
