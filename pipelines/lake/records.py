"""The rows that travel between stages, as dataclasses. Times are epoch seconds, and dates are day numbers.

A field is a column of the same name, whose meaning stands in `tables.py`. To add one, declare it there and add it here.
An older lake gives None for it, so its type must allow that.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms.policy import Cause, Severity, SignName
from pipelines.config.days import TIMESTAMP
from pipelines.lake import tables
from pipelines.lake.delta import Table

State = Literal["active", "cleared", "withdrawn"]

_SECONDS = pa.timestamp("s", "UTC")


class Record:
    """The one way to and from a table."""

    TABLE: ClassVar[tables.TableSpec]

    @classmethod
    def read(cls, table: Table, where: pc.Expression | None = None) -> list[Self]:
        """In no set order."""
        return cls.from_table(table.snapshot.read(cls.TABLE.schema.names, where=where))

    @classmethod
    def from_table(cls, rows: pa.Table) -> list[Self]:
        plain = pa.table({name: _as_numbers(rows[name]) for name in cls.TABLE.schema.names})
        return [cls(**row) for row in plain.to_pylist()]

    @classmethod
    def to_table(cls, records: Iterable[Self]) -> pa.Table:
        schema = cls.TABLE.schema
        in_seconds = pa.schema(
            [column.with_type(_SECONDS) if column.type == TIMESTAMP else column for column in schema]
        )
        return pa.Table.from_pylist([vars(record) for record in records], in_seconds).cast(schema)


def _as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == TIMESTAMP:
        return pc.divide(column.cast(pa.int64()), 1_000_000)
    if column.type == tables.DATE:
        return column.cast(pa.int32())
    return column


@dataclass(kw_only=True)
class Triaged(Record):
    """The measures are None where they are not known: in a domain without roles, and for a fault of the feed."""

    lost_traffic: float | None = None
    failed_attempts: float | None = None
    downtime_min: float | None = None
    harm: float | None = None
    cause: Cause | None = "unknown"
    evidence: str | None = None
    check_first: str | None = None

    @property
    def has_roles(self) -> bool:
        """Whether it was judged in a domain with roles."""
        return self.evidence is not None


@dataclass(kw_only=True)
class Alarm(Triaged):
    TABLE = tables.ALARMS

    alarm_id: str = ""
    """Empty until it has been matched with the alarms known so far."""
    ne: str
    state: State
    severity: Severity
    started_at: int
    raised_at: int
    cleared_at: int | None = None
    kpis: list[str]
    observed: list[float]
    expected: list[float]
    summary: str
    resembles: str | None
    peak_score: float
    threshold: float
    confidence: float
    changed_at: int
    alarm_type: str
    probable_cause: str
    specific_problem: str
    correlated_alarms: list[str] = field(default_factory=list)
    side: int
    held_by: str | None = None
    held_depth: float | None = None
    last_abnormal_at: int
    settled_at: int | None = None
    incident_id: str = ""
    model_version: int | None

    @property
    def lasted_s(self) -> int:
        return self.last_abnormal_at - self.started_at

    def overlaps(self, start_s: int, end_s: int) -> bool:
        return self.started_at < end_s and start_s < self.last_abnormal_at


def read_standing(table: Table) -> list[Alarm]:
    """The alarms that have not been withdrawn."""
    return [alarm for alarm in Alarm.read(table) if alarm.state != "withdrawn"]


@dataclass(kw_only=True)
class Incident(Triaged):
    TABLE = tables.INCIDENTS

    incident_id: str = ""
    """Like `rank`, given once all incidents are known."""
    kind: str
    rank: int = 0
    parent: str | None = None
    ne_count: int
    state: State
    severity: Severity
    started_at: int
    raised_at: int
    cleared_at: int | None
    summary: str
    alarm_ids: list[str] = field(default_factory=list)
    occurrences: int | None = 1


@dataclass(kw_only=True)
class HarmedBin(Record):
    TABLE = tables.HARM

    ne: str
    time: int
    known_at: int
    sign: SignName
    cause: Cause
    share: float
    kpis: list[str]
    observed: list[float]
    expected: list[float]
    missing_traffic: float | None
    taken_over: float | None
    failed_attempts: float
    harm: float
    usual: list[float | None]


@dataclass(kw_only=True)
class FeedFault(Record):
    TABLE = tables.FEED_FAULTS

    kind: str
    source: str
    started_at: int
    cleared_at: int | None = None
    ne_count: int
    nes: list[str] = field(default_factory=list)
    counter: str | None = None
    factor: float | None = None


@dataclass(kw_only=True)
class VerdictRow(Record):
    TABLE = tables.VERDICTS

    verdict_id: int = 0
    """Like `created_at`, given when it is stored."""
    kind: str
    ne: str
    started_at: int
    ended_at: int | None = None
    alarm_id: str | None = None
    undoes: int | None = None
    kpis: list[str] | None = None
    sides: list[int] | None = None
    peak_score: float | None = None
    applies_from: int | None = None
    note: str | None = None
    created_at: int = 0


@dataclass(kw_only=True)
class Thresholds(Record):
    TABLE = tables.THRESHOLDS

    thresholds_version: int
    model_version: int
    rule: str
    budget: float
    raise_at: float
    multiple: float | None
    warn_at: float | None


@dataclass(kw_only=True)
class DriftDay(Record):
    """What is measured is None until the day is complete."""

    TABLE = tables.DRIFT

    day: int
    model_version: int
    raise_at: float
    nes: int | None = None
    median_peak: float | None = None
    ratio: float | None = None
    kpis: list[str] | None = None
    factors: list[float] | None = None
    marginal: list[int] | None = None
    stamp: str


@dataclass(kw_only=True)
class Note(Record):
    TABLE = tables.NOTES

    ne: str
    kind: str
    reason: str
    since: int


@dataclass(kw_only=True)
class EarlyWarning(Record):
    TABLE = tables.WARNINGS

    ne: str
    time: int
    day: int
    kpi: str
    expected_at: int
    value: float
    normal: float
    score_usad: float
    model_version: int


@dataclass(kw_only=True)
class Notification(Record):
    TABLE = tables.NOTIFICATIONS

    number: int = 0
    """Like `created_at`, given when it is stored."""
    event_id: str
    receiver: str
    kind: str
    incident_id: str | None = None
    state: State | None = None
    severity: Severity
    title: str
    body: str
    created_at: int = 0


@dataclass(kw_only=True)
class Delivery(Record):
    TABLE = tables.DELIVERIES

    number: int
    event_id: str
    receiver: str
    sent_at: int


@dataclass(kw_only=True)
class Told(Record):
    TABLE = tables.TOLD

    receiver: str
    incident_id: str
    events: int
    state: State
    severity: Severity
