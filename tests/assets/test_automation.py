import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import pyarrow.csv
import pytest
import yaml

from assets import history
from assets.definitions import build_definitions
from assets.instance import open_instance
from ml.series.grid import DAY_S
from ml.simulation import simulate
from pipelines.config.days import to_date
from pipelines.simulated import counter_rows
from tests.daemon import ui, wait_for
from tests.receivers import webhook
from tests.support import DAYS, GRID, Folder, healthy

KPIWATCH = Path(sys.executable).with_name("kpiwatch")


def test_with_the_daemon_running_a_dropped_file_becomes_a_notification(finished, tmp_path):
    def drop(name, bins):
        pyarrow.csv.write_csv(counter_rows(network, bins), tmp_path / "upload")
        (tmp_path / "upload").rename(tmp_path / "exports" / name)

    def runs(status):
        return instance.get_runs(dg.RunsFilter(statuses=[status], tags={"kpiwatch/lane": "live"}))

    today, newest = int(time.time()) // DAY_S, int(time.time()) // 3600 - 1
    network = simulate(GRID, range(today - 15, today + 1), 4, seed=0)
    network = network.with_fault("dead", network.nes[:1], range(newest, newest + 1))
    folder = Folder.of_network(tmp_path, network, network.days[:1], start=str(to_date(network.days[0])))
    # On whatever day and hour this runs, no false alarm may absorb the outage.
    folder.configure(alarms={"budget": 0.01})
    drop("history.csv", range(network.bins.start, newest))
    with webhook() as hook:
        finished.lend_model(folder).configure({"notify": {"noc": {"url": hook.url, "severity": "warning"}}})
        with ui(folder), open_instance(folder.work().config) as instance:
            # The first run is killed, as by a power cut, and the daemon must get over that unaided.
            wait_for(lambda: runs(dg.DagsterRunStatus.STARTED), 120)
            (victim,) = runs(dg.DagsterRunStatus.STARTED)
            wait_for(lambda: instance.all_logs(victim.run_id, dg.DagsterEventType.STEP_START), 60)
            os.kill(
                instance.all_logs(victim.run_id, dg.DagsterEventType.STEP_START)[0].dagster_event.pid, signal.SIGKILL
            )
            wait_for(lambda: hook.told("failed"), 180)

            drop("newest.csv", range(newest, newest + 1))
            wait_for(lambda: any("S0001-1: availability is 0" in event["message"] for event in hook.events), 120)
            wait_for(lambda: folder.table("scores").day.min() == to_date(network.days[0]), 180)
    assert len({event["id"] for event in hook.events}) == len(hook.events)
    assert not folder.table("scores").duplicated(["ne", "time"]).any()


def test_the_sensor_starts_a_run_only_for_something_new(tmp_path):
    def cpu_kernels():
        with dg.build_sensor_context(
            instance, cursor[0], definitions=definitions, resources=definitions.resources
        ) as at:
            tick = definitions.resolve_sensor_def("main_files").evaluate_tick(at)
        cursor[0] = tick.cursor
        for request in tick.run_requests:
            tags, first = {**job.run_tags, **request.tags}, [dg.AssetKey(["main", "readings"])]
            assert job.execute_in_process(instance=instance, tags=tags, asset_selection=first).success
        return [request.tags["kpiwatch/lane"] for request in tick.run_requests]

    folder, cursor = Folder.of_network(tmp_path, healthy(1), DAYS[:1]), [None]
    definitions = build_definitions(folder.work().config)
    job = definitions.resolve_job_def("main")
    with dg.DagsterInstance.ephemeral() as instance:
        assert [cpu_kernels() for _ in range(3)] == [["live"], ["catch_up"], []]
        folder.write("late.csv", "time,ne,users\n2025-03-18 00:00,S0001-1,5\n")
        assert [cpu_kernels() for _ in range(3)] == [["live"], ["catch_up"], []]
        folder.configure(alarms={"budget": 2})
        assert [cpu_kernels() for _ in range(2)] == [["live", "catch_up"], []]


def test_a_hung_step_is_ended_and_told(tmp_path):
    with webhook() as hook:
        folder = Folder.of_network(tmp_path, healthy(1), DAYS[:1])
        folder.configure({"step_timeout": "1s", "notify": {"noc": {"url": hook.url}}})
        with folder.work().lock("readings"):
            done = subprocess.run([KPIWATCH, "run"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "the step readings has run for 1s" in done.stderr
    assert len(hook.told("failed")) == 1
    with open_instance(folder.work().config) as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.FAILURE]


def test_one_domains_failure_leaves_the_others_running(tmp_path):
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:1])
    broken = folder.domain | {"kpis": {"kpi": {"formula": "user * 2"}}}
    (tmp_path / "kpiwatch.yaml").write_text(yaml.safe_dump({"domains": {"broken": broken, "main": folder.domain}}))
    assert folder.cli("run", "--through", "counters") == 2
    assert len(folder.table("counters")) == 3 * 24


@pytest.mark.parametrize("alive", [True, False])
def test_only_a_run_whose_process_is_gone_is_failed(tmp_path, monkeypatch, alive):
    monkeypatch.setattr(history, "_FINISHING_S", 0)
    config = Folder(tmp_path).work().config
    with open_instance(config) as instance:
        started = dg.DagsterRunStatus.STARTED
        ours = instance.add_run(dg.DagsterRun("main", tags={"kpiwatch/domain": "main"}, status=started))
        others = instance.add_run(dg.DagsterRun("billing", status=started))
        with history.sign_of_life(config, ours.run_id if alive else "another"):
            history.fail_dead_runs(instance, config)
        assert [instance.get_run_by_id(run.run_id).is_finished for run in (ours, others)] == [not alive, False]


def test_old_runs_leave_nothing_behind(tmp_path):
    folder = Folder.of_network(tmp_path, healthy(1), DAYS[:1])
    assert folder.cli("run", "--through", "readings") == 0
    with open_instance(folder.work().config) as instance:
        (run_id,) = instance.get_run_ids()
        history.prune_runs(instance, folder.work().config)
        assert instance.get_run_ids() == [run_id]
        history.prune_runs(instance, folder.configure({"history": "0s"}).work().config)
        assert instance.get_run_ids() == []
    assert not list(tmp_path.rglob(f"*{run_id}*"))


def test_dagsters_settings_gain_new_sections_and_keep_edits(tmp_path):
    settings = tmp_path / "lake/.dagster/dagster.yaml"
    settings.parent.mkdir(parents=True)
    settings.write_text("# mine\nconcurrency: {runs: {max_concurrent_runs: 3}}\n")
    with open_instance(Folder(tmp_path).work().config) as instance:
        assert (instance.run_monitoring_enabled, instance.telemetry_enabled) == (True, False)
        assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 3
    assert settings.read_text().startswith("# mine")
