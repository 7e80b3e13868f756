"""Recomputes alarms from the last quiet gap before the scores changed, and keeps the ids that people have seen."""

from collections import defaultdict
from functools import partial

from ml.alarms.episodes import ABSORBED_DAYS, HABIT_AFTER_DAYS, NORMAL_AFTER_DAYS
from ml.series.grid import DAY_S
from pipelines.alarms.describe import Describer
from pipelines.alarms.drift import fresh_drift
from pipelines.alarms.finding import Finder, Restart
from pipelines.alarms.incidents import make_incidents
from pipelines.alarms.lasting import LastingFaults
from pipelines.alarms.listing import Wanted, listed_incidents
from pipelines.config.days import day_number
from pipelines.config.text import local
from pipelines.feed.incidents import feed_incidents
from pipelines.feed.stops import retirements
from pipelines.feedback.verdicts import Verdict, calibrating_judgements, read_verdicts
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.records import Record, by_start, new_id, read_records
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import changed_spans, digest
from pipelines.lake.tables import ALARMS, INCIDENTS, NORMALS, SCORES
from pipelines.models.outage_kinds import kind_descriptions
from pipelines.models.versions import model_versions
from pipelines.normals.loader import SeriesLoader
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.final_days import final_alarm_days, first_open_s
from pipelines.runtime.work import Outcome, Work

_VALUES_PER_SCORE = 40
_TOP = 10


def update_alarms(work: Work) -> tuple[Outcome, Outcome]:
    """The outcomes for `alarms` and for `incidents`."""
    with work.lock("alarms"):
        # Another run may have scored more days since the step before.
        work, scores = work.later(), work.table(SCORES).snapshot
        raise_at = {day_number(row["day"]): row["raise_at"] for row in fresh_drift(work)[0]}
        alarm_table, incident_table, elements = work.table(ALARMS), work.table(INCIDENTS), Elements.load(work)
        feed, parents = feed_incidents(work, elements), work.domain.context and work.domain.context.parents
        verdicts = [*read_verdicts(work, "accept"), *retirements(work, elements)]
        # Each says from when on it matters, as a span of scores does.
        rules = [[day * DAY_S, 0, digest(level, work.domain.alarms.multiple)] for day, level in raise_at.items()]
        rules += [[verdict.start_s, 0, digest(verdict)] for verdict in verdicts]
        judged = calibrating_judgements(work)
        rules += [[row["applies_from"], 0, digest(row)] for row in judged]
        inputs: Record = {"spans": sorted([*map(list, scores.spans), *rules]), "others": digest(feed, parents)}
        before = alarm_table.snapshot.built_from() or {"spans": []}
        alarms, incidents = read_records(alarm_table), read_records(incident_table)
        if changed := before != inputs or not incident_table.snapshot.is_as_written:
            changes = changed_spans(before["spans"], inputs["spans"])
            scored_before = {span[0] // DAY_S for span in before["spans"] if span[1]} if before["spans"] else None
            final_days = final_alarm_days(work, scored_before, {span.day for span in changes if span.stop_s})
            if (changed_s := first_open_s((span.start_s for span in changes), final_days)) is not None:
                finder = _finder(work, elements, scores, raise_at, verdicts, judged)
                alarms = _recompute(work, elements, finder, alarms, changed_s, final_days)
            incidents = make_incidents(work, elements, alarms, feed, incidents)
            incident_table.replace(by_start(INCIDENTS, incidents))
            # Committed last: a run killed before this computes both again, to the same effect.
            alarm_table.replace(by_start(ALARMS, alarms), inputs)
        return _outcome(alarms, changed), _outcome(incidents, changed, top=_top_incidents(work, elements))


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
    lasting = LastingFaults(
        SeriesLoader.fresh(work, elements, range(0), range(0)), work.table(NORMALS).snapshot, model_versions(work)
    )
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
