"""The `warnings` table: forecasts that turn abnormal, for NEs that have been neither warned of nor abnormal lately."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms.policy import WARNING_QUIET_S
from ml.series.grid import DAY_S
from pipelines.alarms.thresholds import in_force
from pipelines.config.days import seconds
from pipelines.lake.arrays import positions
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.spans import Span
from pipelines.lake.staleness import Basis, Recipe, Stretch
from pipelines.lake.tables import FORECASTS, SCORES, WARNINGS
from pipelines.runtime.refresh import refresh
from pipelines.runtime.work import Outcome, Work
from pipelines.scoring.forecasts import forecast_reach

_VERSION = 1


def build_warnings(work: Work, days: range) -> Outcome:
    table = work.table(WARNINGS)
    forecasts, scores, thresholds = work.table(FORECASTS).snapshot, work.table(SCORES).snapshot, in_force(work)
    if not forecasts.files:
        return Outcome()
    days, reach = forecast_reach(work, days)
    warn_at = {version: row.warn_at for version, row in thresholds.items()}
    raise_at = {version: row.raise_at for version, row in thresholds.items()}

    def basis(bins: range) -> Basis:
        start_s, stop_s = bins.start // work.grid.per_day * DAY_S, int(work.grid.start_s(bins.stop))
        read = [table.between(start_s - WARNING_QUIET_S, stop_s) for table in (forecasts, scores)]
        return Basis(_VERSION, read, {"warn_at": warn_at, "raise_at": raise_at})

    def of_span(target: Snapshot, span: Span) -> DataFile:
        since_s, columns = (
            span.start_s - WARNING_QUIET_S,
            ["ne", "time", "issued_at", *WARNINGS.schema.names[5:], "kpi"],
        )
        high = forecasts.between(since_s, span.stop_s).read(columns, where=_reaches("score_usad", warn_at))
        abnormal = scores.between(since_s, span.stop_s).read(["ne", "time"], where=_reaches("score", raise_at))
        high = high.sort_by([("ne", "ascending"), ("time", "ascending")])
        rows = high.filter(_is_news(high, abnormal) & (seconds(high["issued_at"]) >= span.start_s))
        return target.write(rows.rename_columns({"time": "expected_at", "issued_at": "time"}), span)

    def compute(stretch: Stretch) -> list[DataFile]:
        return [of_span(stretch.target, span) for span in stretch.spans]

    return refresh(work, table, days, reach, Recipe((), basis, compute, recalls=False))


def _reaches(column: str, levels: Mapping[int, float | None]) -> pc.Expression:
    each = ((pc.field("model_version") == v) & (pc.field(column) >= level) for v, level in levels.items() if level)
    return reduce(or_, each, pc.scalar(False))


def _is_news(high: pa.Table, abnormal: pa.Table) -> np.ndarray:
    """`high` is sorted by NE and time."""
    nes = pa.chunked_array([*high["ne"].chunks, *abnormal["ne"].chunks], pa.string()).unique()

    def keys(rows: pa.Table, time: str) -> np.ndarray:
        return positions(rows["ne"], nes) * 2**34 + seconds(rows[time])

    issued, seen = keys(high, "issued_at"), np.sort(keys(abnormal, "time"))
    calm = np.searchsorted(seen, issued) == np.searchsorted(seen, issued - WARNING_QUIET_S)
    return calm & (np.diff(issued, prepend=-(2**34)) > WARNING_QUIET_S)
