"""The `scores` table. Each task scores its shard's due bins and writes its own files."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from ml.alarms.blame import worst_kpis
from ml.settings import VIEW_NAMES
from pipelines.dense import Mask, from_floats, write_dense
from pipelines.ingest.meaning import watched
from pipelines.lake.snapshot import DataFile
from pipelines.lake.spans import digest
from pipelines.lake.tables import REAL, SCORES
from pipelines.refresh import Recipe, refresh
from pipelines.scoring import Scoring, Shard
from pipelines.series import cut
from pipelines.work import Outcome, Work

# Above any score of an NE that reports, short of errors in the billions.
SILENT_SCORE = 1000.0


def build_scores(work: Work, days: range) -> Outcome:
    scoring, grid = Scoring(work, days), work.grid
    census, newest, settled_s = scoring.census, scoring.versions[-1], int(grid.start_s(work.settled_bin))
    changed = {"watch": bool(work.domain.watch) and set(watched(work)) != set(newest.reading.kpis)}
    changed["detectors"] = set(work.domain.detectors) != set(newest.detectors)
    for setting in filter(changed.get, changed):
        work.log.warning(f"`{setting}` has changed since the model was trained. Launch the job {work.name}_retrain.")

    def stamp(day: int, until_s: int) -> int:
        return digest(scoring.stamp(day, int(grid.bin_at(until_s))), min(until_s, settled_s))

    def task(shard: Shard) -> Callable[[], list[DataFile]]:
        return partial(_write_shard, shard, census.expected(shard.nes, shard.stretch.bins), work.settled_bin)

    names = dict.fromkeys([*(name for version in scoring.versions for name in version.detectors), *VIEW_NAMES])
    fields = [pa.field(f"score_{name}", REAL) for name in names]
    recipe = Recipe(fields, stamp, partial(scoring.run, task=task), scoring.group, settled_s)
    return refresh(work, work.table(SCORES), days, census.due, recipe)


def _write_shard(shard: Shard, expected: Mask, settled_bin: int) -> list[DataFile]:
    version, model, files = shard.version, shard.version.load(), []
    for stretch, series, loaded in shard.spans():
        scores, bins = model.score(series), stretch.bins
        observed = series.values[:, series.lead :]
        silent = np.isnan(observed).all(axis=2)
        due = cut(loaded.reported, loaded.bins, bins) | cut(expected, shard.stretch.bins, bins)
        overdue = due & ~cut(loaded.excused, loaded.bins, bins) & (np.asarray(bins) < settled_bin)

        worst, has_value = worst_kpis(scores.error)
        listed = partial(pa.ListArray.from_arrays, np.append(0, has_value.sum(axis=2).cumsum()).astype(np.int32))
        of_worst: dict[str, np.ndarray] = {"observed": observed, "expected": scores.expected, "errors": scores.error}
        columns = {
            "score": _finite(scores.score, SILENT_SCORE),
            "silent": pa.array(silent.ravel()),
            "kpis": listed(pa.array(version.reading.kpis).take(worst[has_value])),
            **{name: listed(np.take_along_axis(cells, worst, axis=2)[has_value]) for name, cells in of_worst.items()},
            "worst_error": from_floats(np.where(np.isfinite(scores.score), scores.worst_error, np.nan).ravel()),
            "confidence": from_floats(scores.confidence.ravel()),
            "unstable": pa.array(np.repeat(series.unstable, len(bins))),
            "outage_kind": pa.array(scores.kind.ravel(), mask=scores.kind.ravel() < 0),
            "model_version": pa.repeat(version.number, silent.size),
            "in_sample": pa.repeat(stretch.days.start < version.reading.in_sample_until, silent.size),
            **{
                f"score_{name}": _finite(score, 1.0 if name == "faro" else SILENT_SCORE)
                for name, score in scores.by_detector.items()
            },
        }
        files += write_dense(stretch, shard.nes, ~silent | overdue, columns)
    return files


def _finite(score: np.ndarray, alarming: float) -> pa.Array:
    return pa.array(np.where(np.isfinite(score), score, alarming).astype(np.float64).ravel())
