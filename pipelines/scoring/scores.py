"""The `scores` table. Each task scores its shard's due bins and writes its own files."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from ml.alarms.blame import worst_kpis
from ml.alarms.policy import HARM_SCORE, ORDINARY_SCORE, SILENT_SCORE, STUCK_ERROR, STUCK_SCORE
from ml.detectors.registry import DETECTORS
from ml.detectors.rules import stuck, unusual_silence
from ml.series.grid import Floats, Ints, Mask
from ml.series.series import cut
from ml.settings import FEWEST_DAYS_HELD, VIEW_NAMES
from pipelines.lake.arrays import from_floats, write_arrays
from pipelines.lake.snapshot import DataFile
from pipelines.lake.staleness import Basis, Recipe
from pipelines.lake.tables import REAL, SCORES
from pipelines.models.scope import Scope
from pipelines.runtime.refresh import refresh
from pipelines.runtime.work import Outcome, Work
from pipelines.scoring.harmed import HarmedBins
from pipelines.scoring.shards import Scoring, Shard

_VERSION = 1


def build_scores(work: Work, days: range) -> Outcome:
    table, scoring, grid = work.table(SCORES), Scoring(work), work.grid
    elements, settled_s = scoring.elements, int(grid.start_s(work.settled_bin))
    quality, harmed = scoring.loader.quality, HarmedBins.load(work)

    def basis(bins: range) -> Basis:
        traffic, settled_until = quality.on(bins.start // grid.per_day).traffic, min(bins.stop, work.settled_bin)
        return scoring.basis(_VERSION, bins).plus(
            traffic=traffic, settled_until=settled_until, harmed=harmed.stamp(bins)
        )

    def task(shard: Shard) -> Callable[[], list[DataFile]]:
        expected, first_bins = (
            elements.expected(shard.nes, shard.stretch.bins),
            [elements.first_bin[ne] for ne in shard.nes],
        )
        traffic = quality.on(shard.stretch.days.start).traffic
        return partial(
            _write_shard,
            shard,
            expected,
            np.array(first_bins),
            work.settled_bin,
            traffic,
            harmed.mask(shard.nes, shard.stretch.bins),
        )

    names = dict.fromkeys([*(name for version in scoring.versions for name in version.detectors), *VIEW_NAMES])
    fields = [pa.field(f"score_{name}", REAL) for name in names]
    recipe = Recipe(fields, basis, partial(scoring.run, task=task), scoring.group, settled_s)
    return refresh(work, table, days, elements.due, recipe)


def _write_shard(
    shard: Shard, expected: Mask, first_bins: Ints, settled_bin: int, traffic: str | None, harm: Mask
) -> list[DataFile]:
    version, model, files = shard.version, shard.version.load(), []
    scope = version.scope
    for stretch, series, loaded in shard.spans():
        scores, bins = model.score(series), stretch.bins
        observed = series.values[:, series.lead :]
        silent = np.isnan(observed).all(axis=2)
        due = cut(loaded.reported, loaded.bins, bins) | cut(expected, shard.stretch.bins, bins)
        overdue = due & ~cut(loaded.excused, loaded.bins, bins) & (np.asarray(bins) < settled_bin)

        age_days = stretch.days.start - first_bins / stretch.grid.per_day
        learning = (series.normal.days_held < FEWEST_DAYS_HELD)[:, None]
        missed = unusual_silence(series) & ~(learning & (age_days < FEWEST_DAYS_HELD)[:, None])
        score = np.where(learning, np.minimum(scores.score, ORDINARY_SCORE), scores.score)
        sticks = stuck(series) & ~learning[..., None]
        weight = np.ones(silent.shape, dtype=np.float32)
        if traffic in scope.kpis and model.scaler.centre[index := scope.kpis.index(traffic)] > 0:
            weight = scores.normal[..., index] / np.float32(model.scaler.centre[index])
        score = np.maximum(score, STUCK_SCORE * sticks.any(axis=2))
        score = np.where(silent & ~missed, ORDINARY_SCORE, score)
        harmed = cut(harm, shard.stretch.bins, bins)
        score = np.where(harmed, np.maximum(score, HARM_SCORE), score)
        columns = {
            "harmed": pa.array(harmed.ravel()),
            "score": _finite(score, SILENT_SCORE),
            "silent": pa.array(silent.ravel()),
            "stuck": pa.array(sticks.any(axis=2).ravel()),
            "fading": pa.array((scores.fading & np.isfinite(scores.score)).ravel()),
            "traffic": pa.array(weight.ravel()),
            **_worst(scope, observed, scores.expected, np.where(sticks, np.float32(STUCK_ERROR), scores.error)),
            "worst_error": from_floats(np.where(learning, np.nan, scores.worst_error).ravel()),
            "confidence": from_floats(scores.confidence.ravel()),
            "unstable": pa.array(np.repeat(series.unstable, len(bins))),
            "outage_kind": pa.array(scores.kind.ravel(), mask=scores.kind.ravel() < 0),
            "model_version": pa.repeat(version.number, silent.size),
            "in_sample": pa.repeat(stretch.days.start < version.validated_until, silent.size),
            **{f"score_{name}": _finite(score, _nan_score(name)) for name, score in scores.by_detector.items()},
        }
        files += write_arrays(stretch, shard.nes, ~silent | overdue, columns)
    return files


def _worst(scope: Scope, observed: Floats, expected: np.ndarray, error: np.ndarray) -> dict[str, pa.Array]:
    """The operator has no name for a ratio that was found, so it speaks through its successes."""
    for index, (part, whole) in enumerate(scope.ratios, len(scope.columns)):
        worse = error[..., index] > error[..., part]
        expected[..., part] = np.where(worse, expected[..., index] * observed[..., whole], expected[..., part])
        error[..., part] = np.fmax(error[..., part], error[..., index])
    worst, has_value = worst_kpis(error[..., : len(scope.columns)])
    listed = partial(pa.ListArray.from_arrays, np.append(0, has_value.sum(axis=2).cumsum()).astype(np.int32))
    of_worst = {"observed": observed, "expected": expected, "errors": error}
    return {"kpis": listed(pa.array(scope.kpis).take(worst[has_value]))} | {
        name: listed(np.take_along_axis(cells, worst, axis=2)[has_value]) for name, cells in of_worst.items()
    }


def _nan_score(name: str) -> float:
    """What is stored where a detector's or a view's score is not a number."""
    spec = DETECTORS.get(name)
    if spec is None or spec.nan_score is None:
        return SILENT_SCORE
    return spec.nan_score


def _finite(score: np.ndarray, alarming: float) -> pa.Array:
    return pa.array(np.where(np.isfinite(score), score, alarming).astype(np.float64).ravel())
