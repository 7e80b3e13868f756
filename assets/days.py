"""Which days a run is about: its partitions or, where only the files can tell, a tag."""

from datetime import date

import dagster as dg

from ml.grid import DAY_S
from pipelines.config.schema import Domain
from pipelines.days import day_number, describe, overlap, to_date
from pipelines.errors import NotYetError
from pipelines.ingest.census import Census
from pipelines.work import Work

_FROM_TAG, _TO_TAG = "kpiwatch/from", "kpiwatch/to"


def day_partitions(domain: Domain) -> dg.DailyPartitionsDefinition:
    # The offset makes today a partition, so that its due bins can be scored.
    return dg.DailyPartitionsDefinition(start_date=str(to_date(domain.first_day)), end_offset=1)


def day_tags(first: date | None, last: date | None) -> dict[str, str]:
    """A run with neither these nor partitions takes all the days that have readings."""
    return {tag: str(day) for tag, day in ((_FROM_TAG, first), (_TO_TAG, last)) if day}


def has_partitions(context: dg.AssetExecutionContext) -> bool:
    return context.has_partition_key or context.has_partition_key_range


def days_of_run(context: dg.AssetExecutionContext, work: Work) -> range:
    if has_partitions(context):
        return _between(*context.partition_key_range)
    tags, there = context.run.tags, Census.load(work).days
    days = overlap(there, range(there.start, int(work.now_s) // DAY_S + 1))
    days = overlap(days, _between(tags.get(_FROM_TAG, str(date.min)), tags.get(_TO_TAG, str(date.max))))
    if not days:
        raise NotYetError("No readings for those days." + (f" There are some for {describe(there)}." if there else ""))
    return days


def _between(first: str, last: str) -> range:
    return range(day_number(date.fromisoformat(first)), day_number(date.fromisoformat(last)) + 1)
