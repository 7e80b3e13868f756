"""Runs a domain's assets as Dagster runs in this process, and tells the terminal how they go."""

import logging
import sys
from datetime import date

import dagster as dg

from assets.days import day_tags
from assets.definitions import build_definitions
from assets.history import look_after_runs
from assets.instance import open_instance
from assets.tags import REASON
from pipelines.config.errors import ConfigError, nearest
from pipelines.config.text import printable
from pipelines.lake import storage
from pipelines.runtime.work import Work, state_folder
from pipelines.steps import ASSET_NAMES, steps_through
from pipelines.training.retraining import retraining_due

_LOGGING: dict[str, object] = {"loggers": {"terminal": {}}}


def bring_up_to_date(
    work: Work, first: date | None = None, last: date | None = None, through: str | None = None
) -> int:
    """Returns the exit status."""
    if through and through not in ASSET_NAMES:
        raise ConfigError(f"--through: there is no step {through!r}. {nearest(through, ASSET_NAMES)}")
    if first and last and last < first:
        raise ConfigError(f"--from {first} is after --to {last}. Swap them.")
    definitions = build_definitions(work.config, {"terminal": _terminal_logger})
    job = definitions.resolve_job_def(work.name)
    keys = [dg.AssetKey([work.name, name]) for step in steps_through(through) for name in step.writes]

    places = work.config.lake, str(state_folder(work.config))
    with storage.explained(*places), open_instance(work.config) as instance:
        look_after_runs(instance, work.config, work.log)
        print(f"{work.name}: reading files", file=sys.stderr)
        tags = {**job.run_tags, **day_tags(work, first, last)}
        result = job.execute_in_process(_LOGGING, instance, asset_selection=keys, tags=tags, raise_on_error=False)
        status = _exit_status(result, places)
        if result.success and not through and (due := retraining_due(work)):
            print(printable(f"{work.name}: retraining, because {due.reason}"), file=sys.stderr)
            retrain = definitions.resolve_job_def(f"{work.name}_retrain")
            tags = {**retrain.run_tags, REASON: due.reason}
            result = retrain.execute_in_process(_LOGGING, instance, tags=tags, raise_on_error=False)
            status = max(status, _exit_status(result, places))
        return status


def _exit_status(result: dg.ExecuteInProcessResult, places: tuple[str, ...]) -> int:
    status = int(
        not result.success
        or any(check.severity.value == "ERROR" and not check.passed for check in result.get_asset_check_evaluations())
    )
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            message = failure.user_failure_data.description or ""
            status = max(status, int(str(failure.user_failure_data.metadata["exit_status"].value)))
        else:
            cause = failure.error.cause or failure.error if failure.error else None
            said = cause.message.strip() if cause else "no cause was given"
            # Dagster's own storage can fail within a step, and outside its guard.
            message = storage.explanation(said, *places) or (
                f"{event.step_key} failed: {said}\n"
                f"Nothing stored is lost. The details are in `kpiwatch ui`, under run {result.run_id[:8]}."
            )
        print(*map(printable, message.splitlines()), sep="\n", file=sys.stderr)
    return status


class _Terminal(logging.Handler):
    """Shows what steps say and what they made, without Dagster's own bookkeeping."""

    def emit(self, record: logging.LogRecord) -> None:
        event = getattr(record, "dagster_event", None)
        if event is None and record.levelno >= logging.INFO:
            message = getattr(record, "dagster_meta", {}).get("orig_message", record.getMessage())
            if not message.startswith(("Skipping step", "Dependencies for step")):
                print(f"  {printable(message)}", file=sys.stderr)
        elif event and event.is_step_materialization:
            metadata = event.step_materialization_data.materialization.metadata
            if rows := "rows_written" in metadata and metadata["rows_written"].value:
                print(f"  {event.asset_key.path[-1]}: {rows:,} rows in {metadata['seconds'].value} s", file=sys.stderr)


@dg.logger
def _terminal_logger(_: dg.InitLoggerContext) -> logging.Logger:
    logger = logging.Logger("terminal", logging.DEBUG)
    logger.addHandler(_Terminal())
    return logger
