"""The expectations, and the one place that runs Great Expectations."""

import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

BLOCKING = ("schema", "keys")
CHECKS = (*BLOCKING, "ranges", "null_share", "coverage", "freshness", "configured")
_ONE_AT_A_TIME = threading.Lock()


class Rule(NamedTuple):
    """A column of a summary must lie between two bounds. `finding` is filled from the row that does not."""

    check: str
    column: str
    low: float | None
    high: float | None
    finding: str


ON_DAYS = (
    Rule("schema", "misfit_count", 0, 0, "these columns do not fit the table: {misfits}"),
    Rule("keys", "bad_keys", 0, 0, "{bad_keys} keys are null, repeated or off the grid"),
    Rule("coverage", "coverage", 0.9, None, "NEs reported {coverage:.0%} as often as is usual"),
    Rule("freshness", "undelivered_bins", 0, 0, "no source delivered {undelivered_bins} of the bins that were due"),
)
ON_COLUMNS = (
    Rule("ranges", "stray_negatives", 0, 0, "{column} is negative {stray_negatives} times, and otherwise never"),
    Rule("ranges", "overflown", 0, 0, "{column} holds an overflow marker {overflown} times"),
    Rule("null_share", "watched_null_share", None, 0.95, "{column} has no value in {watched_null_share:.0%} of rows"),
)


def findings(rules: Sequence[Rule], rows: list[dict[str, Any]]) -> Iterator[tuple[int, str, str]]:
    """Day, check and finding for each row that breaks a rule."""
    if not rows:
        return
    suite = [
        ("expect_column_values_to_be_between", {"column": r.column, "min_value": r.low, "max_value": r.high})
        for r in rules
    ]
    for rule, result in zip(rules, _validate(pa.Table.from_pylist(rows), suite, "COMPLETE"), strict=True):
        for index in result.result["unexpected_index_list"]:
            yield rows[index]["day"], rule.check, rule.finding.format(**rows[index])


def configured_finding(rows: pa.Table, kind: str, arguments: Mapping[str, Any]) -> str | None:
    """Runs one of the user's expectations on a day's own rows. Raises ValueError if it is not a valid one."""
    (result,) = _validate(rows, [(kind, arguments)], "BASIC")
    if result.success:
        return None
    if not result.result:
        cause = next((info for info in result.exception_info.values() if hasattr(info, "exception_message")), None)
        raise ValueError(cause.exception_message if cause else "it cannot be run on these columns")
    seen = result.result
    found = f"{seen['unexpected_count']} rows fail" if "unexpected_count" in seen else f"got {seen['observed_value']}"
    return f"{kind} on {', '.join(rows.column_names)}: {found}"


def _validate(rows: pa.Table, suite: Sequence[tuple[str, Mapping[str, Any]]], result_format: str) -> list[Any]:
    with _ONE_AT_A_TIME:
        batches = _batches()
        from great_expectations import ExpectationSuite

        expectations = [_expectation(kind, arguments, number) for number, (kind, arguments) in enumerate(suite)]
        batch = batches.get_batch({"dataframe": rows.to_pandas()})
        results = batch.validate(ExpectationSuite("day", expectations), result_format=result_format).results
    return sorted(results, key=lambda result: result.expectation_config.meta["number"])


def _expectation(kind: str, arguments: Mapping[str, Any], number: int) -> Any:
    from great_expectations.exceptions import GreatExpectationsError
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    try:
        return ExpectationConfiguration(kind, dict(arguments), meta={"number": number}).to_domain_obj()
    except (GreatExpectationsError, ValueError, TypeError) as error:
        raise ValueError(" ".join(str(error).split())) from None


@cache
def _batches() -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    # Only pandas frames are validated, never Spark's.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    import great_expectations as gx
    from great_expectations.data_context.types import base

    settings = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    frames = gx.get_context(settings, mode="ephemeral").data_sources.add_pandas("kpiwatch")
    return frames.add_dataframe_asset("days").add_batch_definition_whole_dataframe("all")
