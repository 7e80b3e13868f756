"""Recomputes alarms from the last quiet gap before the scores changed, and keeps the ids that people have seen."""

from collections import defaultdict
from functools import partial

from ml.alarms.episodes import ABSORBED_DAYS, HABIT_AFTER_DAYS, NORMAL_AFTER_DAYS
from ml.series.grid import DAY_S
from pipelines.alarms.describe import Describer
from pipelines.alarms.finding import Finder, Restart
from pipelines.alarms.incidents import make_incidents
from pipelines.alarms.lasting import LastingFaults
from pipelines.alarms.listing import Wanted, listed_incidents
from pipelines.config.days import day_number
from pipelines.config.text import local
from pipelines.feed.incidents import feed_incidents
from pipelines.feed.stops import retirements
from pipelines.feedback.verdicts import FOREVER_S, Verdict, calibrating_judgements, read_verdicts
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.records import Record, by_start, new_id, read_records
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import Span
from pipelines.lake.staleness import Basis, changes, stored_basis
from pipelines.lake.tables import ALARMS, DRIFT, INCIDENTS, NORMALS, SCORES
from pipelines.models.outage_kinds import kind_descriptions
from pipelines.models.versions import model_versions
from pipelines.normals.loader import SeriesLoader
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.final_days import final_alarm_days, first_open_s
from pipelines.runtime.work import Outcome, Work

_VALUES_PER_SCORE = 40
_TOP = 10
_VERSION = 1
_OF_JUDGEMENT = ("verdict_id", "kind", "ne", "kpis", "sides", "peak_score")


def update_alarms(work: Work) -> tuple[Outcome, Outcome]:
    """The outcomes for `alarms` and for `incidents`."""
    with work.lock("alarms"):
        work, scores = work.later(), work.table(SCORES).snapshot
        raise_at = {day_number(row["day"]): row["raise_at"] for row in work.table(DRIFT).records()}
        if not scores.by_day.keys() <= raise_at.keys():
            # Another run has scored more days since `drift` was brought up to date.
            return Outcome(start_over=True), Outcome()
        alarm_table, incident_table, elements = work.table(ALARMS), work.table(INCIDENTS), Elements.load(work)
        feed, parents = feed_incidents(work, elements), work.domain.context and work.domain.context.parents
        verdicts = [*read_verdicts(work, "accept"), *retirements(work, elements)]
        judged = calibrating_judgements(work)
        rules = [(day * DAY_S, [level, work.domain.alarms.multiple]) for day, level in raise_at.items()]
        rules += [(verdict.start_s, [verdict.kind, verdict.ne, verdict.end_s]) for verdict in verdicts]
        rules += [(row["applies_from"], [row[name] for name in _OF_JUDGEMENT]) for row in judged]
        # These change the incidents alone.
        grouping = Basis(_VERSION, settings={"feed": feed, "parents": parents}).since(FOREVER_S)
        basis = [
            *scores.spans,
            *(Basis(_VERSION, settings={"rule": rule}).since(at_s) for at_s, rule in rules),
            grouping,
        ]
        alarms, incidents = read_records(alarm_table), read_records(incident_table)
        news = changes(alarm_table.snapshot, basis)
        if changed := bool(news) or not incident_table.snapshot.is_as_written:
            before = stored_basis(alarm_table.snapshot)
            final_days = final_alarm_days(work, _scored_days(before) if before else None, _scored_days(news))
            changed_s = first_open_s((span.start_s for span in news), final_days)
            if changed_s is not None and changed_s < FOREVER_S:
                finder = _finder(work, elements, scores, raise_at, verdicts, judged)
                alarms = _recompute(work, elements, finder, alarms, changed_s, final_days)
            incidents = make_incidents(work, elements, alarms, feed, incidents)
            incident_table.replace(by_start(INCIDENTS, incidents))
            # Committed last: a run killed before this computes both again, to the same effect.
            alarm_table.replace(by_start(ALARMS, alarms), basis)
        return _outcome(alarms, changed), _outcome(incidents, changed, top=_top_incidents(work, elements))


def _scored_days(basis: set[Span]) -> set[int]:
    """Of a basis, only the scores' spans have a length."""
    return {span.day for span in basis if span.start_s < span.stop_s}


def _outcome(records: list[Record], written: bool, **facts: object) -> Outcome:
    states = [record["state"] for record in records]
    return Outcome(
        len(records) * written, facts={state: states.count(state) for state in ("active", "cleared")} | facts
    )


def _top_incidents(work: Work, elements: Elements) -> list[Record]:
    """Of the newest 24 hours, for Dagster's UI."""
    return [
        {name: incident[name] for name in ("incident_id", "severity", "state", "ne_count", "summary")}
        | {"started": local(incident["started_at"], work.domain.timezone)}
        for incident in listed_incidents([Wanted(work, int(work.grid.start_s(elements.due.stop)) - DAY_S)])[:_TOP]
    ]


def _finder(
    work: Work,
    elements: Elements,
    scores: Snapshot,
    raise_at: dict[int, float],
    verdicts: list[Verdict],
    judged: list[Record],
) -> Finder:
    by_ne, judged_by_ne = defaultdict(list), defaultdict(list)
    for row in judged:
        judged_by_ne[row["ne"]].append(row)
    for verdict in verdicts:
        by_ne[verdict.ne].append(verdict)
    lasting = LastingFaults(SeriesLoader.for_models(work, elements), work.table(NORMALS).snapshot, model_versions(work))
    describer = Describer(work.grid.period_s, CounterNames.load(work).display, kind_descriptions(work))
    return Finder(work.grid, scores, raise_at, work.domain.alarms.multiple, by_ne, judged_by_ne, lasting, describer)


def _restart(alarms: list[Record], changed_s: int, accepted: bool) -> Restart:
    """From one NE's standing alarms: the last moment before the change on which none has any further effect."""
    restart = Restart(changed_s)
    for alarm in sorted(alarms, key=lambda alarm: alarm["started_at"], reverse=True):
        long = alarm["last_abnormal_at"] - alarm["started_at"] > ABSORBED_DAYS * DAY_S
        mutes_s = DAY_S * (HABIT_AFTER_DAYS if accepted else NORMAL_AFTER_DAYS if long else 0)
        if alarm["started_at"] < restart.since_s < (alarm["settled_at"] or float("inf")) + mutes_s:
            resume_s = min(restart.since_s, alarm["last_abnormal_at"]) - DAY_S
            resumable = resume_s > alarm["started_at"] + ABSORBED_DAYS * DAY_S
            restart = Restart(resume_s, alarm) if resumable else Restart(alarm["started_at"])
    return restart


def _recompute(
    work: Work, elements: Elements, finder: Finder, alarms: list[Record], changed_s: int, final_days: set[int]
) -> list[Record]:
    def is_final(alarm: Record) -> bool:
        days = range(alarm["started_at"] // DAY_S, (alarm["last_abnormal_at"] - 1) // DAY_S + 1)
        return alarm["state"] != "active" and final_days.issuperset(days)

    standing, reopened, final = defaultdict[str, list[Record]](list), defaultdict[str, list[Record]](list), []
    for alarm in alarms:
        standing[alarm["ne"]] += [alarm] * (alarm["state"] != "withdrawn")
    restarts = {ne: _restart(standing.get(ne, []), changed_s, ne in finder.verdicts) for ne in elements.first_bin}
    for alarm in alarms:
        since_s = restarts[alarm["ne"]].since_s if alarm["ne"] in restarts else changed_s
        if is_final(alarm) or (alarm["state"] == "cleared" and alarm["settled_at"] <= since_s):
            final.append(alarm)
        else:
            reopened[alarm["ne"]].append(alarm)

    rows = sum(file.rows for file in finder.scores.files if file.span.stop_s > changed_s)
    shards = work.shards(list(restarts), rows * _VALUES_PER_SCORE // max(len(restarts), 1))
    tasks = [partial(finder.alarms, {ne: restarts[ne] for ne in nes}) for nes in shards if finder.scores.files]
    found = [alarm for shard in run_on_threads(tasks) for alarm in shard]
    # One that was still active when its days became final may clear all the same.
    found = [alarm for alarm in found if not is_final(alarm) or _overlapping(alarm, reopened[alarm["ne"]])]

    taken = {alarm["alarm_id"] for alarm in alarms}
    for alarm in found:
        if known := _take_same_episode(alarm, reopened[alarm["ne"]]):
            alarm |= {"alarm_id": known["alarm_id"], "incident_id": known["incident_id"]}
        else:
            alarm["alarm_id"] = new_id("A", alarm["started_at"], (work.name, alarm["ne"]), taken)
            taken.add(alarm["alarm_id"])
    disproved = [
        alarm | {"state": "withdrawn", "cleared_at": alarm["last_abnormal_at"]}
        for left in reopened.values()
        for alarm in left
    ]
    return final + found + disproved


def _overlapping(alarm: Record, known: list[Record]) -> list[Record]:
    return [
        other
        for other in known
        if other["started_at"] < alarm["last_abnormal_at"] and alarm["started_at"] < other["last_abnormal_at"]
    ]


def _take_same_episode(alarm: Record, known: list[Record]) -> Record | None:
    """Removes and returns the earliest known alarm that overlaps this one. One that still stood comes first."""
    overlapping = _overlapping(alarm, known)
    same = min(overlapping, key=lambda other: (other["state"] == "withdrawn", other["started_at"]), default=None)
    if same:
        known.remove(same)
    return same
