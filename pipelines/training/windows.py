"""The `windows` table: a bounded sample of NE-days from across the fleet, each with its context."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.grid import Grid
from ml.series import Series
from pipelines.config.schema import MOST_WATCHED
from pipelines.days import describe, to_date
from pipelines.dense import Mask, read_dense, row_lists, within
from pipelines.feed.exclusions import Exclusions
from pipelines.ingest.census import Census
from pipelines.ingest.context import Context
from pipelines.ingest.counters import fresh_counters
from pipelines.ingest.meaning import watched
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.tables import WINDOWS
from pipelines.series import Lookback
from pipelines.training.split import Split, split_days
from pipelines.training.versions import model_versions
from pipelines.work import Outcome, Work

# With the copies that training makes, about a gigabyte.
_TRAIN_VALUES = 12_000_000
_VALIDATION_VALUES = 6_000_000


@dataclass(frozen=True)
class _Plan:
    counters: Snapshot
    target: Snapshot
    lookback: Lookback
    split: Split
    kpis: list[str]

    def description(self) -> dict[str, Any]:
        days = {"train": self.split.train, "validation": self.split.validation}
        return days | {"kpis": self.kpis, "lead": self.lookback.lead}


def build_windows(work: Work, retrain: bool = False) -> Outcome:
    """Does nothing once there is a model, unless it is to be retrained."""
    with work.lock("model"):
        if model_versions(work) and not retrain:
            return Outcome()
        grid, census, context, kpis = work.grid, Census.load(work), Context.load(work), watched(work)
        if work.domain.watch is None and len(kpis) == MOST_WATCHED:
            work.log.warning(f"Watching only the first {MOST_WATCHED} counters. Choose with `watch`.")
        split = split_days(work, census)
        lookback = Lookback(grid, work.domain.model.lead_bins(grid), split.days.stop)
        held = lookback.days_for(split.days)
        counters = within(fresh_counters(work, census, held), grid, grid.bins(held))
        table = work.table(WINDOWS)
        table.widen()
        plan = _Plan(counters, table.snapshot.emptied(), lookback, split, kpis)

        nes = census.nes_before(grid.bins(split.days).stop)
        first_day = np.array([census.first_bin[ne] // grid.per_day for ne in nes])
        rng, row_values = np.random.default_rng(work.domain.model.seed), len(kpis) * (grid.per_day + lookback.lead)
        parts = [(split.train, _TRAIN_VALUES), (split.validation, _VALIDATION_VALUES)]
        picked = np.hstack([_pick(first_day[:, None] <= days, budget // row_values, rng) for days, budget in parts])
        days = np.array(split.train + split.validation)
        picks = {
            ne: {day: dict(context.of(ne, day)) for day in days[row].tolist()}
            for ne, row in zip(nes, picked, strict=True)
            if row.any()
        }
        work.log.info(f"windows: sampling {picked.sum():,} NE-days of {len(picks):,} NEs from {describe(split.days)}")
        shards = work.shards(list(picks), len(grid.bins(held)) * len(kpis))
        excluded = Exclusions.fresh(work, census)
        tasks = [partial(_write_shard, plan, excluded.of(s, grid.bins(held)), {n: picks[n] for n in s}) for s in shards]
        files = work.run(tasks)
        table.commit(files, table.snapshot.files)
        return Outcome(sum(file.rows for file in files), facts={"nes": len(picks), "kpis": len(kpis)})


def read_windows(windows: Snapshot, grid: Grid, split: str) -> Series:
    """In an order that does not depend on how the NEs were sharded."""
    about = windows.built_from()
    rows = windows.read(where=pc.field("split") == split).sort_by([("ne", "ascending"), ("day", "ascending")])
    shape = (len(rows), about["lead"] + grid.per_day, len(about["kpis"]))
    values, normal, spread = (
        np.array(pc.list_flatten(rows[name]).to_numpy()).reshape(shape) for name in ("values", "normal", "spread")
    )
    first_bin = rows["day"].cast(pa.int32()).to_numpy().astype(np.int64) * grid.per_day - about["lead"]
    return Series(values, normal, spread, first_bin, about["lead"], list(map(dict, rows["context"].to_pylist())), grid)


def _pick(available: Mask, count: int, rng: np.random.Generator) -> Mask:
    """`count` of the available `(ne, day)`. No NE gets a second day before every NE has a first."""
    turn = np.where(available, rng.random(available.shape), np.inf).argsort(axis=1).argsort(axis=1)
    priority = np.where(available, turn + rng.random((len(available), 1)), np.inf)
    picked = np.zeros(available.size, dtype=bool)
    picked[np.argsort(priority, axis=None)[:count]] = True
    return picked.reshape(available.shape) & available


def _write_shard(plan: _Plan, excluded: Exclusions, picks: dict[str, dict[int, dict[str, str]]]) -> DataFile:
    grid, nes, held = plan.lookback.grid, list(picks), plan.lookback.days_for(plan.split.days)
    values, _ = read_dense(plan.counters, grid, nes, grid.bins(held), plan.kpis)
    excluded.hide(values, nes, grid.bins(held), plan.kpis)
    parts = []
    for day in sorted({day for days in picks.values() for day in days}):
        rows = [row for row, ne in enumerate(nes) if day in picks[ne]]
        context = [picks[nes[row]][day] for row in rows]
        series = plan.lookback.series(values[rows], held, grid.bins(range(day, day + 1)), context)
        columns = {
            "ne": [nes[row] for row in rows],
            "day": [to_date(day)] * len(rows),
            "split": ["validation" if day in plan.split.validation else "train"] * len(rows),
            "context": [list(attributes.items()) for attributes in context],
            "values": row_lists(series.values),
            "normal": row_lists(series.normal),
            "spread": row_lists(series.spread),
        }
        reported = np.isfinite(series.values[:, series.lead :]).any(axis=(1, 2))
        parts.append(pa.table(columns, schema=WINDOWS.schema).filter(reported))
    return plan.target.write(pa.concat_tables(parts), built_from=plan.description())
