"""The compose file, read by Compose; then its services, which take files to alarms with nobody watching."""

import json
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest
import yaml

from tests.cluster.compose import INFRA, PASSWORD, VARIABLES, Deployment, needs_tools, render, services
from tests.daemon import answers, wait_for
from tests.support import REPOSITORY, Folder

pytestmark = needs_tools


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.cuda.yaml"]])
def test_ports_bind_to_loopback(files):
    rendered = services(files).values()
    assert {port.get("host_ip") for service in rendered for port in service.get("ports", ())} == {"127.0.0.1"}
    assert not [service for service in rendered if "network_mode" in service]


@pytest.mark.parametrize("name", VARIABLES)
def test_nothing_starts_with_a_variable_unset_or_empty(name):
    for variables in {key: value for key, value in VARIABLES.items() if key != name}, VARIABLES | {name: ""}:
        result = render(variables)
        assert result.returncode
        assert name in result.stderr


def test_every_password_is_the_users():
    settings = [setting for service in services().values() for setting in service.get("environment", {}).items()]
    secrets = {value for name, value in settings if "PASSWORD" in name or "KEY" in name}
    assert secrets == {value for name, value in VARIABLES.items() if name != "KPIWATCH_PROJECT"}


def test_all_of_dagster_shares_the_locks():
    for name, service in services().items():
        if "DAGSTER_PG_HOST" in service.get("environment", {}):
            assert ("state", "/state") in [(mount["source"], mount["target"]) for mount in service["volumes"]], name


def test_the_image_is_not_root_and_is_sent_what_it_copies():
    lines = [line.split() for line in (INFRA / "Dockerfile").read_text().splitlines() if line]
    assert [words[1] for words in lines if words[0] == "USER"] == ["10001:10001"]
    copied = {name for words in lines if words[0] == "COPY" and "--from" not in words[1] for name in words[1:-1]}
    sent = {line[1:] for line in (REPOSITORY / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert copied - {"."} <= sent
    assert all((REPOSITORY / name).exists() for name in sent)


@pytest.fixture(scope="module")
def deployment(faulty, tmp_path_factory):
    project = Folder.of_network(tmp_path_factory.mktemp("project"), faulty)
    with ExitStack() as stack:
        deployment = Deployment(tmp_path_factory.mktemp("compose"), project.path, stack)
        deployment.start_postgres()
        deployment.start_s3()
        deployment.with_local_lake = deployment.run("prepare")
        project.configure({"lake": "s3://kpiwatch/lake", "spark": deployment.local("spark://spark:7077")})
        # It runs at every start.
        for _ in range(2):
            prepared = deployment.run("prepare")
            assert prepared.returncode == 0, prepared.stderr
        for name in ("spark", "spark-worker", "code", "daemon", "webserver"):
            deployment.start(name)
        query = "select status from runs join run_tags using (run_id) where value = 'catch_up'"
        deadline = time.monotonic() + 900
        while "SUCCESS" not in (statuses := deployment.sql(query)):
            log = (deployment.folder / "code.log").read_text()[-3000:]
            assert "FAILURE" not in statuses, log
            assert time.monotonic() < deadline, log
            assert not [name for name, process in deployment.processes.items() if process.poll() is not None]
            time.sleep(2)
        yield deployment


def test_the_daemon_takes_files_to_the_same_alarms(deployment, finished):
    listed = deployment.run("code", ["kpiwatch", "alarms", "--format", "json"])
    assert listed.returncode == 0, listed.stderr
    assert {alarm["alarm_id"] for alarm in json.loads(listed.stdout)} == set(finished.standing().alarm_id) != set()
    assert any("Finished task" in log.read_text() for log in deployment.folder.glob("spark/app-*/*/stderr"))


def test_no_run_fails(deployment):
    """The exports are old, so the live run finds no readings for its days."""
    assert "FAILURE" not in deployment.sql("select status from runs")


def test_the_webserver_shows_the_runs_in_postgres(deployment):
    url = deployment.local("http://127.0.0.1:3000")
    wait_for(lambda: answers(f"{url}/server_info"), 120)
    query = """{
        runsOrError {... on Runs {results {runId}}}
        repositoriesOrError {... on RepositoryConnection {nodes {jobs {name}}}}
    }"""
    stored = set(deployment.sql("select run_id from runs"))
    request = urllib.request.Request(
        f"{url}/graphql", json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    )
    shown = json.load(urllib.request.urlopen(request))["data"]
    assert stored <= {run["runId"] for run in shown["runsOrError"]["results"]}
    assert {"name": "main_retrain"} in shown["repositoriesOrError"]["nodes"][0]["jobs"]
    assert not list((deployment.folder / "state").rglob("*.db"))


def test_dagster_has_the_shipped_settings(deployment):
    settings = yaml.safe_load((deployment.folder / "state/dagster.yaml").read_text())
    assert settings.items() >= yaml.safe_load((REPOSITORY / "assets/dagster.yaml").read_text()).items()


def test_s3_wants_the_key(deployment):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(deployment.local("http://s3:8333/kpiwatch"))


def test_passwords_are_in_no_log(deployment):
    logs = "".join(log.read_text() for log in deployment.folder.glob("*.log"))
    assert PASSWORD not in logs
    assert VARIABLES["S3_SECRET_KEY"] not in logs


def test_a_local_lake_is_refused(deployment):
    assert deployment.with_local_lake.returncode == 2
    assert "Write s3://kpiwatch/lake" in deployment.with_local_lake.stderr
