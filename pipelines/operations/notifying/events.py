"""What a receiver has not been told yet: the difference between the incidents and its earlier events."""

from collections.abc import Iterator
from dataclasses import asdict

from ml.alarms.severity import SEVERITIES
from ml.series.grid import DAY_S
from pipelines.config.text import local, printable
from pipelines.lake.records import Record
from pipelines.operations.notifying.told import Told
from pipelines.runtime.work import Work

# Covers a feed that comes once a night. What ended before that is history, as a backfill's incidents are.
_NEWS_S = 2 * DAY_S
_NES_NAMED = 10


def incident_events(work: Work, incidents: list[Record], told: list[Told], least: str) -> Iterator[Record]:
    """`incidents` are as listed, `told` is what one receiver knows, and `least` is its severity."""
    known = {own.incident_id: own for own in told}
    for incident in sorted(incidents, key=lambda incident: incident["raised_at"]):
        before = known.pop(incident["incident_id"], None)
        if kind := _news(incident, before, least, recent=incident["last_abnormal_at"] > work.now_s - _NEWS_S):
            yield _event(incident, kind, before.events if before else 0) | _words(work, incident, kind)
    for name, gone in known.items():
        if gone.state == "active":
            holders = (other["incident_id"] for other in incidents if f"A{name[1:]}" in other["alarm_ids"])
            joined = next(holders, "another incident")
            words = {"title": f"[kpiwatch {work.name}] withdrawn: {name}", "body": f"It is now part of {joined}."}
            yield _event(asdict(gone) | {"state": "withdrawn"}, "withdrawn", gone.events) | words


def _news(incident: Record, before: Told | None, least: str, recent: bool) -> str | None:
    state, place = incident["state"], SEVERITIES.index(incident["severity"])
    if not before or before.state == "withdrawn":
        return "raised" if recent and state != "withdrawn" and place <= SEVERITIES.index(least) else None
    was_active = before.state == "active"
    if state != "active":
        return state if was_active or (state == "withdrawn" and recent) else None
    worse = place < SEVERITIES.index(before.severity)
    return "escalated" if recent and (worse or not was_active) else None


def _event(incident: Record, kind: str, earlier: int) -> Record:
    about = {name: incident[name] for name in ("incident_id", "state", "severity")}
    return about | {"event_id": f"{incident['incident_id']}.{earlier + 1}", "kind": kind}


def _words(work: Work, incident: Record, kind: str) -> Record:
    alarms = incident["alarms"]
    started, cleared = (local(incident[edge], work.domain.timezone) for edge in ("started_at", "cleared_at"))
    ending = {"active": "still active", "cleared": f"cleared {cleared}", "withdrawn": "newer data disproves it"}
    lines = [incident["summary"], f"Started {started}; {ending[incident['state']]}."]
    if len(alarms) > 1:
        lines += [f"- {alarm['ne']}: {alarm['summary']}" for alarm in alarms[:_NES_NAMED]]
        lines += [f"and {len(alarms) - _NES_NAMED} more"] * (len(alarms) > _NES_NAMED)
    title = f"[kpiwatch {work.name}] {incident['severity']} {kind}: {incident['summary']}"
    return {"title": printable(title), "body": "\n".join(map(printable, lines))}
