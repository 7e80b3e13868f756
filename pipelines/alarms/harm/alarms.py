"""Makes alarms of the harmed bins."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ml.alarms import policy
from ml.alarms.harm.episodes import Episode, harm_episodes, harm_severity, settled_bin
from ml.alarms.policy import Cause, Severity
from ml.series.grid import DAY_S
from pipelines.alarms.describe import ALARM_TYPE, DEGRADED, UNAVAILABLE
from pipelines.alarms.harm.wording import Wording, check_first
from pipelines.feedback.verdicts import Judgement, Verdict
from pipelines.ingest.elements import Elements
from pipelines.lake.records import Alarm, HarmedBin
from pipelines.models.versions import ModelVersion, serving


@dataclass(frozen=True)
class HarmFinder:
    elements: Elements
    judged_until: int
    """The bin after the last that `harm` has seen."""
    verdicts: Mapping[str, Sequence[Verdict]]
    """By NE: acceptances and retirements."""
    judgements: Mapping[str, Sequence[Judgement]]
    versions: list[ModelVersion]
    wording: Wording

    def alarms(self, rows: list[HarmedBin]) -> Iterator[Alarm]:
        """They lack their ids."""
        grid, by_ne = self.elements.grid, defaultdict(list)
        for row in sorted(rows, key=lambda row: row.time):
            by_ne[row.ne].append(row)
        for ne, own in by_ne.items():
            own, stopped = self._without_dismissed(ne, self._without_accepted(ne, own)), self._stopped(ne)
            bins = grid.bin_at(np.array([row.time for row in own])).tolist()
            for episode in harm_episodes(bins, [row.sign for row in own], grid, stopped):
                alarm = self._alarm([own[index] for index in episode.rows])
                self._settle(alarm, episode, stopped)
                yield alarm

    def _without_accepted(self, ne: str, rows: list[HarmedBin]) -> list[HarmedBin]:
        """An accepted fault is quiet until it has stayed away for a while. A worse one, or another, is not."""
        for verdict in self.verdicts.get(ne, ()):
            if verdict.kind == "accept":
                accepted, last_s, kept = _largest_shares(rows, verdict.start_s, verdict.end_s), verdict.end_s, []
                for row in rows:
                    is_same = _is_no_worse(row, accepted) and verdict.end_s <= row.time <= last_s + policy.RETURN_S
                    if is_same:
                        last_s = row.time
                    else:
                        kept.append(row)
                rows = kept
        return rows

    def _without_dismissed(self, ne: str, rows: list[HarmedBin]) -> list[HarmedBin]:
        """A dismissal quiets what is like it and no worse, but never an outage. A later confirmation ends that."""
        quiet: set[int] = set()
        for judgement in self.judgements.get(ne, ()):
            worst = _largest_shares(rows, judgement.started_at, judgement.ended_at)
            later = [row for row in rows if row.time >= judgement.applies_from and row.sign in worst]
            until_s = judgement.applies_from + policy.REMEMBERED_DAYS * DAY_S
            if judgement.kind == "confirm":
                quiet -= {row.time for row in later}
            else:
                quiet |= {r.time for r in later if r.time < until_s and r.sign != "down" and _is_no_worse(r, worst)}
        return [row for row in rows if row.time not in quiet]

    def _stopped(self, ne: str) -> list[range]:
        """The bins in which the NE's source delivered nothing."""
        source = self.elements.succession.name(self.elements.first_source.get(ne, ""))
        delivered = self.elements.delivered.get(source, np.zeros(0, dtype=np.int64))
        edges = np.append(delivered, self.judged_until)
        return [range(edges[gap] + 1, edges[gap + 1]) for gap in np.flatnonzero(np.diff(edges) > 1)]

    def _alarm(self, rows: list[HarmedBin]) -> Alarm:
        period_s, first = self.elements.grid.period_s, rows[0]
        cause, down = _main_cause(rows), [row for row in rows if row.sign == "down"]
        worst = max((row for row in rows if row.cause == cause), key=lambda row: row.share * policy.WEIGHTS[row.sign])
        severities = _severities(rows)
        raised_at = min(row.known_at for row in rows)
        is_low = bool(worst.kpis) and worst.observed[0] < worst.expected[0]
        direction = "low" if is_low else "high"
        alarm = Alarm(
            ne=first.ne,
            state="active",
            severity=severities[-1],
            started_at=first.time,
            raised_at=raised_at,
            changed_at=max(rows[severities.index(severities[-1])].known_at, raised_at),
            last_abnormal_at=rows[-1].time + period_s,
            side=(-1 if is_low else 1) if worst.kpis else 0,
            kpis=worst.kpis,
            observed=worst.observed,
            expected=worst.expected,
            summary="",
            resembles=None,
            peak_score=policy.HARM_SCORE if worst.kpis else policy.SILENT_SCORE,
            threshold=policy.HARM_SCORE,
            confidence=1.0,
            alarm_type=ALARM_TYPE,
            probable_cause=UNAVAILABLE if worst.sign in ("down", "idle") else DEGRADED,
            specific_problem=f"{self.wording.display(worst.kpis[0])} {direction}"
            if worst.kpis
            else "stopped reporting",
            model_version=serving(self.versions, first.time // DAY_S).number if self.versions else None,
            lost_traffic=_lost_traffic(rows),
            failed_attempts=sum(row.failed_attempts for row in rows),
            downtime_min=sum(row.share for row in down) * period_s / 60,
            harm=sum(row.harm for row in rows),
            cause=cause,
            evidence=self.wording.evidence(cause, worst),
            check_first=check_first(cause),
        )
        alarm.summary = f"{self.wording.summary(alarm)}; {self.wording.finding(worst)}"
        return alarm

    def _settle(self, alarm: Alarm, episode: Episode, stopped: list[range]) -> None:
        grid, end_s = self.elements.grid, alarm.last_abnormal_at
        settled = settled_bin(episode, grid, stopped)
        if settled < self.judged_until:
            alarm.settled_at = int(grid.start_s(settled + 1))
        for verdict in self.verdicts.get(alarm.ne, ()):
            ends_it = verdict.kind == "retire" or verdict.start_s < end_s <= verdict.end_s
            if ends_it and alarm.settled_at is None:
                alarm.settled_at = end_s
        if alarm.settled_at is not None:
            alarm.state, alarm.cleared_at = "cleared", end_s


def _severities(rows: list[HarmedBin]) -> list[Severity]:
    """As each bin ends."""
    harm, is_outage, largest, severities = 0.0, False, 0.0, []
    for row in rows:
        harm, is_outage = harm + row.harm, is_outage or row.sign == "down"
        largest = max(largest, row.share * policy.WEIGHTS[row.sign])
        severities.append(harm_severity(harm, is_outage, largest))
    return severities


def _main_cause(rows: list[HarmedBin]) -> Cause:
    """The one that did most harm. But an outage is an outage, and a known cause beats none."""
    harm = defaultdict[Cause, float](float)
    for row in [row for row in rows if row.sign == "down"] or rows:
        harm[row.cause] += row.harm
    return max(harm, key=lambda cause: (cause != "unknown", harm[cause]))


def _lost_traffic(rows: list[HarmedBin]) -> float | None:
    known = [row for row in rows if row.missing_traffic is not None]
    if not known:
        return None
    missing = max(sum(row.missing_traffic or 0 for row in known), 0.0)
    return max(missing - sum(row.taken_over or 0 for row in known), 0.0)


def _largest_shares(rows: list[HarmedBin], start_s: int, end_s: int) -> dict[str, float]:
    """By sign, the largest share that was lost in that time."""
    shares: dict[str, float] = {}
    for row in rows:
        if start_s <= row.time < end_s:
            shares[row.sign] = max(row.share, shares.get(row.sign, 0))
    return shares


def _is_no_worse(row: HarmedBin, shares: dict[str, float]) -> bool:
    """Worse is clearly more lost, or clearly less left."""
    if row.sign not in shares:
        return False
    known = shares[row.sign]
    return row.share <= policy.WORSE * known and (1 - row.share) * policy.WORSE >= 1 - known
