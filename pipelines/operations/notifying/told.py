"""The `told` table: what each receiver knows of each incident, so that deleting its events sends none again."""

from dataclasses import asdict, dataclass

from ml.alarms.severity import SEVERITIES
from pipelines.lake.tables import NOTIFICATIONS, TOLD
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Told:
    receiver: str
    incident_id: str
    events: int
    state: str
    severity: str
    """The worst so far."""


def update_told(work: Work) -> list[Told]:
    """Takes in the events that it does not count yet, and returns all its rows."""
    table = work.table(TOLD)
    stored = {(row["receiver"], row["incident_id"]): Told(**row) for row in table.records()}
    told, columns = dict(stored), ["number", "event_id", "receiver", "incident_id", "state", "severity"]
    for event in work.table(NOTIFICATIONS).snapshot.read(columns).drop_null().sort_by("number").to_pylist():
        key, count = (event["receiver"], event["incident_id"]), int(event["event_id"].rpartition(".")[2])
        before = told.get(key) or Told(*key, 0, event["state"], event["severity"])
        if count > before.events:
            worst = min(before.severity, event["severity"], key=SEVERITIES.index)
            told[key] = Told(*key, count, event["state"], worst)
    if told != stored:
        table.replace(TOLD.table(list(map(asdict, told.values()))))
    return list(told.values())
