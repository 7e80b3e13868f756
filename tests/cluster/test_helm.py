"""The values for Dagster's chart, as far as they can be tried without the chart or a cluster."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cluster.compose import IMAGE, INFRA
from tests.support import REPOSITORY

FILE = INFRA / "helm/values.yaml"
VALUES = yaml.safe_load(FILE.read_text())
CLAIM, PROJECT = VALUES["extraManifests"]


def in_snake_case(settings):
    if not isinstance(settings, dict):
        return settings
    return {re.sub("[A-Z]", r"_\g<0>", key).lower(): in_snake_case(value) for key, value in settings.items()}


def test_dagster_has_the_shipped_settings():
    values = in_snake_case(VALUES)
    assert values["retention"].pop("enabled")
    assert yaml.safe_load((REPOSITORY / "assets/dagster.yaml").read_text()) == {
        "telemetry": values["telemetry"],
        "concurrency": {"runs": values["dagster_daemon"]["run_coordinator"]["config"]["queued_run_coordinator"]},
        "run_monitoring": values["dagster_daemon"]["run_monitoring"],
        "retention": values["retention"],
        **values["additional_instance_config"],
    }


def test_no_password_has_a_default_and_nothing_is_exposed():
    assert not VALUES["generatePostgresqlPasswordSecret"]
    assert not VALUES["postgresql"]["enabled"]
    assert not VALUES["postgresql"]["postgresqlPassword"]
    assert VALUES["dagsterWebserver"]["service"]["type"] == "ClusterIP"
    assert "ingress" not in VALUES


@pytest.fixture(scope="module")
def pods(tmp_path_factory):
    if not (IMAGE / "dagster").exists():
        pytest.skip("`make test-cluster` installs dagster-k8s")
    folder = tmp_path_factory.mktemp("helm")
    (folder / "kpiwatch.yaml").write_text(PROJECT["data"]["kpiwatch.yaml"])
    command = [IMAGE / "python", Path(__file__).with_name("k8s_jobs.py"), FILE]
    jobs = json.loads(subprocess.check_output(command, cwd=folder, env={}))
    return {name: job["spec"]["template"]["spec"] for name, job in jobs.items()}


def test_only_retraining_goes_to_a_gpu(pods):
    (ordinary,), (training,) = pods["ran"]["containers"], pods["ran_retrain"]["containers"]
    assert training["image"] == f"{ordinary['image']}-cuda"
    assert training["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    assert pods["ran_retrain"]["tolerations"][0]["key"] == "nvidia.com/gpu"
    assert "nvidia" not in json.dumps(pods["ran"])


def test_every_run_shares_the_locks_and_is_not_root(pods):
    assert CLAIM["spec"]["accessModes"] == ["ReadWriteMany"]
    for pod in pods.values():
        (container,) = pod["containers"]
        home = {variable["name"]: variable["value"] for variable in container["env"]}["DAGSTER_HOME"]
        assert {"name": "state", "mountPath": home} in container["volumeMounts"]
        assert {"name": "state", "persistentVolumeClaim": {"claimName": CLAIM["metadata"]["name"]}} in pod["volumes"]
        assert pod["securityContext"]["runAsNonRoot"]
