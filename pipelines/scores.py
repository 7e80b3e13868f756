"""The `scores` table. Each task reads its shard's counters, scores every due bin and writes its own files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ml.alarms.blame import worst_kpis
from ml.settings import Device
from pipelines.config.values import spell_duration
from pipelines.dense import Mask, from_floats, read_dense, within, write_dense
from pipelines.errors import NotYetError
from pipelines.feed.exclusions import Exclusions
from pipelines.ingest.census import Census
from pipelines.ingest.context import Context
from pipelines.ingest.counters import fresh_counters
from pipelines.ingest.meaning import watched
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import digest
from pipelines.lake.tables import REAL, SCORES
from pipelines.refresh import Recipe, Stretch, refresh
from pipelines.series import Lookback
from pipelines.training.versions import ModelVersion, model_versions, serving
from pipelines.work import Outcome, Work

# Above any score of an NE that reports, short of errors in the billions.
SILENT_SCORE = 20.0


@dataclass(frozen=True)
class _Plan:
    counters: Snapshot
    stretch: Stretch
    lookback: Lookback
    version: ModelVersion
    device: Device
    settled_bin: int


def build_scores(work: Work, days: range) -> Outcome:
    grid, census, context, versions = work.grid, Census.load(work), Context.load(work), _usable_versions(work)

    def lookback(day: int) -> Lookback:
        until = versions[0].serves_from
        return Lookback(grid, serving(versions, day).lead_bins, until if day < until else None)

    needed = [lookback(day).days_for(range(day, day + 1)) for day in days] or [days]
    counters = fresh_counters(work, census, range(min(n.start for n in needed), max(n.stop for n in needed)))
    excluded = Exclusions.fresh(work, census)
    settled_s = int(grid.start_s(work.settled_bin))

    def stamp(day: int, until_s: int) -> int:
        held = grid.bins(lookback(day).days_for(range(day, day + 1)))
        read_until_s = until_s if lookback(day).in_sample_until is None else int(grid.start_s(held.stop))
        read = counters.between(int(grid.start_s(held.start)), read_until_s)
        due = census.stamp(int(grid.bin_at(until_s))), min(until_s, settled_s)
        left_out = excluded.stamp(range(held.start, int(grid.bin_at(read_until_s))))
        return digest(serving(versions, day).checksums, grid.timezone, context.stamp(day), due, read.stamp(), left_out)

    def compute(stretch: Stretch) -> list[DataFile]:
        day = stretch.days.start
        version, held = serving(versions, day), grid.bins(lookback(day).days_for(stretch.days))
        # A model trained on a GPU scores on a CPU, so `cuda` insists only for training.
        device: Device = "cpu" if work.domain.model.device == "cpu" else "auto"
        plan = _Plan(within(counters, grid, held), stretch, lookback(day), version, device, work.settled_bin)
        shards = work.shards(census.nes_before(stretch.bins.stop), (len(held) + len(stretch.bins)) * len(version.kpis))
        tasks = [
            partial(
                _write_shard,
                plan,
                nes,
                [context.of(ne, day) for ne in nes],
                census.expected(nes, stretch.bins),
                excluded.of(nes, held),
            )
            for nes in shards
        ]
        return [file for files in work.run(tasks) for file in files]

    def group(day: int) -> tuple[int, Lookback, int]:
        return serving(versions, day).number, lookback(day), context.stamp(day)

    fields = [pa.field(f"score_{name}", REAL) for name in ("c_mtad_gat",)]
    return refresh(work, work.table(SCORES), days, census.due, Recipe(fields, stamp, compute, group, settled_s))


def _usable_versions(work: Work) -> list[ModelVersion]:
    versions = model_versions(work)
    if not versions:
        raise NotYetError("There is no model yet. Materialise `model` first.")
    if versions[-1].period_s != work.grid.period_s:
        trained = spell_duration(versions[-1].period_s)
        problem = f"the model was trained at {trained}. Change it back, or give the new period a domain of its own."
        raise work.misconfigured("period", problem)
    if work.domain.watch and set(watched(work)) != set(versions[-1].kpis):
        work.log.warning(f"`watch` has changed since the model was trained. Launch the job {work.name}_retrain.")
    return versions


def _write_shard(
    plan: _Plan, nes: Sequence[str], context: list[Mapping[str, str]], expected: Mask, excluded: Exclusions
) -> list[DataFile]:
    import torch

    # Shards run side by side, one to a core.
    torch.set_num_threads(1)
    stretch, version = plan.stretch, plan.version
    grid, bins, held = stretch.grid, stretch.bins, plan.lookback.days_for(stretch.days)
    values, reported = read_dense(plan.counters, grid, nes, grid.bins(held), version.kpis)
    excused = excluded.hide(values, nes, grid.bins(held), version.kpis)
    series = plan.lookback.series(values, held, bins, context)
    scores = version.load(plan.device).score(series)

    observed = series.values[:, series.lead :]
    silent = np.isnan(observed).all(axis=2)
    scored = slice(bins.start - grid.bins(held).start, bins.stop - grid.bins(held).start)
    overdue = (reported[:, scored] | expected) & ~excused[:, scored] & (np.asarray(bins) < plan.settled_bin)
    keep = ~silent | overdue

    worst, has_value = worst_kpis(scores.error)
    offsets = np.concatenate([[0], has_value.sum(axis=2).cumsum()]).astype(np.int32)

    def of_worst(cells: np.ndarray) -> pa.Array:
        return pa.ListArray.from_arrays(offsets, np.take_along_axis(cells, worst, axis=2)[has_value])

    def alarming_unless_finite(score: np.ndarray) -> pa.Array:
        return from_floats(np.where(np.isfinite(score), score, SILENT_SCORE).astype(np.float64).ravel())

    columns = {
        "score": alarming_unless_finite(scores.score),
        "silent": pa.array(silent.ravel()),
        "kpis": pa.ListArray.from_arrays(offsets, pa.array(version.kpis).take(worst[has_value])),
        "observed": of_worst(observed),
        "expected": of_worst(scores.expected),
        "errors": of_worst(scores.error),
        "model_version": pa.repeat(version.number, silent.size),
        "in_sample": pa.repeat(plan.lookback.in_sample_until is not None, silent.size),
        **{f"score_{name}": alarming_unless_finite(score) for name, score in scores.by_detector.items()},
    }
    return write_dense(stretch, nes, keep, columns)
