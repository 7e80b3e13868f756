"""The engine's choices that need no server."""

import os

import pytest

from pipelines.config.errors import KpiwatchError
from pipelines.runtime import shipping
from pipelines.runtime.engine import run_tasks
from tests.s3_server import closed_port


@pytest.mark.parametrize(("count", "values"), [(1, 10**9), (3, 1000)])
def test_auto_starts_no_spark_for_little_work(count, values, tmp_path):
    assert run_tasks([os.getpid] * count, "auto", tmp_path, values) == [os.getpid()] * count


@pytest.mark.parametrize("master", ["spark://{}", "sc://{}/;token=hush"])
def test_a_cluster_that_is_down_is_named_without_its_token(master, tmp_path):
    with closed_port() as port, pytest.raises(KpiwatchError, match=rf"does not answer at \w+://127.0.0.1:{port}\. "):
        run_tasks([os.getpid], master.format(f"127.0.0.1:{port}"), tmp_path, values=0)


def test_settings_that_name_the_drivers_files_stay_there(monkeypatch):
    local = {"AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_CA_BUNDLE", "AWS_ROLE_ARN"}
    for name in (*local, "AWS_REGION"):
        monkeypatch.setenv(name, "x")
    assert shipping.s3_settings().keys() & {*local, "AWS_REGION"} == {"AWS_REGION"}


def test_a_worker_without_a_home_unpacks_beside_the_zip(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    packed = shipping.pack_code(tmp_path)
    assert (shipping._unpacked(packed) / "ml/series/grid.py").samefile(tmp_path / packed.stem / "ml/series/grid.py")
