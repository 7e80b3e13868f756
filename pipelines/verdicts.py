"""What people have said of alarms and NEs. It is kept apart from all that is recomputed."""

from dataclasses import dataclass, replace

from ml.metrics import Event
from pipelines.alarms.records import Record, read_records, to_table
from pipelines.ingest.context import Context
from pipelines.labels import read_labels
from pipelines.lake.tables import VERDICTS
from pipelines.work import Work

FOREVER_S = 2**40


@dataclass(frozen=True)
class Verdict(Event):
    kind: str


def read_verdicts(work: Work, *kinds: str) -> list[Verdict]:
    """Of those kinds, oldest first, with the configured maintenance windows. A parent stands for its NEs."""
    rows = read_records(work.table(VERDICTS))
    undone = {row["undoes"] for row in rows}
    verdicts = [
        Verdict(row["ne"], row["started_at"], row["ended_at"] or FOREVER_S, row["kind"])
        for row in sorted(rows, key=lambda row: row["verdict_id"])
        if row["kind"] in kinds and row["verdict_id"] not in undone
    ]
    if "maintenance" in kinds and work.domain.maintenance:
        windows = read_labels(work.domain.maintenance, work.domain.timezone)
        verdicts += [Verdict(window.ne, window.start_s, window.end_s, "maintenance") for window in windows]
    under = nes_by_parent(work) if verdicts else {}
    return [replace(verdict, ne=ne) for verdict in verdicts for ne in under.get(verdict.ne, [verdict.ne])]


def add_verdicts(work: Work, rows: list[Record]) -> list[Record]:
    """Returns them with their numbers."""
    with work.lock("verdicts"):
        table = work.table(VERDICTS)
        first = table.snapshot.rows + 1
        rows = [row | {"verdict_id": number, "created_at": int(work.now_s)} for number, row in enumerate(rows, first)]
        if rows:
            table.append(to_table(VERDICTS, rows))
    return rows


def nes_by_parent(work: Work) -> dict[str, list[str]]:
    context, under = Context.load(work).on(FOREVER_S), dict[str, list[str]]()
    for ne, attributes in context.items():
        for parent in {attributes.get(name) for name in (work.domain.context.parents if work.domain.context else ())}:
            if parent and parent not in context:
                under.setdefault(parent, []).append(ne)
    return under
