"""The step that writes `alarms` and `incidents`, if anything that they rest on has changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ml.alarms.roles import Roles
from ml.series.grid import DAY_S
from pipelines.alarms.describe import Describer
from pipelines.alarms.finding import Finder
from pipelines.alarms.harm.alarms import HarmFinder
from pipelines.alarms.harm.wording import Wording
from pipelines.alarms.incidents import make_incidents
from pipelines.alarms.lasting import LastingFaults
from pipelines.alarms.listing import AlarmList, Wanted
from pipelines.alarms.recompute import rescore, with_ids
from pipelines.config.schema import BAD_SIDES
from pipelines.config.text import local
from pipelines.counters.roles import load_roles
from pipelines.feed.incidents import feed_incidents
from pipelines.feed.stops import retirements
from pipelines.feedback.verdicts import FOREVER_S, Judgement, Verdict, calibrating_judgements, read_verdicts
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.records import Alarm, DriftDay, HarmedBin, Incident
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import Span
from pipelines.lake.staleness import Basis, changes, stored_basis
from pipelines.lake.tables import ALARMS, COUNTERS, DRIFT, HARM, INCIDENTS, NORMALS, SCORES
from pipelines.models.outage_kinds import kind_descriptions
from pipelines.models.versions import model_versions
from pipelines.normals.loader import SeriesLoader
from pipelines.runtime.final_days import final_alarm_days, first_open_s
from pipelines.runtime.work import Outcome, Work

_Said = TypeVar("_Said", Verdict, Judgement)
_TOP = 10
_VERSION = 2


def update_alarms(work: Work) -> tuple[Outcome, Outcome]:
    """The outcomes for `alarms` and for `incidents`."""
    with work.lock("alarms"):
        work, scores, harm = work.later(), work.table(SCORES).snapshot, work.table(HARM)
        raise_at = {row.day: row.raise_at for row in DriftDay.read(work.table(DRIFT))}
        if not scores.by_day.keys() <= raise_at.keys():
            # Another run has scored more days since `drift` was brought up to date.
            return Outcome(start_over=True), Outcome()
        alarm_table, incident_table, elements = work.table(ALARMS), work.table(INCIDENTS), Elements.load(work)
        feed, roles = feed_incidents(work, elements), load_roles(work)
        verdicts = [*read_verdicts(work, "accept"), *retirements(work, elements)]
        judged, harmful = calibrating_judgements(work), _harmful(work, roles)
        basis = [*scores.spans, *_rules(work, raise_at, verdicts, judged, harmful), _rest(work, feed, harm.snapshot)]
        alarms, incidents = Alarm.read(alarm_table), Incident.read(incident_table)
        news = changes(alarm_table.snapshot, basis)
        changed = bool(news) or not incident_table.snapshot.is_as_written
        if changed:
            before = stored_basis(alarm_table.snapshot)
            final_days = final_alarm_days(work, _scored_days(before) if before else None, _scored_days(news))
            changed_s = first_open_s((span.start_s for span in news), final_days)
            untouched = [alarm for alarm in alarms if alarm.harm is None]
            reopened, found = list[Alarm](), list[Alarm]()
            if changed_s is not None and changed_s < FOREVER_S:
                finder = _finder(work, elements, scores, raise_at, verdicts, judged, harmful)
                untouched, reopened, found = rescore(work, elements, finder, untouched, changed_s, final_days)
            # Harmed bins are few, so their alarms are all made anew.
            reopened += [alarm for alarm in alarms if alarm.harm is not None]
            wording = Wording(CounterNames.load(work).display, _traffic(roles))
            judged_until = int(work.grid.bin_at(work.table(COUNTERS).snapshot.stop_s))
            harm_finder = HarmFinder(
                elements, judged_until, _by_ne(verdicts), _by_ne(judged), model_versions(work), wording
            )
            alarms = with_ids(work.name, untouched, reopened, [*harm_finder.alarms(HarmedBin.read(harm)), *found])
            incidents = make_incidents(work, elements, alarms, feed, incidents, wording)
            incidents.sort(key=lambda incident: (incident.started_at, incident.incident_id))
            alarms.sort(key=lambda alarm: (alarm.started_at, alarm.alarm_id))
            incident_table.replace(Incident.to_table(incidents))
            # Committed last: a run killed before this computes both again, to the same effect.
            alarm_table.replace(Alarm.to_table(alarms), basis)
        return _outcome(alarms, changed), _outcome(incidents, changed, top=_top_incidents(work, elements))


def _traffic(roles: Roles | None) -> str | None:
    return roles.columns[roles.traffic] if roles and roles.traffic is not None else None


def _harmful(work: Work, roles: Roles | None) -> dict[str, int] | None:
    """The KPIs with a bad direction and no role, and the traffic, whose fall `harm` sees only when it is deep."""
    if not roles:
        return None
    column = CounterNames.load(work).column
    kpis = work.domain.kpis.items()
    harmful = {column(name): BAD_SIDES[kpi.bad] for name, kpi in kpis if kpi.bad in BAD_SIDES and not kpi.role}
    return harmful | {traffic: -1} if (traffic := _traffic(roles)) else harmful


def _rules(
    work: Work,
    raise_at: dict[int, float],
    verdicts: list[Verdict],
    judged: list[Judgement],
    harmful: dict[str, int] | None,
) -> Iterator[Span]:
    """Each says from when on it matters, as a span of scores does."""

    def rule(since_s: int, *values: object) -> Span:
        return Basis(_VERSION, settings={"rule": list(values)}).since(since_s)

    for day, level in raise_at.items():
        yield rule(day * DAY_S, level, work.domain.alarms.multiple, harmful)
    for verdict in verdicts:
        yield rule(verdict.start_s, verdict.kind, verdict.ne, verdict.end_s)
    for row in judged:
        yield rule(row.applies_from, row.verdict_id, row.kind, row.ne, row.kpis, row.sides, row.peak_score)


def _rest(work: Work, feed: list[Incident], harm: Snapshot) -> Span:
    """What leaves the alarms from scores as they are."""
    faults = [[f.kind, f.started_at, f.cleared_at, f.ne_count, f.severity, f.summary] for f in feed]
    parents = work.domain.context and work.domain.context.parents
    settings = {"feed": faults, "parents": parents, "harm": sorted(stored_basis(harm))}
    return Basis(_VERSION, settings=settings | {"models": len(model_versions(work))}).since(FOREVER_S)


def _scored_days(basis: set[Span]) -> set[int]:
    """Of a basis, only the scores' spans have a length."""
    return {span.day for span in basis if span.start_s < span.stop_s}


def _outcome(records: Sequence[Alarm | Incident], written: bool, **facts: object) -> Outcome:
    states = [record.state for record in records]
    counts = {"active": states.count("active"), "cleared": states.count("cleared")}
    return Outcome(len(records) if written else 0, facts=counts | facts)


def _top_incidents(work: Work, elements: Elements) -> list[dict[str, object]]:
    """Of the newest 24 hours, as a table for Dagster's UI."""
    newest_day = Wanted(start_s=int(work.grid.start_s(elements.due.stop)) - DAY_S)
    return [
        {
            "incident_id": incident.incident_id,
            "severity": incident.severity,
            "state": incident.state,
            "ne_count": incident.ne_count,
            "summary": incident.summary,
            "started": local(incident.started_at, work.domain.timezone),
        }
        for incident in AlarmList(work).incidents(newest_day)[:_TOP]
    ]


def _by_ne(said: Sequence[_Said]) -> dict[str, list[_Said]]:
    by_ne = defaultdict(list)
    for each in said:
        by_ne[each.ne].append(each)
    return dict(by_ne)


def _finder(
    work: Work,
    elements: Elements,
    scores: Snapshot,
    raise_at: dict[int, float],
    verdicts: list[Verdict],
    judged: list[Judgement],
    harmful: dict[str, int] | None,
) -> Finder:
    lasting = LastingFaults(SeriesLoader.for_models(work, elements), work.table(NORMALS).snapshot, model_versions(work))
    describer = Describer(work.grid.period_s, CounterNames.load(work).display, kind_descriptions(work))
    return Finder(
        work.grid,
        scores,
        raise_at,
        work.domain.alarms.multiple,
        _by_ne(verdicts),
        _by_ne(judged),
        lasting,
        describer,
        harmful,
    )
