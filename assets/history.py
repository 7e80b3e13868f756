"""Looks after Dagster's runs: fails those whose process is gone, and forgets old ones."""

import shutil
import time
from logging import Logger
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from assets import tags
from ml.series.grid import DAY_S
from pipelines.config.days import to_datetime
from pipelines.config.schema import Config
from pipelines.operations.notifying.outbox import announce_failure
from pipelines.runtime.work import Work, state_folder

# A run is marked as started a moment before it takes its lock, and as finished a moment after it lets go.
_STARTING_S, _FINISHING_S = 20, 2
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_ANNOUNCED_WITHIN_S = 3600
_PRUNED_AT_ONCE = 50
_GONE = "The run's process is gone: it was killed, ran out of memory or never started. The next run mends it."


def sign_of_life(config: Config, run_id: str) -> FileLock:
    """Held by a run's process. The system frees it when that dies, which Dagster's own launcher never notices."""
    return FileLock(state_folder(config) / "locks" / f"run.{run_id}", timeout=10)


def look_after_runs(instance: dg.DagsterInstance, config: Config, log: Logger) -> None:
    fail_dead_runs(instance, config)
    announce_lost_runs(instance, config, log)
    prune_runs(instance, config)


def fail_dead_runs(instance: dg.DagsterInstance, config: Config) -> None:
    for record in instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
        run, lock = record.dagster_run, sign_of_life(config, record.dagster_run.run_id)
        # The instance may hold other people's runs, and runs on other machines.
        local = tags.DOMAIN in run.tags and not instance.run_launcher.supports_check_run_worker_health
        if (local or Path(lock.lock_file).exists()) and (record.start_time or 0) < time.time() - _STARTING_S:
            try:
                with lock.acquire(blocking=False):
                    time.sleep(_FINISHING_S)
            except Timeout:
                continue
            if (now := instance.get_run_by_id(run.run_id)) and not now.is_finished:
                instance.report_run_failed(run, _GONE)


def announce_lost_runs(instance: dg.DagsterInstance, config: Config, log: Logger) -> None:
    """A failing step speaks for itself. These runs died, or never started."""
    lately = to_datetime(time.time() - _ANNOUNCED_WITHIN_S)
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=lately)):
        domains = {key.path[0] for key in run.asset_selection or ()} | {run.tags.get(tags.DOMAIN)}
        for name in () if tags.ANNOUNCED in run.tags else domains.intersection(config.domains):
            announce_run(instance, run.run_id, Work(config, str(name), log), "run", _GONE)


def announce_run(instance: dg.DagsterInstance, run_id: str, work: Work, what: str, cause: str) -> None:
    announce_failure(work, what, f"{cause}\nSee run {run_id[:8]} in `kpiwatch ui`.")
    instance.add_run_tags(run_id, {tags.ANNOUNCED: "true"})


def prune_runs(instance: dg.DagsterInstance, config: Config) -> None:
    """A live feed makes a thousand runs a day, so those that went well are kept for one."""
    live = {tags.LANE: tags.LIVE}, [dg.DagsterRunStatus.SUCCESS], min(DAY_S, config.history_s)
    for wanted, statuses, kept_s in live, ({tags.DOMAIN: list(config.domains)}, _FINISHED, config.history_s):
        old = dg.RunsFilter(statuses=statuses, tags=wanted, updated_before=to_datetime(time.time() - kept_s))
        for run_id in instance.get_run_ids(old, limit=_PRUNED_AT_ONCE):
            instance.delete_run(run_id)
            # Dagster empties a run's own database, but leaves it and its logs on disk.
            home = state_folder(config)
            for path in (*home.glob(f"history/runs/{run_id}.db*"), Path(sign_of_life(config, run_id).lock_file)):
                path.unlink(missing_ok=True)
            shutil.rmtree(home / "storage" / run_id, ignore_errors=True)
