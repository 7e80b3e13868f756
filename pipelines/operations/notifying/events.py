"""What a receiver has not been told yet: the difference between the incidents and its earlier events."""

from collections.abc import Iterator

from ml.alarms.policy import Severity
from ml.alarms.severity import is_worse
from ml.series.grid import DAY_S
from pipelines.alarms.ids import founder_of
from pipelines.alarms.listing import ListedIncident
from pipelines.config.text import local, printable
from pipelines.lake.records import Notification, Told
from pipelines.runtime.work import Work

# Covers a feed that comes once a night. What ended before that is history, as a backfill's incidents are.
_NEWS_S = 2 * DAY_S
_NES_NAMED = 10


def incident_events(
    work: Work, receiver: str, incidents: list[ListedIncident], told: list[Told]
) -> Iterator[Notification]:
    known = {own.incident_id: own for own in told if own.receiver == receiver}
    least = work.config.notify[receiver].severity
    for incident in sorted(incidents, key=lambda incident: incident.raised_at):
        before = known.pop(incident.incident_id, None)
        if kind := _news(incident, before, least, recent=incident.last_abnormal_at > work.now_s - _NEWS_S):
            yield Notification(
                event_id=_next_event_id(incident.incident_id, before),
                receiver=receiver,
                kind=kind,
                incident_id=incident.incident_id,
                state=incident.state,
                severity=incident.severity,
                title=printable(f"[kpiwatch {work.name}] {incident.severity} {kind}: {incident.summary}"),
                body=_body(incident, work.domain.timezone),
            )
    for name, gone in known.items():
        if gone.state == "active":
            joined = [other.incident_id for other in incidents if founder_of(name) in other.alarm_ids]
            yield Notification(
                event_id=_next_event_id(name, gone),
                receiver=receiver,
                kind="withdrawn",
                incident_id=name,
                state="withdrawn",
                severity=gone.severity,
                title=f"[kpiwatch {work.name}] withdrawn: {name}",
                body=f"It is now part of {joined[0] if joined else 'another incident'}.",
            )


def _news(incident: ListedIncident, before: Told | None, least: Severity, recent: bool) -> str | None:
    """The kind of event that is due, if any."""
    if not before or before.state == "withdrawn":
        wanted = incident.state != "withdrawn" and not is_worse(least, incident.severity)
        return "raised" if recent and wanted else None
    if incident.state == "active":
        worse = before.state != "active" or is_worse(incident.severity, before.severity)
        return "escalated" if recent and worse else None
    if before.state == "active" or (incident.state == "withdrawn" and recent):
        return incident.state
    return None


def _next_event_id(incident_id: str, before: Told | None) -> str:
    return f"{incident_id}.{before.events + 1 if before else 1}"


def _body(incident: ListedIncident, timezone: str) -> str:
    alarms = incident.alarms
    started, cleared = local(incident.started_at, timezone), local(incident.cleared_at, timezone)
    ending = {"active": "still active", "cleared": f"cleared {cleared}", "withdrawn": "newer data disproves it"}
    lines = [incident.summary, f"Started {started}; {ending[incident.state]}."]
    if incident.evidence:
        lines.append(f"Likely cause: {incident.cause}. {incident.evidence}")
    if incident.check_first:
        lines.append(f"Check first: {incident.check_first}")
    if len(alarms) > 1:
        lines += [f"- {alarm.ne}: {alarm.summary}" for alarm in alarms[:_NES_NAMED]]
    if len(alarms) > _NES_NAMED:
        lines.append(f"and {len(alarms) - _NES_NAMED} more")
    return "\n".join(map(printable, lines))
