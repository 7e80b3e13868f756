"""The `harm` table: the bins in which users were hurt. It is judged again from the first day that has changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow.compute as pc

from ml.alarms import policy
from ml.alarms.harm.days import Earlier, Harmed, Judge
from ml.alarms.harm.signs import REPORTED
from ml.alarms.roles import Roles
from ml.series.grid import DAY_S
from pipelines.counters.roles import load_roles
from pipelines.feed.exclusions import Exclusions
from pipelines.ingest.context import Context
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import read_arrays, within
from pipelines.lake.records import HarmedBin
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.spans import Span
from pipelines.lake.staleness import Basis, changes
from pipelines.lake.tables import COUNTERS, HARM
from pipelines.runtime.engine import run_on_threads
from pipelines.runtime.final_days import FinalDays
from pipelines.runtime.work import Outcome, Work

_VERSION = 1
_DAYS_AT_ONCE = 32
# A task holds the values, their healed copy, and a few sorted copies of the history.
_COPIES = 4


def build_harm(work: Work) -> Outcome:
    with work.lock("harm"):
        work, table, elements = work.later(), work.table(HARM), Elements.load(work)
        roles = load_roles(work) if elements.due else None
        if not roles:
            if table.snapshot.rows:
                table.replace(HarmedBin.to_table([]))
            return Outcome()
        days = _Days(
            work, roles, elements, work.table(COUNTERS).snapshot, Context.load(work), Exclusions.load(work, elements)
        )
        basis = list(days.basis())
        if not (changed := changes(table.snapshot, basis)):
            return Outcome()
        open_days = days.to_judge(min(changed).day)
        final_days = days.final()
        rows = [
            row for row in HarmedBin.read(table) if (day := days.day_of(row)) < open_days.start or day in final_days
        ]
        for stretch in days.stretches([day for day in open_days if day not in final_days]):
            rows += days.judge(stretch, rows)
        rows.sort(key=lambda row: (row.time, row.ne))
        table.replace(HarmedBin.to_table(rows), basis)
        return Outcome(len(rows))


@dataclass(frozen=True)
class _Days:
    work: Work
    roles: Roles
    elements: Elements
    counters: Snapshot
    context: Context
    excluded: Exclusions

    def basis(self) -> Iterator[Span]:
        grid, roles = self.work.grid, self.roles
        kpis = [[kpi.column, kpi.role, kpi.bad, kpi.attempts, kpi.in_percent] for kpi in roles.kpis]
        rules: dict[str, object] = {
            "columns": roles.columns,
            "kpis": kpis,
            "traffic": roles.traffic,
            "timezone": grid.timezone,
        }
        rules |= {"site": self.work.domain.parents[:1], "first_day": self.first_day}
        yield Basis(_VERSION, settings=rules).since()
        for day in self.elements.days:
            bins = grid.bins(range(day, day + 1))
            settings = {
                "excluded": self.excluded.spelled(bins),
                "context": self.context.stamp(day),
                "nes": self.elements.stamp(bins.stop),
                "settled_until": min(bins.stop, self.work.settled_bin, self.elements.due.stop),
            }
            yield Basis(_VERSION, [within(self.counters, grid, bins)], settings).since(day * DAY_S)

    def to_judge(self, changed_day: int) -> range:
        """The first days rest on later ones."""
        first = 0 if changed_day < self.first_day + policy.BORROWED_DAYS else changed_day
        return range(first, self.elements.days.stop)

    @property
    def first_day(self) -> int:
        per_day = self.work.grid.per_day
        return (self.elements.due.start + (per_day - 1) // 2) // per_day

    def final(self) -> set[int]:
        """Their history has been deleted by `keep`, so what was found on them stands."""
        deleted = self.counters.expired_days | FinalDays.load(self.work).without_counters
        return {day + later for day in deleted for later in range(policy.USUAL_DAYS + 1)}

    def day_of(self, row: HarmedBin) -> int:
        """The day whose judging found it."""
        return int(self.work.grid.bin_at(row.known_at) - 1) // self.work.grid.per_day

    def stretches(self, days: Sequence[int]) -> Iterator[range]:
        """Runs of days that have counters and the same sites."""
        stretch = range(0)
        for day in days:
            if not self.counters.rows_on(day):
                continue
            if stretch and day == stretch.stop and len(stretch) < _DAYS_AT_ONCE and day not in self.context.edits:
                stretch = range(stretch.start, day + 1)
                continue
            if stretch:
                yield stretch
            stretch = range(day, day + 1)
        if stretch:
            yield stretch

    def judge(self, days: range, before: list[HarmedBin]) -> list[HarmedBin]:
        grid = self.work.grid
        judge = Judge(self.roles, grid, self.first_day, {day: self._typical(day) for day in days})
        bins, earlier = grid.bins(judge.days_read(days)), defaultdict(list)
        start_s = grid.start_s(bins.start)
        for row in before:
            if row.time >= start_s and self.day_of(row) < days.start and len(row.usual) == len(self.roles.columns):
                earlier[row.ne].append(row)
        shards = self._shards(days, _COPIES * len(bins) * (len(self.roles.columns) + 1))
        tasks = [partial(self._judge_shard, judge, days, sites, earlier) for sites in shards]
        return [row for rows in run_on_threads(tasks) for row in rows]

    def _typical(self, day: int) -> float:
        """The median NE's mean traffic on the day before, or on the first day its own."""
        if self.roles.traffic is None:
            return 0.0
        grid, column = self.work.grid, self.roles.columns[self.roles.traffic]
        day = day - 1 if self.counters.rows_on(day - 1) else day
        rows = within(self.counters, grid, grid.bins(range(day, day + 1))).read(
            ["ne", column], where=pc.field(column) > 0
        )
        means = rows.group_by("ne").aggregate([(column, "mean")])[f"{column}_mean"]
        return float(np.median(means.to_numpy())) if len(means) else 0.0

    def _shards(self, days: range, values_per_ne: int) -> Iterator[dict[str, str]]:
        """By NE, its site. A site stays within a shard, unless it is too large to be one."""
        nes = self.elements.nes_before(days.stop * self.work.grid.per_day)
        by_site = defaultdict(list)
        for ne in nes:
            site = self.context.parents_of(ne, days.start, self.work.domain.parents[:1])
            by_site[f"site {site[0]}" if site else f"ne {ne}"].append(ne)
        size = len(self.work.shards(nes, values_per_ne)[0])
        shard: dict[str, str] = {}
        for name, own in by_site.items():
            for ne in own:
                is_site = len(own) <= policy.LARGEST_SITE
                if len(shard) >= size and (ne == own[0] or not is_site):
                    yield shard
                    shard = {}
                shard[ne] = name if is_site else f"ne {ne}"
        yield shard

    def _judge_shard(
        self, judge: Judge, days: range, sites: dict[str, str], before: dict[str, list[HarmedBin]]
    ) -> list[HarmedBin]:
        grid, nes, columns = self.work.grid, sorted(sites), self.roles.columns
        bins = grid.bins(judge.days_read(days))
        # No column is without a name, so the last stays empty, for `REPORTED`.
        values, reported = read_arrays(self.counters, grid, nes, bins, [*columns, ""])
        self.excluded.hide(values, nes, bins, [*columns, ""])
        due = reported | self.elements.expected(nes, bins) & (np.asarray(bins) < self.work.settled_bin)
        due &= ~self.excluded.excused(reported, nes, bins, columns)
        values[..., REPORTED] = np.where(due, reported, np.nan)
        earlier = [
            Earlier(place, int(grid.bin_at(row.time)), row.sign, np.array([*row.usual, 1], dtype=np.float64))
            for place, ne in enumerate(nes)
            for row in before.get(ne, ())
        ]
        _, site_numbers = np.unique([sites[ne] for ne in nes], return_inverse=True)
        found = judge.harmed(np.ascontiguousarray(values), days, site_numbers, earlier)
        return [self._stored(nes[row.ne], row) for row in found]

    def _stored(self, ne: str, row: Harmed) -> HarmedBin:
        grid = self.work.grid
        return HarmedBin(
            ne=ne,
            time=int(grid.start_s(row.bin)),
            known_at=int(grid.start_s(row.known_at + 1)),
            sign=row.sign,
            cause=row.cause,
            share=row.share,
            kpis=[self.roles.columns[column] for column in row.columns],
            observed=row.observed,
            expected=row.expected,
            missing_traffic=row.missing_traffic,
            taken_over=row.taken_over,
            failed_attempts=row.failed_attempts,
            harm=row.harm,
            usual=[None if np.isnan(value) else value for value in row.usual[:REPORTED].tolist()],
        )
