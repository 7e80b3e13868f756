"""What people have said of alarms and NEs. It is kept apart from all that is recomputed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ml.metrics import Event
from pipelines.feedback.labels import Label, read_labels
from pipelines.ingest.context import Context
from pipelines.lake.numbers import append_numbered, next_number
from pipelines.lake.records import Alarm, VerdictRow
from pipelines.lake.tables import VERDICTS
from pipelines.runtime.work import Work

FOREVER_S = 2**40
PAST_TENSE = {"confirm": "confirmed", "dismiss": "dismissed", "acknowledge": "acknowledged", "accept": "accepted"}


@dataclass(frozen=True)
class Verdict(Event):
    kind: str


@dataclass(frozen=True)
class Judgement:
    """A `confirm` or a `dismiss` that moves thresholds. The fields are those of its row."""

    verdict_id: int
    kind: str
    ne: str
    kpis: list[str]
    sides: list[int]
    peak_score: float
    applies_from: int
    started_at: int
    ended_at: int


def read_verdicts(work: Work, *kinds: str) -> list[Verdict]:
    """Of those kinds, oldest first, with the configured maintenance windows.

    A parent stands for each of its NEs, for as long as the NE was under it.
    """
    stored = (*kinds, "retire") if "maintenance" in kinds else kinds
    verdicts = [
        Verdict(row.ne, row.started_at, row.ended_at or FOREVER_S, row.kind)
        for row in _standing(work)
        if row.kind in stored
    ]
    if "maintenance" in kinds and work.domain.maintenance:
        windows = read_labels(work.domain.maintenance, work.domain.timezone)
        verdicts += [Verdict(window.ne, window.start_s, window.end_s, "maintenance") for window in windows]
    under = stays_by_parent(work) if verdicts else {}
    of_nes = []
    for verdict in verdicts:
        for stay in under.get(verdict.ne, [verdict]):
            start_s, end_s = max(stay.start_s, verdict.start_s), min(stay.end_s, verdict.end_s)
            # An NE that has moved off a retired parent is due again, and was only excused meanwhile.
            kind = "maintenance" if verdict.kind == "retire" and end_s < FOREVER_S else verdict.kind
            if start_s < end_s and kind in kinds:
                of_nes.append(Verdict(stay.ne, start_s, end_s, kind))
    return of_nes


def judgements(work: Work) -> list[VerdictRow]:
    """The last `confirm` or `dismiss` of each alarm, oldest first."""
    last = {row.alarm_id: row for row in _standing(work) if row.kind in ("confirm", "dismiss")}
    return sorted(last.values(), key=lambda row: row.verdict_id)


def calibrating_judgements(work: Work) -> list[Judgement]:
    """Oldest first. One that was stored without `applies_from` only counts in training."""
    return [
        Judgement(
            row.verdict_id,
            row.kind,
            row.ne,
            row.kpis or [],
            row.sides or [],
            row.peak_score,
            row.applies_from,
            row.started_at,
            row.ended_at or row.started_at,
        )
        for row in judgements(work)
        if row.applies_from and row.peak_score is not None
    ]


def alarm_verdicts(work: Work) -> dict[str, str]:
    """By alarm, the last thing said of it. Acknowledging does not take back a judgement."""
    rows = sorted(_standing(work), key=lambda row: row.kind != "acknowledge")
    return {row.alarm_id: row.kind for row in rows if row.alarm_id}


def with_known_faults(work: Work, labels: Sequence[Label]) -> list[Label]:
    """Adds the confirmed alarms and the missed outages that no label covers."""
    confirmed = (row for row in judgements(work) if row.kind == "confirm")
    said = [
        *(Event(row.ne, row.started_at, row.ended_at or FOREVER_S) for row in confirmed),
        *read_verdicts(work, "missed"),
    ]
    by_ne = defaultdict[str, list[Label]](list)
    for label in labels:
        by_ne[label.ne].append(label)
    for fault in said:
        if not any(known.start_s < fault.end_s and fault.start_s < known.end_s for known in by_ne[fault.ne]):
            by_ne[fault.ne].append(Label(fault.ne, fault.start_s, fault.end_s))
    return [label for own in by_ne.values() for label in own]


def about_alarm(alarm: Alarm, kind: str, applies_from_s: int) -> VerdictRow:
    """A verdict keeps what it needs of its alarm, which may be recomputed or withdrawn."""
    if not alarm.kpis or alarm.specific_problem.endswith(" stuck"):
        kpis, sides = alarm.kpis, [0] * len(alarm.kpis)
    else:
        kpis, sides = alarm.kpis[:1], [1 if alarm.observed[0] > alarm.expected[0] else -1]
    return VerdictRow(
        kind=kind,
        ne=alarm.ne,
        started_at=alarm.started_at,
        ended_at=alarm.last_abnormal_at,
        alarm_id=alarm.alarm_id,
        kpis=kpis,
        sides=sides,
        peak_score=alarm.peak_score,
        applies_from=applies_from_s,
    )


def _standing(work: Work) -> list[VerdictRow]:
    rows = sorted(VerdictRow.read(work.table(VERDICTS)), key=lambda row: row.verdict_id)
    undone = {row.undoes for row in rows}
    return [row for row in rows if row.verdict_id not in undone and row.kind != "undo"]


def add_verdicts(work: Work, rows: list[VerdictRow]) -> list[VerdictRow]:
    """Returns them with their numbers."""
    with work.lock("verdicts"):
        table = work.table(VERDICTS)
        first = next_number(table, table.snapshot.read(["undoes"])["undoes"].to_pylist())
        rows = [replace(row, verdict_id=number, created_at=int(work.now_s)) for number, row in enumerate(rows, first)]
        if rows:
            append_numbered(table, VerdictRow.to_table(rows))
    return rows


def stays_by_parent(work: Work) -> dict[str, list[Event]]:
    """When each NE was under it. One that leaves the inventory stays, or a retired site's cells would be due again."""
    edits, grid = Context.load(work).edits, work.grid
    since_s: dict[str, dict[str, int]] = {}
    stays = defaultdict[str, list[Event]](list)
    for day in sorted(edits):
        at_s = int(grid.start_s(day * grid.per_day))
        for ne, attributes in edits[day].items():
            if parents := [attributes[name] for name in work.domain.parents if attributes.get(name)]:
                before = since_s.get(ne, {})
                for left in before.keys() - parents:
                    stays[left].append(Event(ne, before[left], at_s))
                since_s[ne] = {parent: before.get(parent, at_s) for parent in parents}
    for ne, parents_since_s in since_s.items():
        for parent, start_s in parents_since_s.items():
            stays[parent].append(Event(ne, start_s, FOREVER_S))
    return {parent: own for parent, own in stays.items() if parent not in since_s}


def nes_by_parent(work: Work) -> dict[str, list[str]]:
    """Those that have ever been under it."""
    return {parent: sorted({stay.ne for stay in own}) for parent, own in stays_by_parent(work).items()}
