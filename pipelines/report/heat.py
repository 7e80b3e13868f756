"""The fleet's scores by NE and time, pooled by their maximum to what a screen can show."""

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ml.alarms.policy import SILENT_SCORE
from ml.series.grid import DAY_S
from pipelines.config.days import seconds
from pipelines.lake.arrays import positions, to_floats
from pipelines.lake.tables import SCORES
from pipelines.report.domain import DomainView
from pipelines.report.plots import heat_picture
from pipelines.report.window import Window

_MOST_COLUMNS = 144
_NAMED_ROWS, _WORST_ROWS = 60, 15
# In pixels: a named row, and all the rows of a large fleet together.
_ROW_HEIGHT, _FLEET_HEIGHT = 16, 480
_MOST_BANDS = 24


class Band(NamedTuple):
    """Rows under one label."""

    label: str
    height: int
    picture: str


class Heat(NamedTuple):
    fleet: list[Band]
    nes_per_row: int
    worst: list[Band]
    """Only where the fleet's rows have no room for names."""


def fleet_heat(view: DomainView, window: Window) -> Heat:
    nes = sorted(view.nes, key=lambda ne: [*map(_by_number, [*view.lineage(ne, window.stop_s)[::-1], ne])])
    excess, silent = _pool(view, nes, window)

    def band(label: str, rows: list[int], height: int, per_row: int = 1) -> Band:
        firsts = np.arange(0, len(rows), per_row)
        pooled = np.fmax.reduceat(excess[rows], firsts), np.logical_or.reduceat(silent[rows], firsts)
        return Band(label, height, heat_picture(*pooled))

    if len(nes) <= _NAMED_ROWS:
        return Heat([band(ne, [row], _ROW_HEIGHT) for row, ne in enumerate(nes)], 1, [])
    widest = [(view.lineage(ne, window.stop_s) or [""])[-1] for ne in nes]
    groups = [(name, list(rows)) for name, rows in groupby(range(len(nes)), widest.__getitem__)]
    if not 1 < len(groups) <= _MOST_BANDS:
        parts = np.array_split(np.arange(len(nes)), min(len(nes) // 8, _MOST_BANDS))
        groups = [(f"{widest[part[0]] if len(groups) > 1 else nes[part[0]]} …", part.tolist()) for part in parts]
    per_row = -(-3 * len(nes) // _FLEET_HEIGHT)
    fleet = [band(name, rows, max(3 * -(-len(rows) // per_row), _ROW_HEIGHT), per_row) for name, rows in groups]
    badness = np.log1p(np.where(excess >= 1, excess, 0).clip(max=8)).sum(axis=1)
    worst = [row for row in np.argsort(-badness, kind="stable")[:_WORST_ROWS].tolist() if badness[row]]
    return Heat(fleet, per_row, [band(nes[row], [row], _ROW_HEIGHT) for row in worst])


def _by_number(name: str) -> str:
    """Puts region2 before region10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _pool(view: DomainView, nes: list[str], window: Window) -> tuple[np.ndarray, np.ndarray]:
    """`(ne, column)`: the highest score over its threshold, NaN without one; and whether it was missed in silence."""
    span_s, names = window.stop_s - window.start_s, pa.array(nes, pa.string())
    columns = min(-(-span_s // view.work.grid.period_s), _MOST_COLUMNS)
    excess, silent = np.full((len(nes), columns), np.nan, np.float32), np.zeros((len(nes), columns), dtype=bool)
    scores = view.work.table(SCORES).snapshot.between(window.start_s, window.stop_s)
    for batch in scores.batches(["ne", "time", "score", "silent"], sorted(nes)):
        time_s, score = seconds(batch["time"]), to_floats(batch["score"])
        cells = positions(batch["ne"], names), (time_s - window.start_s) * columns // span_s
        np.fmax.at(excess, cells, (score / view.threshold(int(time_s[0]) // DAY_S)).astype(np.float32))
        np.logical_or.at(silent, cells, np.logical_and(to_floats(batch["silent"]), score >= SILENT_SCORE))
    return excess, silent
