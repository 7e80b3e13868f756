"""Finds the alarms in one shard's scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import or_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms.episodes import ABSORBED_DAYS, Ongoing, Track, find_episodes, held_after_bins
from ml.alarms.feedback import REMEMBERED_DAYS, repeat_level
from ml.alarms.severity import LARGE
from ml.series.grid import DAY_S, Grid, Ints, Mask
from pipelines.alarms.describe import Describer
from pipelines.alarms.lasting import LastingFaults
from pipelines.config.days import TIMESTAMP, seconds
from pipelines.feedback.verdicts import Verdict
from pipelines.lake.arrays import positions
from pipelines.lake.records import Record
from pipelines.lake.snapshot import Snapshot
from pipelines.scoring.scores import SILENT_SCORE

_FLAGS = ("ne", "time", "score", "silent", "stuck", "fading", "worst_error", "model_version")
_DETAILS = ("kpis", "observed", "expected", "errors", "outage_kind", "traffic")
# Of the threshold: an active alarm lasts while its score stays above this.
_HOLD_SHARE = 0.85


@dataclass(frozen=True)
class Restart:
    """Where an NE's scores are read from, and the alarm that was long active by then."""

    since_s: int
    ongoing: Record | None = None


@dataclass(frozen=True)
class Finder:
    grid: Grid
    scores: Snapshot
    raise_at: Mapping[int, float]
    """By day."""
    multiple: float | None
    verdicts: Mapping[str, Sequence[Verdict]]
    """By NE: acceptances and retirements."""
    judged: Mapping[str, Sequence[Record]]
    """By NE: confirmations and dismissals, oldest first."""
    lasting: LastingFaults
    describer: Describer

    def alarms(self, restarts: Mapping[str, Restart]) -> list[Record]:
        """`restarts` holds the shard's NEs, sorted. New records lack their ids."""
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
        wanted = (pc.field("time") >= pa.scalar(int(since_s.max()) * 1_000_000, TIMESTAMP)) | pc.field("ne").isin(
            earlier
        )
        stop_s = self.scores.stop_s
        # Silence that is a habit neither holds an alarm nor clears one.
        wanted &= ~pc.field("silent") | (pc.field("score") >= SILENT_SCORE)
        rows = self.scores.between(int(since_s.min()), stop_s).read(columns, nes, wanted)
        ne, time_s = positions(rows["ne"], pa.array(nes, pa.string())), seconds(rows["time"])
        order = np.lexsort((time_s, ne))
        rows = rows.take(order[(time_s >= since_s[ne])[order]]).combine_chunks()

        days, day_of_row = np.unique(self.grid.bin_at(seconds(rows["time"])) // self.grid.per_day, return_inverse=True)
        threshold = np.array([self.multiple or self.raise_at[day] for day in days.tolist()])[day_of_row]
        score, stuck, fading = (rows[name].to_numpy() for name in ("score", "stuck", "fading"))
        excess = np.nan_to_num(rows["worst_error"].to_numpy() if self.multiple else score * ~fading) / threshold
        excess = np.where(score >= SILENT_SCORE, np.maximum(excess, LARGE), np.maximum(excess, 2 * stuck))
        return rows.append_column("threshold", pa.array(threshold)).append_column("excess", pa.array(excess))

    def _dismissed(self, ne: str, rows: pa.Table, side: Ints) -> Mask:
        """The bins that only repeat a dismissed alarm. A later confirmation of the same thing ends that."""
        repeats = np.zeros(len(rows), dtype=bool)
        if ne in self.judged:
            time_s, score, side = seconds(rows["time"]), rows["score"].to_numpy(), side * ~rows["stuck"].to_numpy()
            first_kpi = np.array([kpis[0] if kpis else "" for kpis in rows["kpis"].to_pylist()])
            threshold = np.array(
                [self.raise_at[day] for day in (self.grid.bin_at(time_s) // self.grid.per_day).tolist()]
            )
            for row in self.judged[ne]:
                alike = ((first_kpi == kpi) & (side == way) for kpi, way in zip(row["kpis"], row["sides"], strict=True))
                same = reduce(or_, alike, np.zeros_like(repeats)) & (time_s >= row["applies_from"])
                if row["kind"] == "confirm":
                    repeats &= ~same
                else:
                    remembered = time_s < row["applies_from"] + REMEMBERED_DAYS * DAY_S
                    repeats |= same & remembered & (score < repeat_level(row["peak_score"], threshold))
        return repeats

    def _of_ne(self, ne: str, rows: pa.Table, ongoing: Record | None) -> Iterator[Record]:
        grid, excess, verdicts = self.grid, rows["excess"].to_numpy(), self.verdicts.get(ne, ())
        bins = grid.bin_at(seconds(rows["time"]))
        observed, expected = (pc.list_slice(rows[name], 0, 1) for name in ("observed", "expected"))
        side = np.zeros(len(rows), dtype=np.int64)
        miss = pc.list_flatten(observed).to_numpy() - pc.list_flatten(expected).to_numpy()
        side[pc.list_parent_indices(observed).to_numpy()] = np.where(miss > 0, 1, -1)
        hot = (excess >= 1) & ~self._dismissed(ne, rows, side)
        track = Track(bins, hot, excess >= (1 if self.multiple else _HOLD_SHARE), rows["fading"].to_numpy(), side)
        accepted = grid.bin_at(np.array([v.end_s for v in verdicts if v.kind == "accept"]))
        begun = ongoing and Ongoing(int(grid.bin_at(ongoing["started_at"])), ongoing["side"])

        @cache
        def hold(first_bin: int) -> tuple[str, float] | None:
            if ongoing and begun and first_bin == begun.first_bin:
                return ongoing["held_by"] and (ongoing["held_by"], ongoing["held_depth"])
            return self.lasting.find(ne, first_bin) if side[np.searchsorted(bins, first_bin)] else None

        def unrecovered(first_bin: int) -> tuple[Mask, Mask] | None:
            held = hold(first_bin)
            return held and self.lasting.faulty(ne, first_bin, *held, bins)

        for first, last, settled in find_episodes(track, grid, unrecovered, accepted, begun or None):
            end_s = int(grid.start_s(bins[last] + 1))
            settled_s = None if settled is None else int(grid.start_s(bins[settled] + 1))
            if settled is None and any(v.kind == "retire" and v.start_s >= grid.start_s(bins[-1]) for v in verdicts):
                settled_s = int(grid.start_s(bins[-1] + 1))
            if ongoing and first == 0:
                alarm = dict(ongoing)
            else:
                # Its first days describe it, so that a long alarm need not be read again each night.
                stop = min(last + 1, np.searchsorted(bins, bins[first] + ABSORBED_DAYS * grid.per_day))
                start_s, held = int(grid.start_s(bins[first])), bins[last] + 1 - bins[first] >= held_after_bins(grid)
                alarm = self.describer.describe(rows.slice(first, stop - first))
                alarm |= {
                    "ne": ne,
                    "started_at": start_s,
                    "raised_at": start_s + grid.period_s,
                    "side": int(side[first]),
                }
                alarm["held_by"], alarm["held_depth"] = (held and hold(int(bins[first]))) or (None, None)
            ending = {"cleared_at": settled_s and end_s, "last_abnormal_at": end_s, "settled_at": settled_s}
            yield alarm | ending | {"state": "cleared" if settled_s else "active"}
