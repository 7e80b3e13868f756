"""Builds Dagster's definitions from `kpiwatch.yaml`. The command line, the UI and the tests all come here."""

import os
from typing import Any

import dagster as dg

from assets.domain import AGAIN_TAG, step_assets
from assets.resources import Project
from assets.steps import STEPS
from pipelines.config.load import load_config
from pipelines.config.schema import Config, Domain
from pipelines.days import to_date
from pipelines.training.retraining import retraining_due

_NIGHTLY_CRON = "0 6 * * *"
_AGAIN = {
    "retrain": (
        ("windows", "model", "outage_kinds", "thresholds"),
        "Trains a new model. Unless it is worse, it serves the days that have not been scored yet.",
    ),
    "choose_features": (("feature_library",), "Chooses the features anew. The next model reads them."),
}


def build_definitions(config: Config, loggers: dict[str, dg.LoggerDefinition] | None = None) -> dg.Definitions:
    assets, jobs, schedules, sensors = [], [], [], []
    for name, domain in config.domains.items():
        assets += [step_assets(name, domain, step) for step in STEPS]
        job = dg.define_asset_job(
            name,
            dg.AssetSelection.groups(name),
            description="Brings the days up to date, from files to incidents. Trains if there is no model.",
        )
        again = {
            purpose: dg.define_asset_job(
                f"{name}_{purpose}",
                dg.AssetSelection.assets(*([name, asset] for asset in selection)),
                description=description,
                run_tags={AGAIN_TAG: purpose},
            )
            for purpose, (selection, description) in _AGAIN.items()
        }
        jobs += [job, *again.values()]
        schedules.append(_nightly(name, domain, job))
        sensors.append(_retraining(name, again["retrain"]))
    return dg.Definitions(
        assets=assets,
        jobs=jobs,
        schedules=schedules,
        sensors=sensors,
        resources={"project": Project(config_file=str(config.file), lake=config.lake)},
        # The steps of a run share a process, and so one Spark session.
        executor=dg.in_process_executor,
        loggers=loggers,
    )


def _nightly(name: str, domain: Domain, job: Any) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        f"{name}_nightly",
        cron_schedule=_NIGHTLY_CRON,
        job=job,
        execution_timezone=domain.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Reads new files, and recomputes every day that is stale, today included.",
    )


def _retraining(name: str, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{name}_retraining",
        job=job,
        minimum_interval_seconds=900,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Retrains when NEs have turned unstable, at most once for each new day of data.",
    )
    def retraining(context: dg.SensorEvaluationContext, project: Project) -> dg.RunRequest | dg.SkipReason:
        if due := retraining_due(project.work(name, context.log)):
            return dg.RunRequest(str(to_date(due.until)), tags={"kpiwatch/reason": due.reason})
        return dg.SkipReason("The model is fit for now.")

    return retraining


@dg.definitions
def from_environment() -> dg.Definitions:
    """For a workspace file: `$KPIWATCH_CONFIG` names the configuration, and `$KPIWATCH_LAKE` may name another lake."""
    return build_definitions(load_config(lake=os.environ.get("KPIWATCH_LAKE")))
