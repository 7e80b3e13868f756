"""Builds Dagster's definitions from `kpiwatch.yaml`. The command line, the UI and the tests all come here."""

import os
from typing import Any

import dagster as dg

from assets.domain import RETRAIN_TAG, step_assets
from assets.resources import Project
from assets.steps import STEPS
from ml.grid import DAY_S
from pipelines.config.load import load_config
from pipelines.config.schema import Config, Domain
from pipelines.days import to_date

_NIGHTLY_CRON = "0 6 * * *"
_NIGHTLY_DAYS = 7


def build_definitions(config: Config, loggers: dict[str, dg.LoggerDefinition] | None = None) -> dg.Definitions:
    assets, jobs, schedules = [], [], []
    for name, domain in config.domains.items():
        assets += [step_assets(name, domain, step) for step in STEPS]
        job = dg.define_asset_job(
            name,
            dg.AssetSelection.groups(name),
            description="Brings the days up to date, from files to incidents. Trains if there is no model.",
        )
        retrain = dg.define_asset_job(
            f"{name}_retrain",
            dg.AssetSelection.assets(*([name, asset] for asset in ("windows", "model", "thresholds"))),
            description="Trains a new model version, which serves the days that have not been scored yet.",
            run_tags={RETRAIN_TAG: "true"},
        )
        jobs += [job, retrain]
        schedules.append(_nightly(name, domain, job))
    return dg.Definitions(
        assets=assets,
        jobs=jobs,
        schedules=schedules,
        resources={"project": Project(config_file=str(config.file), lake=config.lake)},
        # The steps of a run share a process, and so one Spark session.
        executor=dg.in_process_executor,
        loggers=loggers,
    )


def range_tags(days: range) -> dict[str, str]:
    """The tags by which a run takes many days at once."""
    return {
        "dagster/asset_partition_range_start": str(to_date(days[0])),
        "dagster/asset_partition_range_end": str(to_date(days[-1])),
    }


def _nightly(name: str, domain: Domain, job: Any) -> dg.ScheduleDefinition:
    @dg.schedule(
        _NIGHTLY_CRON,
        name=f"{name}_nightly",
        job=job,
        execution_timezone=domain.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Reads new files, and recomputes what they made stale in the last week, today included.",
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        today = int(context.scheduled_execution_time.timestamp()) // DAY_S
        days = range(max(domain.first_day, today - _NIGHTLY_DAYS), today + 1)
        return dg.RunRequest(tags=range_tags(days)) if days else dg.SkipReason(f"The domain starts on {domain.start}.")

    return nightly


@dg.definitions
def from_environment() -> dg.Definitions:
    """For a workspace file: `$KPIWATCH_CONFIG` names the configuration, and `$KPIWATCH_LAKE` may name another lake."""
    return build_definitions(load_config(lake=os.environ.get("KPIWATCH_LAKE")))
