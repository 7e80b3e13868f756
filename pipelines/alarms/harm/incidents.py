"""Gives an incident the harm and the cause of its alarms."""

from collections.abc import Iterable

from ml.alarms.harm.episodes import harm_severity
from ml.alarms.severity import is_worse
from pipelines.alarms.harm.wording import Wording, check_first, pattern
from pipelines.alarms.listing import worst_first
from pipelines.lake.records import Alarm, Incident


def add_up_harm(incident: Incident, alarms: list[Alarm], is_area: bool, wording: Wording) -> None:
    """`is_area` says that they are grouped above the site. Their outages are then put down to the area."""
    down = [alarm for alarm in alarms if alarm.downtime_min]
    if is_area and 2 * len({alarm.ne for alarm in down}) > incident.ne_count:
        for alarm in down:
            own = alarm.cause or "unknown"
            alarm.summary = alarm.summary.replace(own.replace("_", " "), "area down", 1)
            alarm.evidence = alarm.evidence and alarm.evidence.replace(pattern(own), pattern("area_down"), 1)
            alarm.cause, alarm.check_first = "area_down", check_first("area_down")
    worst = min((alarm for alarm in alarms if alarm.harm is not None), key=_most_telling)
    incident.lost_traffic = _total(alarm.lost_traffic for alarm in alarms)
    incident.failed_attempts = _total(alarm.failed_attempts for alarm in alarms)
    incident.downtime_min = _total(alarm.downtime_min for alarm in alarms)
    incident.harm = _total(alarm.harm for alarm in alarms)
    incident.cause, incident.check_first = worst.cause, worst.check_first
    incident.evidence = worst.evidence if incident.ne_count == 1 else f"{worst.evidence} That is on {worst.ne}."
    incident.occurrences = _occurrences(alarms)

    incident.severity = harm_severity(incident.harm or 0, bool(down), float(worst.cause == "sleeping_cell"))
    if worst.cause in ("site_down", "area_down"):
        incident.severity = "critical"
    for alarm in alarms:
        if is_worse(alarm.severity, incident.severity):
            incident.severity = alarm.severity

    if incident.ne_count == 1:
        where = worst.ne
    else:
        where = f"{incident.ne_count} NEs " + (f"under {incident.parent}" if incident.parent else "across the fleet")
    times = f", {incident.occurrences} times" if incident.occurrences > 1 else ""
    incident.summary = f"{where}{times}: {wording.summary(incident)}"


def _most_telling(alarm: Alarm) -> tuple[float, ...]:
    """A site's fault explains a cell's, and an overload explains nothing."""
    is_wide = alarm.cause in ("site_down", "area_down")
    return not is_wide, not alarm.downtime_min, alarm.cause in ("traffic_shift", "unknown"), *worst_first(alarm)


def _total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _occurrences(alarms: list[Alarm]) -> int:
    """Alarms that overlap in time are one."""
    count, until_s = 0, 0
    for alarm in sorted(alarms, key=lambda alarm: alarm.started_at):
        count += alarm.started_at > until_s
        until_s = max(until_s, alarm.last_abnormal_at)
    return count
