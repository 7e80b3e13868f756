"""The `forecasts` table. A forecast is issued every `horizon` bins, so each bin has one."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pipelines.config.days import timestamps
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import from_floats, write_arrays
from pipelines.lake.snapshot import DataFile
from pipelines.lake.staleness import Basis, Recipe, Stretch
from pipelines.lake.tables import FORECASTS, SINGLE
from pipelines.models.scope import Scope
from pipelines.models.versions import serving, usable_versions
from pipelines.runtime.refresh import refresh
from pipelines.runtime.work import Outcome, Work
from pipelines.scoring.shards import Scoring, Shard

if TYPE_CHECKING:
    from ml.model.forecast import Forecast

_VERSION = 1
_PREFIXES = ("low", "forecast", "high")


def forecast_reach(work: Work, days: range) -> tuple[range, range]:
    """The days to build for a run of `days`, and the bins that have a forecast by now."""
    elements = Elements.load(work)
    due = elements.due
    horizon = serving(usable_versions(work), due.stop // work.grid.per_day).horizon or 1
    return elements.with_next_day(days), range(due.start, (due.stop // horizon + 1) * horizon)


def build_forecasts(work: Work, days: range) -> Outcome:
    if not any(version.horizon for version in usable_versions(work)):
        return Outcome()
    table = work.table(FORECASTS)
    days, reach = forecast_reach(work, days)
    scoring, grid = Scoring(work), work.grid

    def basis(bins: range) -> Basis:
        horizon = serving(scoring.versions, bins.start // grid.per_day).horizon or 0
        return scoring.basis(_VERSION, range(bins.start, bins.stop - horizon))

    def compute(stretch: Stretch) -> list[DataFile]:
        forecasts = serving(scoring.versions, stretch.days.start).horizon
        return scoring.run(stretch, lambda shard: partial(_write_shard, shard)) if forecasts else []

    kpis = dict.fromkeys(kpi for version in scoring.versions for kpi in version.scope.columns)
    fields = [pa.field(f"{prefix}_{kpi}", SINGLE) for kpi in kpis for prefix in _PREFIXES]
    return refresh(work, table, days, reach, Recipe(fields, basis, compute, scoring.group))


def _worst(scope: Scope, made: "Forecast") -> dict[str, pa.Array]:
    """The operator has no name for a ratio that was found, so it speaks through its successes."""
    plain = len(scope.columns)
    parts, wholes = np.array([*([index, index] for index in range(plain)), *scope.ratios]).T

    def of(cells: np.ndarray, kpi: np.ndarray) -> np.ndarray:
        return np.take_along_axis(cells, kpi[..., None], 2).ravel()

    attempts = np.where(made.worst.ravel() < plain, 1, of(made.median, wholes[made.worst]))
    return {
        "kpi": pa.array(scope.kpis).take(parts[made.worst].ravel()),
        "value": from_floats(of(made.median, made.worst) * attempts),
        "normal": from_floats(of(made.normal, made.worst) * attempts),
    }


def _write_shard(shard: Shard) -> list[DataFile]:
    from ml.model.forecast import forecast

    version, kpis, files = shard.version, shard.version.scope.kpis, []
    for stretch, series, _ in shard.spans(with_features=False):
        made, bins = forecast(version.load(), series), np.asarray(stretch.bins)
        issued_s = stretch.grid.start_s(bins - bins % (version.horizon or 1))
        columns = {
            "issued_at": timestamps(np.tile(issued_s, len(series))),
            "score_usad": from_floats(made.score.ravel()),
            **_worst(version.scope, made),
            "model_version": pa.repeat(version.number, made.score.size),
        }
        for prefix, cells in zip(_PREFIXES, (made.low, made.median, made.high), strict=True):
            by_kpi = np.ascontiguousarray(cells.reshape(-1, len(kpis)).T)
            columns |= {
                f"{prefix}_{kpi}": from_floats(column)
                for kpi, column in zip(version.scope.columns, by_kpi, strict=False)
            }
        files += write_arrays(stretch, shard.nes, ~np.isnan(made.score), columns)
    return files
