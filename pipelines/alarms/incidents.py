"""Groups alarms into incidents, and keeps the ids that people have seen."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cache

from ml.alarms import policy
from ml.alarms.grouping import Lineage, Onset, group_alarms, join_related
from ml.alarms.severity import incident_severity
from ml.series.grid import DAY_S
from pipelines.alarms.harm.incidents import add_up_harm
from pipelines.alarms.harm.wording import Wording
from pipelines.alarms.ids import founder_of, named_after, new_id
from pipelines.alarms.listing import importance, worst_first
from pipelines.ingest.context import Attributes, Context
from pipelines.ingest.elements import Elements
from pipelines.lake.records import Alarm, Incident
from pipelines.runtime.work import Work

_CORRELATED = 10


def make_incidents(
    work: Work, elements: Elements, alarms: list[Alarm], feed: list[Incident], before: list[Incident], wording: Wording
) -> list[Incident]:
    """Also sets the `incident_id` and the `correlated_alarms` of each standing alarm."""
    standing = sorted((a for a in alarms if a.state != "withdrawn"), key=lambda a: (a.raised_at, a.ne))
    withdrawn = {alarm.alarm_id for alarm in alarms} - {alarm.alarm_id for alarm in standing}
    old = {incident.incident_id: incident for incident in before}
    incidents: dict[str, Incident] = {}
    for members, lineage in _groups(work, elements, standing):
        incident = _incident(members, lineage)
        if any(alarm.harm is not None for alarm in members):
            is_area = lineage is not None and len(lineage) < max(len(work.domain.parents), 1)
            add_up_harm(incident, members, is_area, wording)
        name = _id_of(incident, members, withdrawn, incidents)
        incidents[name] = incident
        for alarm in members:
            others = [other for other in incident.alarm_ids[: _CORRELATED + 1] if other != alarm.alarm_id]
            alarm.incident_id, alarm.correlated_alarms = name, others[:_CORRELATED]

    kept_ids = _kept_ids(feed, old)
    for index, fault in enumerate(feed):
        name = kept_ids.get(index) or new_id("F", fault.started_at, (work.name, fault.kind), old | incidents)
        incidents[name] = fault

    for name, incident in old.items():
        # One whose alarms still stand has been absorbed by a larger incident, and needs no row of its own.
        if name not in incidents and withdrawn.issuperset(incident.alarm_ids):
            incidents[name] = replace(incident, state="withdrawn", cleared_at=incident.cleared_at or incident.raised_at)
    ranked = sorted(incidents, key=lambda name: (importance(incidents[name]), name))
    return [replace(incidents[name], incident_id=name, rank=rank) for rank, name in enumerate(ranked, 1)]


def _id_of(incident: Incident, members: list[Alarm], withdrawn: set[str], taken: Container[str]) -> str:
    """An id stays with the alarm that it was named after, or passes to the others if that one is withdrawn."""
    own = set(incident.alarm_ids)
    for alarm in members:
        if alarm.incident_id and alarm.incident_id not in taken:
            founder = founder_of(alarm.incident_id)
            if founder in own or founder in withdrawn:
                return alarm.incident_id
    name = named_after(members[0].alarm_id)
    return new_id("I", incident.started_at, incident.alarm_ids, taken) if name in taken else name


def _kept_ids(feed: list[Incident], old: dict[str, Incident]) -> dict[int, str]:
    """By place in `feed`. Faults of one kind may overlap, so the closest match takes an id first."""
    known = {name: incident for name, incident in old.items() if not incident.alarm_ids}
    matches = sorted(
        (abs(fault.started_at - other.started_at), fault.summary != other.summary, index, name)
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


def _same_fault(fault: Incident, other: Incident) -> bool:
    ends_s = [incident.cleared_at or float("inf") for incident in (fault, other)]
    return fault.kind == other.kind and max(fault.started_at, other.started_at) < min(ends_s)


def _groups(work: Work, elements: Elements, alarms: list[Alarm]) -> list[tuple[list[Alarm], Lineage | None]]:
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
        if not under:
            return fleet(day)
        last_edit = max(edited for edited in (0, *context.edits) if edited <= day)
        return sizes(last_edit)[under]

    onsets = [Onset(a.ne, a.started_at, lineage(context.of(a.ne, a.started_at // DAY_S)), _kind(a)) for a in alarms]
    groups = group_alarms(onsets, max(grid.period_s, policy.TOGETHER_S), size)
    joined = []
    for group in sorted(join_related(groups, list(_related(alarms, onsets))), key=lambda group: min(group.members)):
        members, shared = [alarms[index] for index in sorted(group.members)], group.lineage
        if shared is None and len({alarm.ne for alarm in members}) > 1:
            shared = onsets[group.members[0]].lineage
        joined.append((members, shared))
    return joined


def _related(alarms: list[Alarm], onsets: list[Onset]) -> Iterator[tuple[int, int]]:
    """Pairs of one fault: a relapse, a return, or an overload and the sibling's outage behind it."""
    on_ne, on_site = defaultdict[str, list[int]](list), defaultdict[Lineage, list[int]](list)
    for index in sorted(range(len(alarms)), key=lambda index: alarms[index].started_at):
        alarm, site = alarms[index], onsets[index].lineage
        if not alarm.has_roles:
            continue
        on_ne[alarm.ne] = [
            i for i in on_ne[alarm.ne] if alarm.started_at - alarms[i].last_abnormal_at <= policy.RETURN_S
        ]
        for earlier in on_ne[alarm.ne]:
            if _is_same_fault(alarms[earlier], alarm):
                yield earlier, index
        on_ne[alarm.ne].append(index)
        if _is_out(alarm):
            on_site[site].append(index)
    for index, alarm in enumerate(alarms):
        if alarm.cause == "traffic_shift":
            out = on_site[onsets[index].lineage]
            yield from ((i, index) for i in out if alarms[i].overlaps(alarm.started_at, alarm.last_abnormal_at))


def _is_same_fault(earlier: Alarm, later: Alarm) -> bool:
    if _kind(earlier) == _kind(later):
        # What befalls an NE on top of a lasting fault is another.
        is_relapse = later.started_at - earlier.last_abnormal_at <= policy.RELAPSE_S
        return earlier.cause == later.cause or (is_relapse and earlier.lasted_s <= policy.RETURN_S)
    return _is_out(earlier) and 0 <= later.last_abnormal_at - earlier.last_abnormal_at <= policy.AFTERMATH_S


def _is_out(alarm: Alarm) -> bool:
    return alarm.cause in ("cell_down", "site_down", "sleeping_cell") or (alarm.has_roles and not alarm.kpis)


def _kind(alarm: Alarm) -> str:
    return "out" if _is_out(alarm) else alarm.cause or "unknown"


def _incident(alarms: list[Alarm], lineage: Lineage | None) -> Incident:
    ne_count = len({alarm.ne for alarm in alarms})
    worst = min(alarms, key=worst_first)
    active = any(alarm.state == "active" for alarm in alarms)
    if lineage is None:
        kind, scope = "ne", ""
    elif lineage:
        kind, scope = "parent", f"{ne_count} NEs under {lineage[-1]}, such as "
    else:
        kind, scope = "fleet", f"{ne_count} NEs across the fleet, such as "
    return Incident(
        kind=kind,
        parent=lineage[-1] if lineage else None,
        ne_count=ne_count,
        state="active" if active else "cleared",
        severity=incident_severity(worst.severity, ne_count),
        started_at=min(alarm.started_at for alarm in alarms),
        raised_at=alarms[0].raised_at,
        cleared_at=None if active else max(alarm.last_abnormal_at for alarm in alarms),
        summary=f"{scope}{worst.ne}: {worst.summary}",
        alarm_ids=[alarm.alarm_id for alarm in alarms],
        evidence=worst.evidence,
        check_first=worst.check_first,
    )
