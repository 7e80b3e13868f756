"""Recomputes alarms from the last quiet gap before a change, and keeps the ids that people have seen."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from ml.alarms import policy
from ml.alarms.episodes import HABIT_AFTER_DAYS
from ml.series.grid import DAY_S
from pipelines.alarms.finding import Finder, Restart
from pipelines.alarms.ids import new_id
from pipelines.ingest.elements import Elements
from pipelines.lake.records import Alarm
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.work import Work

_VALUES_PER_SCORE = 40
_ABSORBED_S = policy.ABSORBED_DAYS * DAY_S


def rescore(
    work: Work, elements: Elements, finder: Finder, alarms: list[Alarm], changed_s: int, final_days: set[int]
) -> tuple[list[Alarm], list[Alarm], list[Alarm]]:
    """Of the alarms from scores: those that the change cannot touch, those that it reopens, and those found since."""
    standing = defaultdict[str, list[Alarm]](list)
    for alarm in alarms:
        if alarm.state != "withdrawn":
            standing[alarm.ne].append(alarm)
    restarts = {ne: _restart(standing.get(ne, []), changed_s, ne in finder.verdicts) for ne in elements.first_bin}

    untouched, reopened = [], defaultdict[str, list[Alarm]](list)
    for alarm in alarms:
        since_s = restarts[alarm.ne].since_s if alarm.ne in restarts else changed_s
        settled_before = alarm.state == "cleared" and alarm.settled_at is not None and alarm.settled_at <= since_s
        if settled_before or _is_final(alarm, final_days):
            untouched.append(alarm)
        else:
            reopened[alarm.ne].append(alarm)

    found = _find(work, finder, restarts, changed_s)
    # One that was still active when its days became final may clear all the same.
    found = [alarm for alarm in found if not _is_final(alarm, final_days) or _overlapping(alarm, reopened[alarm.ne])]
    return untouched, [alarm for own in reopened.values() for alarm in own], found


def with_ids(domain: str, untouched: list[Alarm], earlier: list[Alarm], found: list[Alarm]) -> list[Alarm]:
    """Each alarm that was found takes the id of the earlier one that it overlaps; the others are withdrawn."""
    taken, reopened = {alarm.alarm_id for alarm in (*untouched, *earlier)}, defaultdict[str, list[Alarm]](list)
    for alarm in earlier:
        reopened[alarm.ne].append(alarm)
    # A fault may lie on top of a lasting one, so those that are just as before choose first.
    starts = {(alarm.ne, alarm.started_at) for alarm in earlier}
    for alarm in sorted(found, key=lambda alarm: (alarm.ne, alarm.started_at) not in starts):
        if known := _take_same_episode(alarm, reopened[alarm.ne]):
            alarm.alarm_id, alarm.incident_id = known.alarm_id, known.incident_id
        else:
            alarm.alarm_id = new_id("A", alarm.started_at, (domain, alarm.ne), taken)
            taken.add(alarm.alarm_id)
    disproved = [alarm for left in reopened.values() for alarm in left]
    withdrawn = [replace(alarm, state="withdrawn", cleared_at=alarm.last_abnormal_at) for alarm in disproved]
    return untouched + found + withdrawn


def _restart(alarms: list[Alarm], changed_s: int, accepted: bool) -> Restart:
    """From one NE's standing alarms: the last moment before the change on which none has any further effect."""
    restart = Restart(changed_s)
    for alarm in sorted(alarms, key=lambda alarm: alarm.started_at, reverse=True):
        if alarm.started_at < restart.since_s < _effect_ends_s(alarm, accepted):
            resume_s = min(restart.since_s, alarm.last_abnormal_at) - DAY_S
            resumable = resume_s > alarm.started_at + _ABSORBED_S
            restart = Restart(resume_s, alarm) if resumable else Restart(alarm.started_at)
    return restart


def _effect_ends_s(alarm: Alarm, accepted: bool) -> float:
    """An accepted alarm, or a long one, mutes later bins for a while."""
    if alarm.settled_at is None:
        return float("inf")
    if accepted:
        return alarm.settled_at + HABIT_AFTER_DAYS * DAY_S
    if alarm.lasted_s > _ABSORBED_S:
        return alarm.settled_at + policy.NORMAL_AFTER_DAYS * DAY_S
    return alarm.settled_at


def _is_final(alarm: Alarm, final_days: set[int]) -> bool:
    days = range(alarm.started_at // DAY_S, (alarm.last_abnormal_at - 1) // DAY_S + 1)
    return alarm.state != "active" and final_days.issuperset(days)


def _find(work: Work, finder: Finder, restarts: dict[str, Restart], changed_s: int) -> list[Alarm]:
    if not finder.scores.files:
        return []
    rows = sum(file.rows for file in finder.scores.files if file.span.stop_s > changed_s)
    shards = work.shards(list(restarts), rows * _VALUES_PER_SCORE // max(len(restarts), 1))
    tasks = [partial(finder.alarms, {ne: restarts[ne] for ne in nes}) for nes in shards]
    return [alarm for shard in run_on_threads(tasks) for alarm in shard]


def _overlapping(alarm: Alarm, known: list[Alarm]) -> list[Alarm]:
    return [other for other in known if other.overlaps(alarm.started_at, alarm.last_abnormal_at)]


def _take_same_episode(alarm: Alarm, known: list[Alarm]) -> Alarm | None:
    """Removes and returns the earliest known alarm that overlaps this one. One that still stood comes first."""
    overlapping = _overlapping(alarm, known)
    same = min(
        overlapping,
        key=lambda other: (other.state == "withdrawn", other.started_at != alarm.started_at, other.started_at),
        default=None,
    )
    if same:
        known.remove(same)
    return same
