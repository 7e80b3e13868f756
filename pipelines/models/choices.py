"""Pins and rollbacks: a person's choice of the model version that serves."""

from typing import Literal

from pipelines.config.days import to_date, to_datetime
from pipelines.config.errors import ConfigError
from pipelines.ingest.edits import backdate_edits
from pipelines.lake.numbers import append_numbered, next_number
from pipelines.lake.tables import MODEL_CHOICES
from pipelines.models.versions import ModelVersion, first_free_day, model_choices, model_versions
from pipelines.runtime.work import Work


def pinned_version(work: Work) -> int | None:
    choices = model_choices(work)
    return choices[-1]["model_version"] if choices and choices[-1]["action"] == "pin" else None


def refuse_if_pinned(work: Work) -> None:
    if number := pinned_version(work):
        raise ConfigError(f"{work.name} is pinned to model {number}. Run `kpiwatch models unpin`, then retrain.")


def choose_version(
    work: Work, action: Literal["pin", "unpin", "rollback"], number: int | None = None, from_day: int | None = None
) -> ModelVersion:
    """The version that serves from now on. From `from_day` on, days are scored again, under today's settings."""
    with work.lock("model"):
        versions = model_versions(work)
        if not versions:
            raise ConfigError(f"{work.name} has no model yet. Run `kpiwatch run`.")
        known, current = {version.number: version for version in versions}, versions[-1].number
        if action == "rollback" and number is None and not (number := max(n * (n < current) for n in known)):
            raise ConfigError(f"{work.name} has no model older than {current}. Launch the job {work.name}_retrain.")
        if (number := current if number is None else number) not in known:
            raise ConfigError(f"{work.name} has no model {number}. There are: {', '.join(map(str, sorted(known)))}.")
        for name, _ in known[number].checksums if action != "unpin" else ():
            known[number].file(name)
        first_day = first_free_day(work, versions) if from_day is None else from_day
        if from_day is not None:
            backdate_edits(work, from_day)
        table = work.table(MODEL_CHOICES)
        row = {"choice_id": next_number(table), "action": action, "model_version": number}
        when = {"serves_from": to_date(first_day), "created_at": to_datetime(work.now_s)}
        append_numbered(table, MODEL_CHOICES.table([row | when | {"newest_version": max(known)}]))
    return model_versions(work)[-1]
