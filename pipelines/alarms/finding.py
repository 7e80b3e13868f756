"""Finds the alarms in one shard's scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms import policy
from ml.alarms.episodes import Episode, Ongoing, Track, find_episodes
from ml.alarms.feedback import repeat_level
from ml.alarms.lasting import may_be_lasting
from ml.alarms.severity import is_worse, large_where_down
from ml.series.grid import DAY_S, Floats, Grid, Ints, Mask
from pipelines.alarms.describe import Describer
from pipelines.alarms.harm.wording import check_first, pattern
from pipelines.alarms.lasting import LastingFaults
from pipelines.config.days import TIMESTAMP, seconds
from pipelines.feedback.verdicts import Judgement, Verdict
from pipelines.lake.arrays import positions
from pipelines.lake.records import Alarm
from pipelines.lake.snapshot import Snapshot

_FLAGS = ("ne", "time", "score", "silent", "stuck", "fading", "harmed", "worst_error", "model_version")
_DETAILS = ("kpis", "observed", "expected", "errors", "outage_kind", "traffic")


@dataclass(frozen=True)
class Restart:
    """Where an NE's scores are read from, and the alarm that was long active by then."""

    since_s: int
    ongoing: Alarm | None = None


@dataclass(frozen=True)
class Finder:
    grid: Grid
    scores: Snapshot
    raise_at: Mapping[int, float]
    """By day."""
    multiple: float | None
    verdicts: Mapping[str, Sequence[Verdict]]
    """By NE: acceptances and retirements."""
    judged: Mapping[str, Sequence[Judgement]]
    """By NE: confirmations and dismissals, oldest first."""
    lasting: LastingFaults
    describer: Describer
    harmful: Mapping[str, int] | None
    """With roles, the KPIs that `harm` cannot judge, each with its bad side. Other surprises hurt nobody."""

    def alarms(self, restarts: Mapping[str, Restart]) -> list[Alarm]:
        """`restarts` has the shard's NEs, sorted. New alarms lack their ids."""
        rows = self._read(restarts, _FLAGS)
        # Most NEs have no alarm, and their details are never read.
        struck = {*rows.filter(pc.field("excess") >= 1)["ne"].unique().to_pylist()}
        restarts = {ne: restart for ne, restart in restarts.items() if ne in struck or restart.ongoing}
        if not restarts:
            return []
        rows = self._read(restarts, _FLAGS + _DETAILS)
        edges = np.searchsorted(positions(rows["ne"], pa.array(restarts)), np.arange(len(restarts) + 1))
        return [
            alarm
            for (ne, restart), first, stop in zip(restarts.items(), edges, edges[1:], strict=False)
            for alarm in self._of_ne(ne, rows.slice(first, stop - first), restart.ongoing)
        ]

    def _read(self, restarts: Mapping[str, Restart], columns: Sequence[str]) -> pa.Table:
        nes, since_s = list(restarts), np.array([restart.since_s for restart in restarts.values()])
        # The few NEs with long alarms must not make the others' history be read.
        earlier = pa.array(np.array(nes)[since_s < since_s.max()], pa.string())
        recent = pc.field("time") >= pa.scalar(int(since_s.max()) * 1_000_000, TIMESTAMP)
        wanted = recent | pc.field("ne").isin(earlier)
        # Silence that is a habit neither prolongs an alarm nor clears one.
        wanted &= ~pc.field("silent") | (pc.field("score") >= policy.SILENT_SCORE)
        rows = self.scores.between(int(since_s.min()), self.scores.stop_s).read(columns, nes, wanted)
        ne, time_s = positions(rows["ne"], pa.array(nes, pa.string())), seconds(rows["time"])
        order = np.lexsort((time_s, ne))
        rows = rows.take(order[(time_s >= since_s[ne])[order]]).combine_chunks()

        score, stuck, fading = (rows[name].to_numpy() for name in ("score", "stuck", "fading"))
        if self.multiple:
            evidence, threshold = rows["worst_error"].to_numpy(), np.full(len(rows), self.multiple)
        else:
            evidence, threshold = score * ~fading, self._raise_at(seconds(rows["time"]))
        excess = np.maximum(np.nan_to_num(evidence) / threshold, policy.STUCK_EXCESS * stuck)
        excess = large_where_down(excess, score >= policy.SILENT_SCORE)
        # Harmed bins have alarms of their own.
        excess = np.where(rows["harmed"].fill_null(False).to_numpy(), 0, excess)
        return rows.append_column("threshold", pa.array(threshold)).append_column("excess", pa.array(excess))

    def _raise_at(self, time_s: Ints) -> Floats:
        days, day_of_row = np.unique(self.grid.bin_at(time_s) // self.grid.per_day, return_inverse=True)
        return np.array([self.raise_at[day] for day in days.tolist()])[day_of_row]

    def _dismissed(self, ne: str, rows: pa.Table, side: Ints) -> Mask:
        """The bins that only repeat a dismissed alarm. A later confirmation of the same thing ends that."""
        repeats = np.zeros(len(rows), dtype=bool)
        if ne not in self.judged:
            return repeats
        time_s, score = seconds(rows["time"]), rows["score"].to_numpy()
        side = np.where(rows["stuck"].to_numpy(), 0, side)
        first_kpi = np.array([kpis[0] if kpis else "" for kpis in rows["kpis"].to_pylist()])
        threshold = self._raise_at(time_s)
        for judgement in self.judged[ne]:
            same = np.zeros_like(repeats)
            for kpi, judged_side in zip(judgement.kpis, judgement.sides, strict=True):
                same |= (first_kpi == kpi) & (side == judged_side)
            same &= time_s >= judgement.applies_from
            if judgement.kind == "confirm":
                repeats &= ~same
            else:
                remembered = time_s < judgement.applies_from + policy.REMEMBERED_DAYS * DAY_S
                repeats |= same & remembered & (score < repeat_level(judgement.peak_score, threshold))
        return repeats

    def _track(self, ne: str, rows: pa.Table) -> Track:
        observed, expected = (pc.list_slice(rows[name], 0, 1) for name in ("observed", "expected"))
        miss = pc.list_flatten(observed).to_numpy() - pc.list_flatten(expected).to_numpy()
        side = np.zeros(len(rows), dtype=np.int64)
        side[pc.list_parent_indices(observed).to_numpy()] = np.where(miss > 0, 1, -1)
        excess = rows["excess"].to_numpy()
        hot = (excess >= 1) & ~self._dismissed(ne, rows, side)
        warm = excess >= (1 if self.multiple else policy.CLEAR_BELOW)
        if self.harmful is not None:
            bad = np.array([self.harmful.get(kpis[0], 0) if kpis else 0 for kpis in rows["kpis"].to_pylist()])
            broken, hurts = rows["silent"].to_numpy() | rows["stuck"].to_numpy(), bad * side > 0
            hot &= broken | (hurts & (excess >= policy.LARGE_EXCESS))
            warm &= broken | hurts
        return Track(self.grid.bin_at(seconds(rows["time"])), hot, warm, rows["fading"].to_numpy(), side)

    def _of_ne(self, ne: str, rows: pa.Table, ongoing: Alarm | None) -> Iterator[Alarm]:
        grid, track = self.grid, self._track(ne, rows)
        bins = track.bins
        accepted = grid.bin_at(np.array([v.end_s for v in self.verdicts.get(ne, ()) if v.kind == "accept"]))
        begun = Ongoing(int(grid.bin_at(ongoing.started_at)), ongoing.side) if ongoing else None

        @cache
        def lasting_fault(first_bin: int) -> tuple[str, float] | None:
            if ongoing and begun and first_bin == begun.first_bin:
                if ongoing.held_by and ongoing.held_depth is not None:
                    return ongoing.held_by, ongoing.held_depth
                return None
            began_in_silence = track.side[np.searchsorted(bins, first_bin)] == 0
            # With roles, `harm` follows the faults that last.
            return None if began_in_silence or self.harmful is not None else self.lasting.find(ne, first_bin)

        def unrecovered(first_bin: int) -> tuple[Mask, Mask] | None:
            fault = lasting_fault(first_bin)
            return self.lasting.faulty(ne, first_bin, *fault, bins) if fault else None

        for episode in find_episodes(track, grid, unrecovered, accepted, begun):
            first, last = episode.first, episode.last
            if ongoing and first == 0:
                yield self._ended(ongoing, episode, bins)
                continue
            # Its first days describe it, so that a long alarm need not be read again each night.
            stop = min(last + 1, np.searchsorted(bins, bins[first] + policy.ABSORBED_DAYS * grid.per_day))
            alarm = self.describer.describe(ne, rows.slice(first, stop - first), int(track.side[first]))
            if self.harmful is not None:
                _without_measured_harm(alarm)
            if may_be_lasting(grid, int(bins[first]), int(bins[last])) and (fault := lasting_fault(int(bins[first]))):
                alarm.held_by, alarm.held_depth = fault
            yield self._ended(alarm, episode, bins)

    def _ended(self, alarm: Alarm, episode: Episode, bins: Ints) -> Alarm:
        """The alarm, with its episode's end so far. One whose NE has been retired gets no more scores, and clears."""
        grid, settled = self.grid, episode.settled
        retired_s = [verdict.start_s for verdict in self.verdicts.get(alarm.ne, ()) if verdict.kind == "retire"]
        if settled is None and retired_s and max(retired_s) >= grid.start_s(bins[-1]):
            settled = len(bins) - 1
        end_s = int(grid.start_s(bins[episode.last] + 1))
        if settled is None:
            return replace(alarm, state="active", last_abnormal_at=end_s, cleared_at=None, settled_at=None)
        settled_s = int(grid.start_s(bins[settled] + 1))
        return replace(alarm, state="cleared", last_abnormal_at=end_s, cleared_at=end_s, settled_at=settled_s)


def _without_measured_harm(alarm: Alarm) -> None:
    """Makes an alarm from scores fit in a list that is ranked by harm."""
    worst = policy.WORST_WITHOUT_HARM if alarm.kpis else policy.WORST_FOR_ODD_SILENCE
    if is_worse(alarm.severity, worst):
        alarm.severity = worst
    alarm.evidence = f"{pattern('unknown')}: {alarm.summary}."
    alarm.check_first = check_first("unknown") if alarm.kpis else "Whether it is up, and its link to the OSS."
