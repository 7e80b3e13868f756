"""Alarms and incidents as people look them up: filtered, ranked across domains, and with their verdicts."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from ml.alarms.policy import SEVERITIES, Severity
from ml.alarms.severity import is_worse
from pipelines.feedback.verdicts import alarm_verdicts
from pipelines.lake.records import Alarm, Incident, State
from pipelines.lake.tables import ALARMS, INCIDENTS
from pipelines.runtime.work import Work

STATES: tuple[State, ...] = get_args(State)


@dataclass(kw_only=True)
class ListedAlarm(Alarm):
    domain: str
    verdict: str | None


@dataclass(kw_only=True)
class ListedIncident(Incident):
    domain: str
    verdict: str | None
    """That of all its alarms, if they agree."""
    alarms: list[ListedAlarm]
    """The worst first."""
    last_abnormal_at: int


@dataclass(frozen=True)
class Wanted:
    """None sets no bound."""

    start_s: int | None = None
    stop_s: int | None = None
    nes: Collection[str] | None = None
    severity: Severity = SEVERITIES[-1]
    """This or worse."""
    states: Collection[State] = ("active", "cleared")

    def takes(self, record: Alarm | Incident, nes: Collection[str]) -> bool:
        return (
            record.state in self.states
            and not is_worse(self.severity, record.severity)
            and (self.stop_s is None or record.started_at < self.stop_s)
            and (self.start_s is None or record.cleared_at is None or record.cleared_at > self.start_s)
            and (self.nes is None or any(ne in self.nes for ne in nes))
        )


class AlarmList:
    """One domain's alarms and incidents. Each table is read once, however often it is asked."""

    def __init__(self, work: Work) -> None:
        self._work = work

    def alarms(self, wanted: Wanted) -> list[ListedAlarm]:
        return ranked_alarms(alarm for alarm in self._alarms if wanted.takes(alarm, [alarm.ne]))

    def incidents(self, wanted: Wanted) -> list[ListedIncident]:
        return ranked_incidents(
            incident for incident in self._incidents if wanted.takes(incident, [alarm.ne for alarm in incident.alarms])
        )

    @cached_property
    def _alarms(self) -> list[ListedAlarm]:
        verdicts = alarm_verdicts(self._work)
        return [
            ListedAlarm(**vars(alarm), domain=self._work.name, verdict=verdicts.get(alarm.alarm_id))
            for alarm in Alarm.read(self._work.table(ALARMS))
        ]

    @cached_property
    def _incidents(self) -> list[ListedIncident]:
        by_id = {alarm.alarm_id: alarm for alarm in self._alarms}
        listed = []
        for incident in Incident.read(self._work.table(INCIDENTS)):
            own = sorted((by_id[name] for name in incident.alarm_ids if name in by_id), key=worst_first)
            # A run commits an incident just before its alarms.
            if incident.alarm_ids and not own:
                continue
            said = {alarm.verdict for alarm in own}
            verdict = said.pop() if len(said) == 1 else None
            end_s = max((alarm.last_abnormal_at for alarm in own), default=incident.cleared_at or int(self._work.now_s))
            listed.append(
                ListedIncident(
                    **vars(incident), domain=self._work.name, verdict=verdict, alarms=own, last_abnormal_at=end_s
                )
            )
        return listed


def importance(record: Alarm | Incident) -> tuple[float, ...]:
    """By severity, outages first, and then by harm. Without roles, the active come first."""
    state, severity = STATES.index(record.state), SEVERITIES.index(record.severity)
    stands_first = record.has_roles and record.state != "withdrawn"
    ne_count = record.ne_count if isinstance(record, Incident) else 1
    by_harm = not record.downtime_min, -round(record.harm or 0, 4)
    return 0 if stands_first else state, severity, *by_harm, -ne_count, -record.started_at


def worst_first(alarm: Alarm) -> tuple[float, ...]:
    """Among the alarms of one incident."""
    by_harm = not alarm.downtime_min, -round(alarm.harm or 0, 4)
    return SEVERITIES.index(alarm.severity), *by_harm, -round(alarm.peak_score, 2)


def ranked_alarms(alarms: Iterable[ListedAlarm]) -> list[ListedAlarm]:
    """Of any domains. What someone has dismissed comes last."""
    return sorted(alarms, key=lambda alarm: (alarm.verdict == "dismiss", importance(alarm), alarm.ne))


def ranked_incidents(incidents: Iterable[ListedIncident]) -> list[ListedIncident]:
    """As `ranked_alarms`."""
    return sorted(incidents, key=lambda each: (each.verdict == "dismiss", importance(each), each.incident_id))
