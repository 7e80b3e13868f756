"""Alarms and incidents as people look them up: filtered, ranked across domains, and with their verdicts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ml.alarms.severity import SEVERITIES
from pipelines.feedback.verdicts import alarm_verdicts
from pipelines.lake.records import Record, read_records
from pipelines.lake.tables import ALARMS, INCIDENTS
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Wanted:
    """Of one domain. None sets no bound."""

    work: Work
    start_s: int | None = None
    stop_s: int | None = None
    nes: Collection[str] | None = None
    severity: str = SEVERITIES[-1]
    """This or worse."""
    states: Collection[str] = ("active", "cleared")

    def takes(self, record: Record, nes: Collection[str]) -> bool:
        return (
            record["state"] in self.states
            and SEVERITIES.index(record["severity"]) <= SEVERITIES.index(self.severity)
            and (self.stop_s is None or record["started_at"] < self.stop_s)
            and (self.start_s is None or record["cleared_at"] is None or record["cleared_at"] > self.start_s)
            and (self.nes is None or any(ne in self.nes for ne in nes))
        )


def importance(record: Record) -> tuple[int, ...]:
    """Active first; then by severity, by size, and the newest. What someone has dismissed comes last."""
    state, dismissed = ("active", "cleared", "withdrawn").index(record["state"]), record.get("verdict") == "dismiss"
    return dismissed, state, SEVERITIES.index(record["severity"]), -record.get("ne_count", 1), -record["started_at"]


def worst_first(alarm: Record) -> tuple[int, float]:
    """Among the alarms of one incident."""
    return SEVERITIES.index(alarm["severity"]), -round(alarm["peak_score"], 2)


def listed_alarms(domains: Sequence[Wanted]) -> list[Record]:
    """Each with its `domain` and its `verdict`."""
    alarms = (alarm for wanted in domains for alarm in _alarms(wanted.work) if wanted.takes(alarm, [alarm["ne"]]))
    return sorted(alarms, key=lambda alarm: (importance(alarm), alarm["ne"]))


def listed_incidents(domains: Sequence[Wanted]) -> list[Record]:
    """Each also with its `alarms`, the worst first, and its `last_abnormal_at`. Its verdict is that of them all."""
    incidents = []
    for wanted in domains:
        alarms = {alarm["alarm_id"]: alarm for alarm in _alarms(wanted.work)}
        for incident in read_records(wanted.work.table(INCIDENTS)):
            own = sorted((alarms[name] for name in incident["alarm_ids"] if name in alarms), key=worst_first)
            # A run commits an incident just before its alarms.
            if (own or not incident["alarm_ids"]) and wanted.takes(incident, [alarm["ne"] for alarm in own]):
                said, ends_s = {alarm["verdict"] for alarm in own}, [alarm["last_abnormal_at"] for alarm in own]
                incident |= {
                    "domain": wanted.work.name,
                    "alarms": own,
                    "verdict": said.pop() if len(said) == 1 else None,
                }
                incident["last_abnormal_at"] = max(ends_s, default=incident["cleared_at"] or int(wanted.work.now_s))
                incidents.append(incident)
    return sorted(incidents, key=lambda incident: (importance(incident), incident["incident_id"]))


def _alarms(work: Work) -> list[Record]:
    verdicts, alarms = alarm_verdicts(work), read_records(work.table(ALARMS))
    return [alarm | {"domain": work.name, "verdict": verdicts.get(alarm["alarm_id"])} for alarm in alarms]
