"""The operators' exports as they are, against their lists of outage bins."""

from dataclasses import dataclass

import pandas as pd

from benchmarks.triage.operators import DAY_S, OPERATORS, SETS, epoch_s, lost_availability, read_export
from benchmarks.triage.runs import end_of, run_export
from pipelines.lake.records import Incident


@dataclass(frozen=True)
class RealResult:
    outage_bins: int
    missed: list[str]
    availability_first: int
    incidents: list[Incident]
    others: list[Incident]
    """Those that hold no outage bin."""
    above_an_outage: list[Incident]
    """Others that outrank an outage, though the export shows their cells available."""
    days: float

    @property
    def others_a_day(self):
        return len(self.others) / self.days


def judge_real(folder, name, with_model):
    rows, vendor = read_export(name), SETS[name]
    listed = run_export(folder, rows, with_model)
    missed, availability_first, outage_ids = [], 0, set()
    outages = _outage_bins(name)
    for ne, start_s, end_s in outages:
        alarms = listed.alarms_on([ne], start_s, end_s)
        if alarms:
            availability_first += any("availability" in kpi for kpi in alarms[0].kpis[:1])
        else:
            missed.append(f"{ne} at {pd.Timestamp(start_s, unit='s')}")
        outage_ids |= {alarm.incident_id for alarm in alarms}

    # The lists leave out cells that are down most of the time. Those are outages too, and may rank as such.
    times = epoch_s(rows["Time"])
    down = rows.assign(start_s=times)[lost_availability(rows, vendor)]
    down_ids = {
        alarm.incident_id
        for alarm in listed.alarms
        if down.start_s[down.Cell == alarm.ne].between(alarm.started_at, end_of(alarm), inclusive="left").any()
    }
    last_outage = max((i.rank for i in listed.incidents if i.incident_id in outage_ids), default=0)
    others = [incident for incident in listed.incidents if incident.incident_id not in outage_ids]
    above = [incident for incident in others if incident.rank < last_outage and incident.incident_id not in down_ids]
    days = (times.max() + vendor.period_s - times.min()) / DAY_S
    return RealResult(len(outages), missed, availability_first, listed.incidents, others, above, days)


def _outage_bins(name):
    path = OPERATORS / name / "outages.csv"
    if not path.exists():
        return []
    outages = pd.read_csv(path)
    return list(zip(outages["ne"], epoch_s(outages["start"]), epoch_s(outages["end"]), strict=True))
