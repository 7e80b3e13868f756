"""The tables `notifications` and `deliveries`. An event is sent again only if its delivery could not be recorded."""

from contextlib import suppress
from dataclasses import replace

import pyarrow.compute as pc

from ml.series.grid import DAY_S
from pipelines.alarms.listing import STATES, AlarmList, Wanted
from pipelines.config.days import to_date
from pipelines.config.text import printable
from pipelines.lake.numbers import append_numbered, next_number
from pipelines.lake.records import Delivery, Notification
from pipelines.lake.tables import DELIVERIES, NOTIFICATIONS
from pipelines.operations.notifying.events import incident_events
from pipelines.operations.notifying.sending import beat, send
from pipelines.operations.notifying.told import update_told
from pipelines.runtime.work import Outcome, Work, state_folder

_RETRIED_FOR_S = 7 * DAY_S
# Refusals after which a receiver counts as down. One event that it will not take must not hold up the others.
_MOST_REFUSALS = 3


def notify(work: Work) -> Outcome:
    events: list[Notification] = []
    if work.config.notify:
        # The first lock keeps the two tables in step, and the order of two runs' events right.
        with work.lock("alarms"), work.lock("notifications"):
            incidents = AlarmList(work).incidents(Wanted(states=STATES))
            told = update_told(work)
            for receiver in work.config.notify:
                events += incident_events(work, receiver, incidents, told)
            if events:
                _store(work, events)
                update_told(work)
    waiting = deliver(work)
    beat(work)
    return Outcome(len(events), facts={"waiting": waiting})


def announce_failure(work: Work, what: str, message: str) -> None:
    """Once a day for each thing that fails. It raises nothing, so the failure itself stays in view."""
    event_id = f"{work.name}.{what}.{to_date(int(work.now_s) // DAY_S)}"
    title = f"[kpiwatch {work.name}] failed: {what}"
    body = "\n".join(map(printable, message.splitlines()[:10]))
    events = [
        Notification(event_id=event_id, receiver=receiver, kind="failed", severity="critical", title=title, body=body)
        for receiver in work.config.notify
    ]
    # The lake may be what has failed. An empty file can be made even on a full disk.
    sent_without_lake = state_folder(work.config) / "locks" / f"{event_id}.told"
    if not work.config.notify or sent_without_lake.exists():
        return
    try:
        with work.lock("notifications"):
            same = pc.field("event_id") == event_id
            if not any(len(work.table(spec).snapshot.read(where=same)) for spec in (NOTIFICATIONS, DELIVERIES)):
                _store(work, events)
    except Exception:
        taken = [send(work, event) for event in events]
        if all(taken):
            with suppress(OSError):
                sent_without_lake.touch()
        return
    with suppress(Exception):
        deliver(work)


def deliver(work: Work) -> int:
    """Sends what is waiting, oldest first, and returns how much still is."""
    if not work.config.notify:
        return 0
    with work.lock("deliveries"):
        deliveries, waiting = work.table(DELIVERIES), 0
        unsent = ~pc.field("number").isin(deliveries.snapshot.read(["number"])["number"])
        events = sorted(Notification.read(work.table(NOTIFICATIONS), unsent), key=lambda event: event.number)
        events = [event for event in events if event.created_at > work.now_s - _RETRIED_FOR_S]
        for name in work.config.notify:
            refused: set[str] = set()
            for event in (event for event in events if event.receiver == name):
                # An incident's events stay in order.
                subject = event.incident_id or event.event_id
                if subject not in refused and len(refused) < _MOST_REFUSALS and send(work, event):
                    now_s = int(work.later().now_s)
                    sent = Delivery(number=event.number, event_id=event.event_id, receiver=name, sent_at=now_s)
                    deliveries.append(Delivery.to_table([sent]))
                else:
                    refused.add(subject)
                    waiting += 1
        return waiting


def _store(work: Work, events: list[Notification]) -> None:
    table, delivered = work.table(NOTIFICATIONS), work.table(DELIVERIES).snapshot.read(["number"])["number"]
    numbered = enumerate(events, next_number(table, [pc.max(delivered).as_py()]))
    rows = [replace(event, number=number, created_at=int(work.now_s)) for number, event in numbered]
    append_numbered(table, Notification.to_table(rows))
