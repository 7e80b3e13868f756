"""Makes a domain's assets from its steps."""

import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from assets import tags
from assets.days import day_partitions, days_of_run, partitions_of_run
from assets.guard import guarded
from assets.resources import Project
from pipelines.config.days import to_date
from pipelines.config.errors import BlockedError, KpiwatchError, NotYetError
from pipelines.config.schema import Domain
from pipelines.counters.checks.suites import BLOCKING
from pipelines.ingest.readings import FILES_CHECK
from pipelines.lake.tables import REPORTS, TableSpec
from pipelines.report.uris import image_uri
from pipelines.runtime.work import Outcome
from pipelines.steps import Request, Step, run_step

_ERRORS = (FILES_CHECK, *BLOCKING)


def step_assets(name: str, domain: Domain, step: Step) -> dg.AssetsDefinition:
    specs = [
        dg.AssetSpec(
            [name, asset],
            deps=[dg.AssetKey([name, other]) for other in step.reads],
            description=f"A row: {table.row} {table.more_columns}".strip() if table.columns else table.row,
            group_name=name,
            metadata={"dagster/column_schema": _columns(table)} if table.columns else {},
            kinds={"deltalake", "spark"} if step.on_spark else {"html" if table is REPORTS else "deltalake"},
            partitions_def=day_partitions(domain) if step.by_day else None,
            skippable=True,
        )
        for asset, table in step.writes.items()
    ]
    checks = [dg.AssetCheckSpec(check, asset=specs[0].key) for check in step.checks]

    @dg.multi_asset(
        name=f"{name}__{step.name}",
        specs=specs,
        check_specs=checks,
        # One run for a whole backfill: Spark starts once, and the step commits its days as it goes.
        backfill_policy=dg.BackfillPolicy.single_run() if step.by_day else None,
    )
    def materialise(context: dg.AssetExecutionContext, project: Project) -> Iterator[Any]:
        started = time.perf_counter()
        try:
            work = project.work(name, context.log)
            with guarded(context, work, step.name):
                days = days_of_run(context, work) if step.by_day else range(0)
                asked = Request(days, context.run.tags.get(tags.AGAIN), tags.REASON in context.run.tags)
                outcomes = run_step(work, step, asked)
        except NotYetError as reason:
            context.log.warning(str(reason))
            # Dagster wants each check's result, also where there was nothing to check.
            yield from _check_results({check: [] for check in step.checks})
            return
        except KpiwatchError as error:
            if isinstance(error, BlockedError):
                yield from _check_results(error.checks)
            raise dg.Failure(str(error), {"exit_status": error.exit_status}, allow_retries=False) from None
        for spec, outcome in zip(specs, outcomes.values(), strict=True):
            metadata = {"rows_written": outcome.rows, "seconds": round(time.perf_counter() - started, 2)}
            metadata |= {fact: _shown(value) for fact, value in outcome.facts.items()}
            _record_days(context, spec.key, days, outcome)
            results = _check_results({check: outcome.checks.get(check, []) for check in step.checks})
            for check, found in outcome.checks.items():
                if found and check not in _ERRORS:
                    more = f" (and {len(found) - 1} more in the table `checks`)" * (len(found) > 1)
                    context.log.warning(f"Flagged by the check {check}: {found[0]}{more}.")
            yield dg.MaterializeResult(asset_key=spec.key, metadata=metadata, check_results=results)

    return materialise


def _record_days(context: dg.AssetExecutionContext, asset: dg.AssetKey, days: range, outcome: Outcome) -> None:
    if not outcome.stored:
        return
    own, known = partitions_of_run(context), context.instance.get_materialized_partitions(asset)
    for day in sorted({*days, *own}):
        count, partition = {"dagster/partition_row_count": outcome.stored.get(day, 0)}, str(to_date(day))
        if day in own:
            context.add_asset_metadata(count, asset, partition)
        # An event for each day of a year would cost more than the night's work.
        elif day in outcome.computed or partition not in known:
            context.log_event(dg.AssetMaterialization(asset, metadata=count, partition=partition))


def _shown(fact: Any) -> Any:
    """Bytes are a PNG, and a list is a table, in which users' text stays text."""
    if isinstance(fact, bytes):
        return dg.MetadataValue.md(f"![]({image_uri('png', fact)})")
    if isinstance(fact, list):
        return dg.MetadataValue.table([dg.TableRecord(row) for row in fact]) if fact else "none"
    return fact


def _columns(table: TableSpec) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(column.name, str(column.type), column.meaning) for column in table.columns])


def _check_results(findings: dict[str, list[str]]) -> list[dg.AssetCheckResult]:
    return [
        dg.AssetCheckResult(
            check_name=check,
            passed=not found,
            severity=dg.AssetCheckSeverity.ERROR if check in _ERRORS else dg.AssetCheckSeverity.WARN,
            metadata={"findings": len(found), "first": found[:20]},
        )
        for check, found in findings.items()
    ]
