"""Small made-up fleets as `Series`, and models trained on them."""

from dataclasses import replace

import numpy as np

from ml.features.catalogue import Feature
from ml.features.compute import compute_features
from ml.model.settings import ModelSettings
from ml.normals.fit import fit_normal
from ml.series.grid import Grid
from ml.series.series import Normal, Series
from ml.settings import DETECTOR_NAMES
from ml.training.fit import Sample, fit_model

HOURLY = Grid(3600)
FIRST_DAY = 20_000
# By kind of cell: the busy hour, and the level of each KPI.
KINDS = {"office": (11, [100, 40, 60, 20]), "home": (20, [60, 90, 30, 50]), "road": (7, [30, 50, 100, 80])}


def fleet(seed, nes=12, days=12, grid=HOURLY):
    """Values (ne, bin, kpi) and context of cells whose rhythm and mix go by kind, and whose size by latitude."""
    rng = np.random.default_rng(seed)
    hours = np.arange(days * grid.per_day) * grid.period_s / 3600
    values, context = [], []
    for ne in range(nes):
        kind, north = list(KINDS)[ne % 3], rng.uniform(-1, 1)
        busy_hour, levels = KINDS[kind]
        load = (1 + 0.5 * np.cos(2 * np.pi * (hours - busy_hour) / 24)) * (1 + 0.2 * north)
        load *= rng.normal(1, 0.05, len(hours))
        values.append(load[:, None] * levels * rng.normal(1, 0.03, (len(hours), 4)))
        context.append({"name": f"{seed}-{ne}", "kind": kind, "latitude": f"{60 + north:.4f}"})
    return np.array(values), context


def names(values):
    kpis = [f"kpi_{kpi}" for kpi in range(values.shape[2])]
    return kpis, [Feature(statistic, kpi) for statistic in ("mean", "std") for kpi in kpis]


def series_of(values, context, grid=HOURLY, days=None, look_ahead_days=0):
    """A row for each NE and day, day after day. `days` count from the first of the values."""
    per_day, lead, nes = grid.per_day, ModelSettings().lead_bins(grid), len(values)
    held = range(FIRST_DAY, FIRST_DAY + values.shape[1] // per_day)
    features = compute_features(values, *names(values), 8, 0, np.zeros(values.shape[1], int)).transpose(1, 2, 0)
    padded = [np.pad(a, ((0, 0), (lead + per_day, 0), (0, 0)), constant_values=np.nan) for a in (values, features)]
    days = range(len(held)) if days is None else days
    cut = [np.concatenate([a[:, (d + 1) * per_day : (d + 2) * per_day + lead] for d in days]) for a in padded]
    normals = [
        fit_normal(
            values,
            padded[1][:, d * per_day :][:, lead : lead + per_day],
            grid,
            held,
            held[d],
            held[0] + look_ahead_days,
        )
        for d in days
    ]
    day = np.repeat([held[d] for d in days], nes)
    grain, holiday = np.zeros(cut[0].shape, dtype=np.float32), np.zeros(cut[0].shape[:2], dtype=bool)
    rows = day, day * per_day - lead, lead, context * len(days), day < 0
    return Series(*cut, grain, holiday, Normal.joined(normals), *rows, np.zeros(values.shape[2], np.float32), grid)


def sample_of(values, context, grid, days):
    series = series_of(values, context, grid, days, values.shape[1] // grid.per_day)
    return Sample(series, np.zeros(series.values.shape[:2], dtype=np.int64), *names(values), 8)


def train(values, context, grid=HOURLY, validation_days=2, detectors=DETECTOR_NAMES, **settings):
    days = range(values.shape[1] // grid.per_day)
    parts = (sample_of(values, context, grid, part) for part in (days[:-validation_days], days[-validation_days:]))
    return fit_model(*parts, detectors, ModelSettings(**{"steps": 20, "device": "cpu", **settings}), lambda _: None)


def changed(series, at, value):
    values = series.values.copy()
    values[at] = value
    return replace(series, values=values)
