"""Exports and lakes on a real S3 server."""

import gzip
import io
import re
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from deltalake import DeltaTable

from pipelines.lake import storage
from pipelines.lake.storage import StorageError
from tests.pm_xml import START_S, meas_info, pm_file, stamp
from tests.s3_server import KEY, SECRET, closed_port, s3, s3_endpoint  # noqa: F401
from tests.support import REPOSITORY, Folder


def csv(hour):
    return f"time,ne,att,succ\n{stamp(START_S + hour * 3600)},Cell=1,{10 + hour},{hour}\n".encode()


def xml(hour):
    block = meas_info(["att", "succ"], {"Cell=1": [10 + hour, hour]}, stamp(START_S + (hour + 1) * 3600), "PT1H")
    return pm_file({"": [block]}, prefix="").encode()


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", content)
    return packed.getvalue()


# Real names hold characters that a URL escapes.
EXPORTS = {
    "tables/first day.csv": csv(0),
    "tables/more/b.csv.gz": gzip.compress(csv(1)),
    "tables/c.zip": zipped(csv(2)),
    "pm/A20250317.0300+0000-0400+0000_SubNetwork=1,MeContext=Ås.xml": xml(3),
    "pm/100%.xml.gz": gzip.compress(xml(24)),
}


def sources(root):
    return [{"path": f"{root}/tables", "time": "time", "ne": "ne"}, {"path": f"{root}/pm/*.xml*", "object": "Cell"}]


def counters(lake):
    rows = DeltaTable(f"{lake}/main/counters").to_pandas(engine="datafusion")
    return rows.sort_values(["ne", "time"], ignore_index=True)


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("disk"), source=sources("exports"))
    for name, content in EXPORTS.items():
        folder.write(name, content)
    folder.run(through="counters")
    return counters(folder.path / "lake")


@pytest.fixture
def bucket(s3):  # noqa: F811
    for name, content in EXPORTS.items():
        s3.write(f"exports/{name}", content)
    return s3


def test_exports_on_s3_give_the_same_counters(bucket, on_disk, tmp_path):
    folder = Folder(tmp_path, source=sources(f"{bucket.uri}/exports"))
    assert folder.run(through="counters")["readings"].facts["files_read"] == len(EXPORTS)
    assert on_disk.att.tolist() == [10, 11, 12, 13, 34]
    pd.testing.assert_frame_equal(counters(tmp_path / "lake"), on_disk, check_like=True)


def test_a_lake_on_s3_gives_the_same_counters_and_takes_a_correction(bucket, on_disk, tmp_path):
    lake = f"{bucket.uri}/lake"
    folder = Folder(tmp_path, source=sources(f"{bucket.uri}/exports")).configure({"lake": lake})
    assert folder.cli("run", "--through", "counters") == 0
    pd.testing.assert_frame_equal(counters(lake), on_disk, check_like=True)
    assert [path.name for path in tmp_path.iterdir()] == ["kpiwatch.yaml"]

    bucket.write("exports/tables/late.csv", csv(0).replace(b",10,", b",99,"))
    assert folder.run(through="counters")["readings"].facts["files_read"] == 1
    assert counters(lake).att.tolist() == [99, 11, 12, 13, 34]


def test_bytes_come_back_as_written(bucket):
    storage.write_bytes(f"{bucket.uri}/a/model.gz", b"not gzip")
    assert storage.read_bytes(f"{bucket.uri}/a/model.gz") == b"not gzip"
    with pytest.raises(FileNotFoundError):
        storage.read_bytes(f"{bucket.uri}/a/other")


def test_a_bucket_made_later_is_found(bucket):
    uri = f"{bucket.uri}-later/a"
    with pytest.raises(StorageError, match="has no bucket"):
        storage.write_bytes(uri, b"1")
    bucket.system.create_dir(f"{bucket.name}-later")
    storage.write_bytes(uri, b"1")
    assert storage.read_bytes(uri) == b"1"


@pytest.mark.parametrize(("command", "remote"), [("run", "exports"), ("run", "lake"), ("alarms", "lake")])
@pytest.mark.parametrize(
    ("fault", "said"),
    [("bucket", "has no bucket 'wrong'"), ("stopped", "does not answer"), ("keys", "denied access")],
)
def test_s3_out_of_reach_is_explained(bucket, tmp_path, monkeypatch, command, remote, fault, said):
    root = "s3://wrong" if fault == "bucket" else bucket.uri
    folder = Folder(tmp_path)
    folder.write("a.csv", csv(0))
    if remote == "lake":
        folder.configure({"lake": f"{root}/lake"})
    else:
        folder.configure(source=sources(f"{root}/exports"))
    with closed_port() as port:
        if fault == "stopped":
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        elif fault == "keys":
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-mistyped")
        # A process of its own: the clients keep their keys, and log past Python's streams.
        program = "import sys, kpiwatch.cli; sys.exit(kpiwatch.cli.main())"
        run = subprocess.run([sys.executable, "-c", program, command], cwd=tmp_path, capture_output=True, text=True)
    output = run.stdout + run.stderr
    assert "Traceback" not in output
    assert SECRET not in output
    assert run.returncode == 1
    assert f"{root}/{remote}" in output
    assert said in output


@pytest.mark.parametrize("secret", ["left/right", "left right", "left@right", "left\nright", "left%2F?#:\\right"])
@pytest.mark.parametrize("place", ["endpoint", "lake"])
def test_a_secret_in_an_address_is_never_shown(tmp_path, secret, place):
    """With every log on. The key is spelled like our own server, so a client that misparses it stays there."""
    Folder(tmp_path)
    with closed_port() as port:
        login = f"127.0.0.1:{port}/{secret}@"
        settings = {
            "AWS_ENDPOINT_URL": f"http://{login * (place == 'endpoint')}127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ARROW_S3_LOG_LEVEL": "trace",
            "RUST_LOG": "trace",
            "PYTHONPATH": str(REPOSITORY),
        }
        program = "import sys, kpiwatch.cli; sys.exit(kpiwatch.cli.main())"
        command = [sys.executable, "-c", program, "files", "--lake", f"s3://{login * (place == 'lake')}bucket/lake"]
        run = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
    output = run.stdout + run.stderr
    assert run.returncode
    assert not re.search(r"left\W|\Wright", output), output
    assert (f"http://127.0.0.1:{port} does not answer" if place == "endpoint" else "AWS_SECRET_ACCESS_KEY") in output
