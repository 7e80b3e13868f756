"""Runs the compose file's own commands as processes on loopback, with the wheel installed as in the image."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.spark_cluster import LOOPBACK, SPARK_HOME, free_port, started, wait_until
from tests.s3_server import _PORTS, KEY, SECRET, WEED
from tests.support import REPOSITORY

INFRA = REPOSITORY / "infra"
TOOLS, IMAGE = REPOSITORY / ".venv/deploy/tools/bin", REPOSITORY / ".venv/deploy/python/bin"
PASSWORD = "a p@ss/word"
VARIABLES = {"POSTGRES_PASSWORD": PASSWORD, "S3_ACCESS_KEY": KEY, "S3_SECRET_KEY": SECRET, "KPIWATCH_PROJECT": "/kpi"}

needs_tools = pytest.mark.skipif(
    not (WEED and (TOOLS / "postgres").exists()), reason="`make test-cluster` installs the servers with micromamba"
)


def render(variables=VARIABLES, files=("compose.yaml",)):
    command = [TOOLS / "docker-compose", "--env-file", os.devnull, *(f"--file={INFRA / file}" for file in files)]
    command += ["config", "--no-env-resolution", "--format", "json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def services(files=("compose.yaml",)):
    result = render(files=files)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


class Deployment:
    def __init__(self, folder: Path, project: Path, stack: ExitStack):
        self.folder, self.stack, self.services, self.processes = folder, stack, services(), {}
        self.ports = {str(port): str(free_port()) for port in (3000, 4000, 5432, 7077, 8080, 8081, 8333)}
        self.paths = {"/data": folder / "data", "/tmp/spark": folder / "spark", "/opt/kpiwatch": INFRA}
        for name in ("data", "state", "home"):
            (folder / name).mkdir()
        self.environment = {
            **{name: os.environ[name] for name in ("JAVA_HOME", "OMP_NUM_THREADS") if name in os.environ},
            "PATH": f"{IMAGE}:{TOOLS}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(folder / "home"),
            "DAGSTER_HOME": str(folder / "state"),
            "KPIWATCH_CONFIG": str(project / "kpiwatch.yaml"),
            "SPARK_CONF_DIR": str(INFRA),
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_LOCAL_DIRS": str(folder / "scratch"),
        }

    def local(self, text):
        """A container's host names, ports and folders, as they are here."""
        text = re.sub(r"^(postgres|spark|code)$|(?<=//)(s3|spark)(?=:)|0\.0\.0\.0", LOOPBACK, text)
        text = re.sub(rf"\b({'|'.join(self.ports)})\b", lambda port: self.ports[port[0]], text)
        return re.sub("|".join(self.paths), lambda path: str(self.paths[path[0]]), text)

    def command(self, name):
        return [self.local(word) for word in self.services[name]["command"]]

    def environment_of(self, name):
        own = self.services[name].get("environment", {})
        return self.environment | {key: self.local(value) for key, value in own.items()}

    def run(self, name, command=None):
        """As `docker compose run`."""
        command = command or self.command(name)
        return subprocess.run(command, cwd=self.folder, env=self.environment_of(name), capture_output=True, text=True)

    def start(self, name, command=None):
        log = self.folder / f"{name}.log"
        running = started(command or self.command(name), log, self.environment_of(name))
        self.processes[name] = self.stack.enter_context(running)
        self._await_health(name)

    def start_s3(self):
        ports = [f"-{name}={free_port()}" for name in _PORTS if name != "s3.port"]
        own = ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.minFreeSpace=100MiB"]
        self.start("s3", [WEED, *self.command("s3"), *ports, *own, "-volume.max=100"])

    def start_postgres(self):
        """What the image's entry point does with its two variables. Postgres refuses to run as root."""
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        settings, log = self.services["postgres"]["environment"], self.folder / "postgres.log"
        user, options = settings["POSTGRES_USER"], {"cwd": folder, "stdout": self.stack.enter_context(log.open("wb"))}
        (folder / "password").write_text(settings["POSTGRES_PASSWORD"])
        if os.geteuid() == 0:
            os.chown(folder, 65534, 65534)
            options |= {"user": 65534, "group": 65534}
        create = [TOOLS / "initdb", "-D", "data", "-U", user, "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8"]
        subprocess.run(create, check=True, **options)
        postgres = [TOOLS / "postgres", "-D", "data"]
        subprocess.run(
            [postgres[0], "--single", *postgres[1:], "postgres"],
            input=f"create database {user}",
            text=True,
            check=True,
            **options,
        )
        address = ["-h", LOOPBACK, "-p", self.ports["5432"], "-k", ""]
        server = self.stack.enter_context(subprocess.Popen(postgres + address, stderr=subprocess.STDOUT, **options))
        self.stack.callback(server.terminate)
        self.processes["postgres"] = server
        self._await_health("postgres")

    def sql(self, query):
        command = [TOOLS / "psql", "-h", LOOPBACK, "-p", self.ports["5432"], "-U", "dagster", "-Atc", query]
        return subprocess.check_output(command, env={"PGPASSWORD": PASSWORD}, text=True).splitlines()

    def _await_health(self, name):
        if check := self.services[name].get("healthcheck"):
            command = [self.local(word) for word in check["test"][1:]]
            wait_until(
                lambda: not self.run(name, command).returncode, self.processes[name], self.folder / f"{name}.log"
            )
