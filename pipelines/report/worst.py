"""A domain's NEs, worst first, over the newest days of `counters`. It needs no model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from ml.alarms.roles import RATIO_ROLES, RoleKpi, Roles, quantile, whole_of
from ml.alarms.worst import Judged, Totals, add_up, judge
from ml.series.grid import Floats, Mask
from ml.settings import NORMAL_DAYS
from pipelines.alarms.listing import AlarmList, Wanted
from pipelines.config.errors import NotYetError
from pipelines.config.schema import BAD_SIDES
from pipelines.counters.meaning import watched
from pipelines.counters.roles import load_roles
from pipelines.feed.exclusions import Exclusions
from pipelines.feedback.verdicts import read_verdicts
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.arrays import read_arrays
from pipelines.lake.tables import ALARMS, COUNTERS
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.work import Work

Trend = Literal["worse", "steady", "better"]

# A trend is a change by this share of the larger figure. A mean moves less than failures do.
_MOVED, _MEAN_MOVED = 1 / 3, 0.1
# In hours of a typical NE's service: one minute.
LEAST_HARM = 1 / 60
# The arrays that `add_up` holds for each value that is read.
_COPIES = 4


@dataclass(frozen=True, kw_only=True)
class WorstNe:
    """None is not known, or does not apply. `before` is as many days before."""

    domain: str
    ne: str
    harm: float | None = None
    harm_before: float | None = None
    trend: Trend | None = None
    lost_traffic: float | None = None
    failed_attempts: float | None = None
    downtime_min: float | None = None
    alarmed_min: float = 0
    kpi: str | None = None
    value: float | None = None
    fleet_value: float | None = None
    value_before: float | None = None


class _Period(NamedTuple):
    totals: Totals
    means: Floats
    """`(ne, column)`."""
    wholes: Floats
    """`(ne, ratio)`: 100 where it is in percent."""


class WorstList:
    def __init__(self, work: Work, days: int, by: str | None = None) -> None:
        """`by` is a column of `counters`."""
        self.work, self._by, grid = work, by, work.grid
        self._counters, self._elements = work.table(COUNTERS).snapshot, Elements.load(work)
        spans = {file.span for file in self._counters.files if file.rows}
        if not spans:
            raise NotYetError(f"{work.name} has no counters in {work.config.lake} yet. Run `kpiwatch run`.")
        self._stored = [range(grid.bin_at(span.start_s), grid.bin_at(span.stop_s)) for span in spans]
        first, stop = min(own.start for own in self._stored), max(own.stop for own in self._stored)
        now, before, usual = (max(stop - n * grid.per_day, first) for n in (days, 2 * days, NORMAL_DAYS))
        self._periods, self._bins = (range(now, stop), range(before, now)), range(min(before, usual), stop)
        self.start_s, self.stop_s = int(grid.start_s(now)), int(grid.start_s(stop))

        self._names, roles = CounterNames.load(work), load_roles(work) or Roles((), (), None)
        self.measures_harm = bool(roles.having("availability", "traffic", *RATIO_ROLES))
        self._roles = replace(roles, columns=tuple(dict.fromkeys([*roles.columns, *([by] if by else [])])))
        self._ratios = roles.having(*RATIO_ROLES)
        retired = {verdict.ne for verdict in read_verdicts(work, "retire") if verdict.start_s <= self.stop_s}
        self._nes = [ne for ne in self._elements.nes_before(stop) if ne not in retired]

    def ranked(self) -> list[WorstNe]:
        if not self._nes:
            return []
        if not self._by and not self.measures_harm:
            return self._by_time_in_alarm()
        now, before = self._read()
        judged, earlier = judge(self._roles, now.totals), judge(self._roles, before.totals)
        values, values_before = self._values(now, judged), self._values(before, earlier)
        fleet = quantile(values, 0.5, axis=0)
        # The days before may be fewer. Under half as many tell no trend.
        comparable = (2 * before.totals.due_min >= now.totals.due_min) & (before.totals.due_min > 0)
        scale = np.where(comparable, now.totals.due_min / np.maximum(before.totals.due_min, 1), np.nan)
        badness, trends = self._badness(now, judged, before, earlier, scale)
        alarmed_s, _ = self._alarmed(self._periods[0])

        rows = []
        for row in np.lexsort((-judged.harm, -badness)).tolist():
            if not now.totals.due_min[row]:
                continue
            ne = self._nes[row]
            entry = WorstNe(domain=self.work.name, ne=ne, trend=trends[row], alarmed_min=alarmed_s[ne] / 60)
            column = self._roles.columns.index(self._by) if self._by else self._blamed(now.totals, judged, row)
            if column is not None:
                entry = replace(
                    entry,
                    kpi=self._names.display(self._roles.columns[column]),
                    value=_known(values[row, column]),
                    fleet_value=_known(fleet[column]),
                    value_before=_known(values_before[row, column]),
                )
            if self.measures_harm:
                own = self._ratio_asked
                failed = judged.failed_attempts[row] if own is None else judged.excess[row, own]
                entry = replace(
                    entry,
                    harm=_known(judged.harm[row]),
                    harm_before=_known(earlier.harm[row] * scale[row]),
                    lost_traffic=_known(judged.lost_traffic[row]),
                    failed_attempts=float(round(failed)) if self._ratios else None,
                    downtime_min=_known(now.totals.downtime_min[row]),
                )
            rows.append(entry)
        return rows

    def _read(self) -> list[_Period]:
        """The days asked for, and those before."""
        exclusions = Exclusions.load(self.work, self._elements)
        shards = self.work.shards(self._nes, _COPIES * len(self._bins) * len(self._roles.columns))
        read = run_on_threads([partial(self._read_shard, nes, exclusions.of(nes, self._bins)) for nes in shards])
        return [
            _Period(
                Totals.joined([part.totals for part in parts]),
                np.concatenate([part.means for part in parts]),
                np.concatenate([part.wholes for part in parts]),
            )
            for parts in zip(*read, strict=True)
        ]

    def _read_shard(self, nes: Sequence[str], exclusions: Exclusions) -> list[_Period]:
        roles, bins, grid = self._roles, self._bins, self.work.grid
        values, reported = read_arrays(self._counters, grid, nes, bins, roles.columns)
        exclusions.hide(values, nes, bins, roles.columns)
        silent = np.isnan(values).all(axis=2) & self._due(nes) & ~exclusions.excused(reported, nes, bins, roles.columns)
        # An NE that never has these KPIs, but has others, is of another make and not dead.
        if blank := np.flatnonzero(np.isnan(values).all(axis=(1, 2)) & reported.any(axis=1)).tolist():
            others, _ = read_arrays(self._counters, grid, [nes[row] for row in blank], bins, watched(self.work))
            silent[blank] &= np.isnan(others).all(axis=2)

        parts = [slice(period.start - bins.start, period.stop - bins.start) for period in self._periods]
        wholes = np.hstack([np.empty((len(nes), 0)), *(whole_of(roles, kpi, values) for kpi in self._ratios)])
        return [
            _Period(totals, _mean(values[:, part]), wholes)
            for part, totals in zip(parts, add_up(roles, values, silent, grid, bins, parts), strict=True)
        ]

    def _due(self, nes: Sequence[str]) -> Mask:
        """`(ne, bin)` that `counters` should have: its source has delivered, and a run has taken that in."""
        stored = np.zeros(len(self._bins), dtype=bool)
        for own in self._stored:
            stored[max(own.start - self._bins.start, 0) : max(own.stop - self._bins.start, 0)] = True
        return self._elements.expected(nes, self._bins) & stored & (np.asarray(self._bins) < self.work.settled_bin)

    def _values(self, period: _Period, judged: Judged) -> Floats:
        """`(ne, column)`: each KPI's mean, a ratio's weighted by its attempts."""
        values = period.means.copy()
        for index, kpi in enumerate(self._ratios):
            share = judged.failed_share[:, index]
            values[:, kpi.column] = period.wholes[:, index] * (share if kpi.bad > 0 else 1 - share)
        return values

    @property
    def _asked(self) -> RoleKpi | None:
        return next((kpi for kpi in self._roles.kpis if self._roles.columns[kpi.column] == self._by), None)

    @property
    def _ratio_asked(self) -> int | None:
        return next((index for index, kpi in enumerate(self._ratios) if kpi is self._asked), None)

    def _badness(
        self, now: _Period, judged: Judged, before: _Period, earlier: Judged, scale: Floats
    ) -> tuple[Floats, list[Trend | None]]:
        """What the NEs are ranked by, and how that has moved."""
        if not self._by:
            return judged.harm, _trends(judged.harm, earlier.harm * scale, least=LEAST_HARM)
        if (ratio := self._ratio_asked) is not None:
            excess, failures = judged.excess[:, ratio], judged.failures[:, ratio]
            # The NEs that are no worse than their peers follow, by all their failures.
            badness = np.where(excess > 0, excess, failures - failures.max())
            return badness, _trends(failures, earlier.failures[:, ratio] * scale, least=1)
        if self._asked and self._asked.role == "availability":
            downtime = now.totals.downtime_min
            return downtime, _trends(downtime, before.totals.downtime_min * scale, least=1)
        column = self._roles.columns.index(self._by)
        mean, mean_before = now.means[:, column], np.where(np.isnan(scale), np.nan, before.means[:, column])
        declared = self.work.domain.kpis.get(self._by)
        side = self._asked.bad if self._asked else BAD_SIDES.get(declared.bad if declared else "", 0)
        # Where neither side is the bad one, it is the side on which the NE lies from the fleet.
        centre = quantile(mean, 0.5, axis=0)
        sides = side or np.sign(mean - centre)
        return sides * (mean - centre), _trends(sides * mean, sides * mean_before, moved=_MEAN_MOVED)

    def _blamed(self, totals: Totals, judged: Judged, row: int) -> int | None:
        """The column behind most of the NE's harm. Silence has none."""
        if judged.harm[row] < LEAST_HARM:
            return None
        if judged.ratio_harm[row].max(initial=0) > judged.outage_harm[row]:
            return self._ratios[judged.ratio_harm[row].argmax()].column
        if totals.idle_min[row] > totals.downtime_min[row]:
            return self._roles.traffic
        if totals.unavailable_min[row] > totals.silent_min[row]:
            return self._roles.having("availability")[0].column
        return None

    def _by_time_in_alarm(self) -> list[WorstNe]:
        if not self.work.table(ALARMS).exists:
            raise NotYetError(
                f"No KPI of {self.work.name} has a `role` that harm is measured by, and it has no alarms to rank by "
                f"yet. Give roles in {self.work.config.file}, name a KPI with --by, or run `kpiwatch run`."
            )
        now, before = self._periods
        (alarmed_s, kpis), (earlier_s, _) = self._alarmed(now), self._alarmed(before)
        scale = len(now) / len(before) if 2 * len(before) >= len(now) else np.nan
        nes = sorted(self._nes, key=lambda ne: -alarmed_s[ne])
        trends = _trends(np.array([alarmed_s[ne] for ne in nes]), scale * np.array([earlier_s[ne] for ne in nes]))
        return [
            WorstNe(domain=self.work.name, ne=ne, trend=trend, alarmed_min=alarmed_s[ne] / 60, kpi=kpis.get(ne))
            for ne, trend in zip(nes, trends, strict=True)
        ]

    def _alarmed(self, bins: range) -> tuple[Counter[str], dict[str, str]]:
        """By NE, its seconds in alarms that nobody has dismissed, and the KPI that was named first for longest."""
        start_s, stop_s = int(self.work.grid.start_s(bins.start)), int(self.work.grid.start_s(bins.stop))
        alarmed_s, reached_s = Counter[str](), dict[str, int]()
        named = defaultdict[str, Counter[str]](Counter)
        for alarm in sorted(AlarmList(self.work).alarms(Wanted(start_s, stop_s)), key=lambda alarm: alarm.started_at):
            # Two alarms of an NE may overlap.
            from_s, to_s = max(alarm.started_at, reached_s.get(alarm.ne, start_s)), min(alarm.last_abnormal_at, stop_s)
            if alarm.verdict != "dismiss" and from_s < to_s:
                alarmed_s[alarm.ne] += to_s - from_s
                reached_s[alarm.ne] = to_s
                if alarm.kpis:
                    named[alarm.ne][self._names.display(alarm.kpis[0])] += to_s - from_s
        return alarmed_s, {ne: own.most_common(1)[0][0] for ne, own in named.items()}


def _trends(now: Floats, before: Floats, least: float = 0, moved: float = _MOVED) -> list[Trend | None]:
    """Higher is worse. A change of `least` or less is none."""
    trends: list[Trend | None] = []
    for new, old in zip(now.tolist(), before.tolist(), strict=True):
        if np.isnan(new - old):
            trends.append(None)
        elif abs(new - old) <= max(moved * max(abs(new), abs(old)), least):
            trends.append("steady")
        else:
            trends.append("worse" if new > old else "better")
    return trends


def _mean(values: Floats) -> Floats:
    """Over the bins that have a value, or NaN."""
    counts = (~np.isnan(values)).sum(axis=1)
    return np.nansum(values, axis=1) / np.where(counts, counts, np.nan)


def _known(value: float) -> float | None:
    """Rounded, so that how the NEs were sharded does not show."""
    return None if np.isnan(value) else float(f"{value:.7g}")
