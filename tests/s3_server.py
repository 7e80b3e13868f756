"""A real S3 server on loopback: SeaweedFS, which `make test` installs. Import the `s3` fixture to use it."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import pytest
from pyarrow import fs

from tests.support import REPOSITORY

WEED = shutil.which("weed", path=REPOSITORY / ".venv/s3/bin") or shutil.which("weed")
KEY, SECRET = "kpiwatch-test", "not-for-the-logs"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@dataclass(frozen=True)
class Bucket:
    system: fs.S3FileSystem
    name: str

    @property
    def uri(self):
        return f"s3://{self.name}"

    def write(self, key, content):
        with self.system.open_output_stream(f"{self.name}/{key}", compression=None) as stream:
            stream.write(content)


@contextmanager
def closed_port():
    """Ours, so that nothing else answers there, and refusing connections, as a stopped server's does."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


class Server:
    """Started again after a stop, it has the same address and objects."""

    def __init__(self, folder):
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        with ExitStack() as stack:
            self.ports = {name: stack.enter_context(closed_port()) for name in _PORTS}
        self.folder, self.endpoint = folder, f"http://127.0.0.1:{self.ports['s3.port']}"

    def start(self):
        """Returns once the server stores objects."""
        settings = self.ports | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            # Each bucket takes volumes of its own.
            "volume.max": 1000,
            "volume.minFreeSpace": "100MiB",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
        }
        command = [WEED, "server", "-s3", *(f"-{name}={value}" for name, value in settings.items())]
        log, deadline = self.folder / "weed.log", time.monotonic() + 90
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        while not _stores(self.endpoint):
            assert self.process.poll() is None, log.read_text()[-2000:]
            assert time.monotonic() < deadline, log.read_text()[-2000:]
            time.sleep(0.2)

    def stop(self):
        self.process.kill()
        self.process.wait()


def _stores(endpoint):
    with suppress(OSError):
        _new_bucket(endpoint).write("probe", b"1")
        return True
    return False


def _new_bucket(endpoint):
    system = fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True
    )
    bucket = Bucket(system, f"test-{uuid.uuid4().hex[:12]}")
    system.create_dir(bucket.name)
    return bucket


@contextmanager
def serve(folder):
    """Points this process and its children at the server, and away from any real account."""
    if not WEED:
        pytest.skip("the S3 server seaweedfs is not in .venv/s3 or on PATH; `make s3` installs it with micromamba")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        server = Server(folder)
        patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("s3")) as server:
        yield server.endpoint


@pytest.fixture
def s3(s3_endpoint, tmp_path_factory, monkeypatch):
    """An empty bucket. A module that imports this imports `s3_endpoint` too."""
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path_factory.mktemp("dagster")))
    return _new_bucket(s3_endpoint)
