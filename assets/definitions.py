"""Builds Dagster's definitions from `kpiwatch.yaml`. The command line, the UI and the tests all come here."""

import os

import dagster as dg

from assets import tags
from assets.automation import files_sensor, nightly_schedule, retraining_sensor, upkeep
from assets.domain import step_assets
from assets.resources import Project
from pipelines.config.load import load_config
from pipelines.config.schema import Config
from pipelines.steps import AGAIN, CHOOSE_FEATURES, RETRAIN, STEPS

_PURPOSES = {
    RETRAIN: "Trains a new model. Unless it is worse, it serves the days that have not been scored yet.",
    CHOOSE_FEATURES: "Chooses the features anew. The next model reads them.",
}


def build_definitions(config: Config, loggers: dict[str, dg.LoggerDefinition] | None = None) -> dg.Definitions:
    assets, jobs, schedules, sensors = [], [], [], [upkeep]
    for name, domain in config.domains.items():
        assets += [step_assets(name, domain, step) for step in STEPS]
        job = dg.define_asset_job(
            name,
            dg.AssetSelection.groups(name),
            description="Brings the days up to date, from files to incidents. Trains if there is no model.",
            run_tags={tags.DOMAIN: name},
        )
        again = {
            purpose: dg.define_asset_job(
                f"{name}_{purpose}",
                dg.AssetSelection.assets(*([name, asset] for asset in AGAIN[purpose])),
                description=description,
                run_tags={
                    tags.DOMAIN: name,
                    tags.AGAIN: purpose,
                    **(domain.train.tags if purpose == RETRAIN else {}),
                },
            )
            for purpose, description in _PURPOSES.items()
        }
        jobs += [job, *again.values()]
        schedules.append(nightly_schedule(name, domain, job))
        sensors += [files_sensor(name, job), retraining_sensor(name, again[RETRAIN])]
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


@dg.definitions
def from_environment() -> dg.Definitions:
    """For a workspace file: `$KPIWATCH_CONFIG` names the configuration, and `$KPIWATCH_LAKE` may name another lake."""
    return build_definitions(load_config(lake=os.environ.get("KPIWATCH_LAKE")))
