"""Groups alarms into incidents, and keeps the ids that people have seen."""

from collections import Counter
from functools import cache

from ml.alarms.grouping import Lineage, Onset, group_alarms
from ml.alarms.severity import SEVERITIES
from ml.series.grid import DAY_S
from pipelines.alarms.listing import importance, worst_first
from pipelines.ingest.context import Attributes, Context
from pipelines.ingest.elements import Elements
from pipelines.lake.records import Record, new_id
from pipelines.runtime.work import Work

_CORRELATED = 10


def make_incidents(
    work: Work, elements: Elements, alarms: list[Record], feed: list[Record], before: list[Record]
) -> list[Record]:
    """Also sets the `incident_id` of each standing alarm."""
    standing = sorted((a for a in alarms if a["state"] != "withdrawn"), key=lambda a: (a["raised_at"], a["ne"]))
    withdrawn = {alarm["alarm_id"] for alarm in alarms} - {alarm["alarm_id"] for alarm in standing}
    old = {incident["incident_id"]: incident for incident in before}
    incidents: dict[str, Record] = {}
    for members, lineage in _groups(work, elements, standing):
        incident = _incident(members, lineage)
        # An id stays with the alarm that it was named after, or passes to the others if that one is withdrawn.
        founders = withdrawn.union(incident["alarm_ids"])
        held = (alarm.get("incident_id") for alarm in members)
        kept = (name for name in held if name and name not in incidents and f"A{name[1:]}" in founders)
        name = next(kept, None) or f"I{members[0]['alarm_id'][1:]}"
        if name in incidents:
            name = new_id("I", incident["started_at"], incident["alarm_ids"], incidents)
        incidents[name] = incident
        for alarm in members:
            others = [other for other in incident["alarm_ids"][: _CORRELATED + 1] if other != alarm["alarm_id"]]
            alarm |= {"incident_id": name, "correlated_alarms": others[:_CORRELATED]}

    kept_ids = _kept_ids(feed, old)
    for index, fault in enumerate(feed):
        subject = (work.name, fault["kind"])
        incidents[kept_ids.get(index) or new_id("F", fault["started_at"], subject, old | incidents)] = fault

    for name, incident in old.items():
        # One whose alarms still stand has been absorbed by a larger incident, and needs no row of its own.
        if name not in incidents and withdrawn.issuperset(incident["alarm_ids"]):
            ended_at = incident["cleared_at"] or incident["raised_at"]
            incidents[name] = incident | {"state": "withdrawn", "cleared_at": ended_at}
    ranked = sorted(incidents.items(), key=lambda item: (*importance(item[1]), item[0]))
    return [incident | {"incident_id": name, "rank": rank} for rank, (name, incident) in enumerate(ranked, 1)]


def _kept_ids(feed: list[Record], old: dict[str, Record]) -> dict[int, str]:
    """By place in `feed`. Faults of one kind may overlap, so the closest match takes an id first."""
    known = {name: incident for name, incident in old.items() if not incident["alarm_ids"]}
    matches = sorted(
        (abs(fault["started_at"] - other["started_at"]), fault["summary"] != other["summary"], index, name)
        for index, fault in enumerate(feed)
        for name, other in known.items()
        if _same_fault(fault, other)
    )
    kept: dict[int, str] = {}
    for *_, index, name in matches:
        if index not in kept and name in known:
            kept[index] = name
            del known[name]
    return kept


def _same_fault(fault: Record, other: Record) -> bool:
    ends_s = [incident["cleared_at"] or float("inf") for incident in (fault, other)]
    return fault["kind"] == other["kind"] and max(fault["started_at"], other["started_at"]) < min(ends_s)


def _groups(work: Work, elements: Elements, alarms: list[Record]) -> list[tuple[list[Record], Lineage | None]]:
    context, grid = Context.load(work), work.grid
    parents = work.domain.parents[::-1]

    def lineage(attributes: Attributes) -> Lineage:
        return tuple(attributes.get(parent, "") for parent in parents)

    @cache
    def sizes(edited: int) -> Counter[Lineage]:
        lineages = map(lineage, context.on(edited).values())
        return Counter(whole[: depth + 1] for whole in lineages for depth in range(len(whole)))

    @cache
    def fleet(day: int) -> int:
        return len(elements.nes_before((day + 1) * grid.per_day))

    def size(under: Lineage, at_s: int) -> int:
        day = at_s // DAY_S
        return sizes(max(edited for edited in (0, *context.edits) if edited <= day))[under] if under else fleet(day)

    onsets = [Onset(a["ne"], a["started_at"], lineage(context.of(a["ne"], a["started_at"] // DAY_S))) for a in alarms]
    groups = sorted(group_alarms(onsets, max(grid.period_s, 900), size), key=lambda group: min(group.members))
    return [([alarms[index] for index in sorted(group.members)], group.lineage) for group in groups]


def _incident(alarms: list[Record], lineage: Lineage | None) -> Record:
    ne_count = len({alarm["ne"] for alarm in alarms})
    worst = min(alarms, key=worst_first)
    active = any(alarm["state"] == "active" for alarm in alarms)
    kind = "ne" if lineage is None else "parent" if lineage else "fleet"
    scope = f"{ne_count} NEs under {lineage[-1]}" if lineage else f"{ne_count} NEs across the fleet"
    return {
        "kind": kind,
        "parent": lineage[-1] if lineage else None,
        "ne_count": ne_count,
        "state": "active" if active else "cleared",
        # Many small faults under one cause are one larger fault.
        "severity": SEVERITIES[max(SEVERITIES.index(worst["severity"]) - (ne_count >= 10), 0)],
        "started_at": min(alarm["started_at"] for alarm in alarms),
        "raised_at": alarms[0]["raised_at"],
        "cleared_at": None if active else max(alarm["cleared_at"] for alarm in alarms),
        "summary": f"{'' if kind == 'ne' else f'{scope}, such as '}{worst['ne']}: {worst['summary']}",
        "alarm_ids": [alarm["alarm_id"] for alarm in alarms],
    }
