"""The `told` table: what each receiver knows of each incident, so that deleting its events sends none again."""

from ml.alarms.policy import SEVERITIES
from pipelines.lake.records import Notification, Told
from pipelines.lake.tables import NOTIFICATIONS, TOLD
from pipelines.runtime.work import Work


def update_told(work: Work) -> list[Told]:
    """Takes in the events that it does not count yet, and returns all its rows."""
    table = work.table(TOLD)
    stored = {(row.receiver, row.incident_id): row for row in Told.read(table)}
    told = dict(stored)
    for event in sorted(Notification.read(work.table(NOTIFICATIONS)), key=lambda event: event.number):
        if not event.incident_id or not event.state:
            continue
        before = told.get((event.receiver, event.incident_id))
        count = int(event.event_id.rpartition(".")[2])
        if before and count <= before.events:
            continue
        worst = min(before.severity, event.severity, key=SEVERITIES.index) if before else event.severity
        told[event.receiver, event.incident_id] = Told(
            receiver=event.receiver, incident_id=event.incident_id, events=count, state=event.state, severity=worst
        )
    if told != stored:
        table.replace(Told.to_table(told.values()))
    return list(told.values())
