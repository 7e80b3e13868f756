"""What starts runs with nobody watching: the nightly schedule and the sensors."""

import json
from collections.abc import Iterator
from datetime import date
from itertools import takewhile
from typing import Any

import dagster as dg

from assets import tags
from assets.days import day_tags
from assets.history import look_after_runs
from assets.resources import Project
from ml.series.grid import DAY_S
from pipelines.config.days import to_date
from pipelines.config.errors import KpiwatchError
from pipelines.config.schema import Domain
from pipelines.ingest.edits import read_edits
from pipelines.lake import storage
from pipelines.lake.format import require_known_format
from pipelines.operations.arrivals import look_for_arrivals
from pipelines.operations.notifying.outbox import announce_failure, deliver
from pipelines.runtime.work import Work
from pipelines.steps import STEPS
from pipelines.training.retraining import retraining_due

_RUNNING = dg.DefaultSensorStatus.RUNNING
# Silence and a stopped feed show only as time passes.
_IDLE_S = 900
# After a failure, doubling up to half an hour.
_FIRST_RETRY_S, _DOUBLINGS = 30, 6
# Dagster would print hundreds of lines a run, each minute. The UI has them all.
_QUIET = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


def nightly_schedule(name: str, domain: Domain, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        f"{domain.nightly.minute} {domain.nightly.hour} * * *",
        name=f"{name}_nightly",
        job=job,
        execution_timezone=domain.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Reads new files, and recomputes every day that is stale: today, and any night that was missed.",
    )
    def nightly(context: dg.ScheduleEvaluationContext, project: Project) -> dg.RunRequest:
        return _request(project.work(name, context.log), tags.CATCH_UP)

    return nightly


def files_sensor(name: str, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{name}_files",
        job=job,
        minimum_interval_seconds=20,
        default_status=_RUNNING,
        description="Follows new, late and corrected files, settings and verdicts: the newest days, then the rest.",
    )
    def files(context: dg.SensorEvaluationContext, project: Project) -> dg.SensorResult:
        work, launched = project.work(name, context.log), json.loads(context.cursor or "{}")
        try:
            with storage.explained(work.config.lake):
                require_known_format(work.config.lake)
                requests = list(_requests(context.instance, work, launched))
                deliver(work)
        except KpiwatchError as error:
            announce_failure(work, "files", str(error))
            raise
        return dg.SensorResult(requests, None if requests else "Nothing to start.", json.dumps(launched))

    return files


def _requests(instance: dg.DagsterInstance, work: Work, launched: dict[str, int]) -> Iterator[dg.RunRequest]:
    """Each lane has one run at a time. `launched` holds, by lane, what had arrived when its last run was asked for."""
    yesterday = int(work.now_s) // DAY_S - 1
    live, catch_up = (
        instance.get_run_records(dg.RunsFilter(tags={tags.DOMAIN: work.name, tags.LANE: lane}), _DOUBLINGS + 1)
        for lane in (tags.LIVE, tags.CATCH_UP)
    )
    if live and not live[0].dagster_run.is_finished:
        return
    arrivals = look_for_arrivals(work, yesterday)
    idle = arrivals.feed_is_live and not (live and work.now_s < live[0].update_timestamp.timestamp() + _IDLE_S)
    if arrivals.files != launched.get(tags.LIVE) or idle or _retry_is_due(live, work.now_s):
        launched[tags.LIVE] = arrivals.files
        assets = [dg.AssetKey([work.name, asset]) for step in STEPS if step.live for asset in step.writes]
        yield _request(work, tags.LIVE, to_date(yesterday), assets)
    # The first live run reads the files, and so tells which older days there are.
    free = live and (not catch_up or catch_up[0].dagster_run.is_finished)
    if free and (arrivals.past != launched.get(tags.CATCH_UP) or _retry_is_due(catch_up, work.now_s)):
        launched[tags.CATCH_UP] = arrivals.past
        yield _request(work, tags.CATCH_UP)


def _request(
    work: Work, lane: str, first: date | None = None, assets: list[dg.AssetKey] | None = None
) -> dg.RunRequest:
    return dg.RunRequest(run_config=_QUIET, tags={tags.LANE: lane} | day_tags(work, first), asset_selection=assets)


def _retry_is_due(newest_first: Any, now_s: float) -> bool:
    failed = list(takewhile(lambda record: record.dagster_run.status == dg.DagsterRunStatus.FAILURE, newest_first))
    return bool(failed) and now_s > failed[0].update_timestamp.timestamp() + _FIRST_RETRY_S * 2 ** (len(failed) - 1)


def retraining_sensor(name: str, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{name}_retraining",
        job=job,
        minimum_interval_seconds=900,
        default_status=_RUNNING,
        description="Retrains on schedule, after drift, when NEs turn unstable, or when a setting outdates the model.",
    )
    def retraining(context: dg.SensorEvaluationContext, project: Project) -> dg.RunRequest | dg.SkipReason:
        if due := retraining_due(work := project.work(name, context.log)):
            # Dagster launches one run for each key.
            return dg.RunRequest(f"{to_date(due.until)}/{len(read_edits(work))}", tags={tags.REASON: due.reason})
        return dg.SkipReason("The model is fit for now.")

    return retraining


@dg.sensor(
    minimum_interval_seconds=30,
    default_status=_RUNNING,
    description="Frees the slots of runs whose process is gone, and prunes the run history.",
)
def upkeep(context: dg.SensorEvaluationContext, project: Project) -> None:
    look_after_runs(context.instance, project.load(), context.log)
