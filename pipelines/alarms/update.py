"""Recomputes alarms from the last quiet gap before the scores changed, and keeps the ids that people have seen."""

from collections import defaultdict
from functools import partial

from pipelines.alarms.describe import alarms_of_shard
from pipelines.alarms.incidents import make_incidents
from pipelines.alarms.records import Record, new_id, read_records, to_table
from pipelines.engine import run_on_threads
from pipelines.errors import NotYetError
from pipelines.feed.incidents import feed_incidents
from pipelines.ingest.census import Census
from pipelines.ingest.names import CounterNames
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import digest, first_change_s
from pipelines.lake.tables import ALARMS, INCIDENTS, SCORES
from pipelines.training.outage_kinds import kind_descriptions
from pipelines.training.thresholds import in_force
from pipelines.training.versions import model_versions
from pipelines.work import Outcome, Work

_VALUES_PER_SCORE = 40


def update_alarms(work: Work) -> tuple[Outcome, Outcome]:
    """The outcomes for `alarms` and for `incidents`."""
    with work.lock("alarms"):
        alarm_table, incident_table = work.table(ALARMS), work.table(INCIDENTS)
        census, scores, thresholds = Census.load(work), work.table(SCORES).snapshot, in_force(work)
        if any(version.number not in thresholds for version in model_versions(work)):
            raise NotYetError("The newest model has no thresholds yet. Materialise `thresholds` first.")
        feed, parents = feed_incidents(work, census), work.domain.context and work.domain.context.parents
        rules = {str(number): row["thresholds_version"] for number, row in thresholds.items()}
        inputs = {"rules": rules, "scores": sorted(map(list, scores.spans)), "others": digest(feed, parents)}
        before = alarm_table.snapshot.built_from() or {"rules": {}, "scores": []}
        alarms, incidents = read_records(alarm_table), read_records(incident_table)
        if changed := before != inputs:
            changed_s = first_change_s(before["scores"], scores.spans)
            if before["rules"].items() - rules.items():
                changed_s = 0
            if changed_s is not None:
                alarms = _recompute(work, census, scores, alarms, changed_s, thresholds)
            incidents = make_incidents(work, census, alarms, feed, incidents)
            incident_table.replace(to_table(INCIDENTS, incidents))
            # Committed last: a run killed before this computes both again, to the same effect.
            alarm_table.replace(to_table(ALARMS, alarms), inputs)
        return _outcome(alarms, changed), _outcome(incidents, changed)


def _outcome(records: list[Record], written: bool) -> Outcome:
    states = [record["state"] for record in records]
    return Outcome(len(records) * written, facts={state: states.count(state) for state in ("active", "cleared")})


def _recompute(
    work: Work, census: Census, scores: Snapshot, alarms: list[Record], changed_s: int, thresholds: dict[int, Record]
) -> list[Record]:
    since_s = dict.fromkeys(census.first_bin, changed_s)
    final, reopened = [], defaultdict(list)
    for alarm in alarms:
        if alarm["state"] == "cleared" and alarm["settled_at"] <= changed_s:
            final.append(alarm)
            continue
        reopened[alarm["ne"]].append(alarm)
        if alarm["state"] != "withdrawn" and alarm["ne"] in since_s:
            since_s[alarm["ne"]] = min(since_s[alarm["ne"]], alarm["started_at"])

    rows = sum(file.rows for file in scores.files if file.span.stop_s > changed_s)
    shards = work.shards(list(since_s), rows * _VALUES_PER_SCORE // max(len(since_s), 1)) if scores.files else []
    display = CounterNames.load(work).originals()
    tasks = [
        partial(
            alarms_of_shard,
            scores,
            work.grid,
            {n: since_s[n] for n in nes},
            thresholds,
            display,
            kind_descriptions(work),
        )
        for nes in shards
    ]
    found = [alarm for shard in run_on_threads(tasks) for alarm in shard]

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


def _take_same_episode(alarm: Record, known: list[Record]) -> Record | None:
    """Removes and returns the earliest known alarm that overlaps this one. One that still stood comes first."""
    overlapping = [
        other
        for other in known
        if other["started_at"] < alarm["last_abnormal_at"] and alarm["started_at"] < other["last_abnormal_at"]
    ]
    same = min(overlapping, key=lambda other: (other["state"] == "withdrawn", other["started_at"]), default=None)
    if same:
        known.remove(same)
    return same
