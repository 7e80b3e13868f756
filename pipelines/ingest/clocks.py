"""Keeps each source's readings on one clock. Stored stamps cannot be converted, and two clocks would collide."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import NamedTuple
from zoneinfo import available_timezones

import pyarrow as pa
import pyarrow.compute as pc

from pipelines.config.source import Source
from pipelines.config.values import spell_duration
from pipelines.ingest.ledger import WAS_READ, Entry, Ledger, among, to_rows
from pipelines.runtime.work import Work

_UNRECORDED = WAS_READ & pc.field("stamps").is_null()


class Clock(NamedTuple):
    """How stamps become instants. `timezone` is None for stamps that bring their own offset."""

    timezone: str | None
    stamps: str

    @classmethod
    def of_source(cls, work: Work, source: Source) -> "Clock":
        period = spell_duration(source.period_s or work.domain.period_s)
        return cls(source.timezone or work.domain.timezone, "start" if source.stamps == "start" else f"end of {period}")

    @classmethod
    def of_read(cls, read: Entry) -> "Clock":
        return cls(read.timezone, read.stamps or "start")

    def fits(self, configured: "Clock") -> bool:
        return self.timezone in (None, configured.timezone) and self.stamps == configured.stamps

    @property
    def settings(self) -> str:
        """As a source would be given it."""
        zone = f"timezone: {self.timezone}, " if self.timezone else ""
        return f"{zone}stamps: {self.stamps.replace(' of ', ', period: ')}"


@contextmanager
def held_ledger(work: Work) -> Iterator[Ledger]:
    """Up to date, and no file is read meanwhile."""
    with work.lock("readings"):
        ledger = Ledger(work)
        ledger.drop_unfinished()
        _record_clocks(work, ledger)
        yield ledger


def require_one_clock(work: Work, ledger: Ledger) -> None:
    if not (reads := on_another_clock(work, ledger)):
        return
    first, count = reads[0], len({read.content_id for read in reads})
    source, old = _owners(work, ledger, first.source)[0], Clock.of_read(first)
    new = Clock.of_source(work, source)
    own = f"source.{work.domain.sources.index(source) + 1}" if len(work.domain.sources) > 1 else "source"
    if old.stamps != new.stamps:
        setting, was = f"{own}.stamps", f"as the {old.stamps}, and would now be read as the {new.stamps}"
    else:
        setting = f"{own}.timezone" if source.timezone else "timezone"
        was = f"in {old.timezone}, and would now be read in {new.timezone}"
    raise work.misconfigured(
        setting,
        f"the stamps of files in use ({count:,}, such as {first.path}) were read {was}. "
        "One history cannot have two clocks, so nothing was read.\n"
        f"If the old setting was wrong, take those files out of use with `kpiwatch files retract --other-clock "
        f"--domain {work.name}`, and run again: those that are still there are read afresh.\n"
        "If the exports changed their clock, give the new ones a source of their own, with another `path`.\n"
        f"For that, or to change only the domain's calendar or period, give this source `{old.settings}`.",
    )


def on_another_clock(work: Work, ledger: Ledger) -> list[Entry]:
    """The reads in use whose stamps their source would now read differently."""
    in_use = WAS_READ & (pc.field("rows") > 0) & ~among("read_id", ledger.out_of_use())
    columns = ["source", "timezone", "stamps"]
    labels = {
        row["source"]
        for row in ledger.rows(columns, in_use).group_by(columns).aggregate([]).to_pylist()
        if not is_wanted(work, ledger, row["source"], Clock(row["timezone"], row["stamps"]))
    }
    reads = ledger.entries(in_use & among("source", labels))
    clocks = {(read.source, Clock.of_read(read)) for read in reads}
    unwanted = {(label, clock) for label, clock in clocks if not is_wanted(work, ledger, label, clock)}
    return [read for read in reads if (read.source, Clock.of_read(read)) in unwanted]


def is_wanted(work: Work, ledger: Ledger, label: str, clock: Clock) -> bool:
    """Whether readings stored under that label may be on that clock."""
    owners = _owners(work, ledger, label)
    return not owners or any(clock.fits(Clock.of_source(work, source)) for source in owners)


def _owners(work: Work, ledger: Ledger, label: str) -> list[Source]:
    """The sources with that label. Without one it was removed, or has moved: to a path that is new to the ledger."""
    domain = work.domain
    if named := [source for source in domain.sources if source.label == label]:
        return named

    def is_new(source: Source) -> bool:
        clock, own = Clock.of_source(work, source), pc.field("source") == source.label
        return not len(ledger.rows(["batch"], own & _fitting(clock)))

    clocks = ledger.rows(["timezone", "stamps"], WAS_READ & (pc.field("source") == label))
    stored = [Clock(**row) for row in clocks.group_by(["timezone", "stamps"]).aggregate([]).to_pylist()]
    heirs = [source for source in domain.sources if any(c.fits(Clock.of_source(work, source)) for c in stored)]
    return heirs or [source for source in domain.sources if not source.name and is_new(source)]


def _fitting(clock: Clock) -> pc.Expression:
    zone = pc.field("timezone")
    return (zone.is_null() | (zone == clock.timezone)) & (pc.field("stamps") == clock.stamps)


def _record_clocks(work: Work, ledger: Ledger) -> None:
    """Completes the first release's entries. Their clock is hidden in `layout_id`, and found by trying each."""
    if not (reads := ledger.entries(_UNRECORDED)):
        return
    sources, period_s = work.domain.sources, work.domain.period_s
    tried = {}
    for source, zone, stamps in product(sources, sorted({"UTC", *available_timezones()}), ("start", "end")):
        variant = source.model_copy(update={"timezone": zone, "stamps": stamps})
        tried[variant.layout_id(zone, period_s)] = Clock.of_source(work, variant)

    def completed(read: Entry) -> Entry:
        own = next((source for source in sources if source.label == read.source), sources[0])
        clock = tried.get(read.layout_id) or Clock.of_source(work, own)
        waits = read.newest_at and "in the future" in (read.problem or "")
        waiting_from = (read.newest_at or 0) + 1_000_000 if waits else None
        return replace(read, timezone=clock.timezone, stamps=clock.stamps, waiting_from=waiting_from)

    rows = to_rows([completed(read) for read in reads])
    ledger.rewrite(pa.concat_tables([rows, ledger.rows(rows.column_names, ~_UNRECORDED)]))
