"""Which days a run is about: its partitions or, where only the files can tell, a tag."""

from datetime import date

import dagster as dg

from assets import tags
from ml.series.grid import DAY_S
from pipelines.config.days import day_number, describe, overlap, to_date
from pipelines.config.errors import NotYetError
from pipelines.config.schema import Domain
from pipelines.ingest.elements import Elements
from pipelines.runtime.work import Work

_PARTITION_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def day_partitions(domain: Domain) -> dg.DailyPartitionsDefinition:
    # The offset makes today a partition, so that its due bins can be scored.
    return dg.DailyPartitionsDefinition(start_date=str(to_date(domain.first_day)), end_offset=1)


def day_tags(work: Work, first: date | None = None, last: date | None = None) -> dict[str, str]:
    """For a run over those of the days that turn out to have readings. Dagster wants a partition all the same."""
    first, last = first or date.min, last or date.max
    if to_date(work.domain.first_day) > (today := to_date(int(work.now_s) // DAY_S)):
        raise work.misconfigured("start", f"{work.domain.start} has not come yet. Give the first day with data.")
    newest = min(max(to_date(max(Elements.load(work).days.stop - 1, 0)), first), last)
    partition = str(min(max(newest, to_date(work.domain.first_day)), today))
    return {tags.FROM: str(first), tags.TO: str(last)} | dict.fromkeys(_PARTITION_TAGS, partition)


def partitions_of_run(context: dg.AssetExecutionContext) -> range:
    return _between(*context.partition_key_range)


def days_of_run(context: dg.AssetExecutionContext, work: Work) -> range:
    if tags.FROM not in (asked := context.run.tags):
        return partitions_of_run(context)
    there = Elements.load(work).days
    days = overlap(there, range(there.start, int(work.now_s) // DAY_S + 1))
    if not (days := overlap(days, _between(asked[tags.FROM], asked[tags.TO]))):
        raise NotYetError("No readings for those days." + (f" There are some for {describe(there)}." if there else ""))
    return days


def _between(first: str, last: str) -> range:
    return range(day_number(date.fromisoformat(first)), day_number(date.fromisoformat(last)) + 1)
