"""A simulated fleet's exports at any size: the simulated radio network's counters, repeated with noise of their own."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

from ml.series.grid import Grid
from ml.simulation import simulate
from pipelines.config.days import timestamps, to_date

GRID, FIRST_DAY = Grid(900), 20_000
_MODEL_SITES = 100


@dataclass(frozen=True)
class Fleet:
    folder: Path
    nes: int
    counters: int = 40

    def configure(self, until_day=None, settings=""):
        (self.folder / "exports").mkdir(parents=True, exist_ok=True)
        cells = (f"cell{ne:06},site{ne // 3},region{ne // 300},L{800 * (ne % 3 + 1)}\n" for ne in range(self.nes))
        (self.folder / "cells.csv").write_text("ne,site,region,band\n" + "".join(cells))
        train = f"    train: {{until: {to_date(FIRST_DAY + until_day)}}}\n" if until_day else ""
        (self.folder / "kpiwatch.yaml").write_text(
            f"{settings}domains:\n  ran:\n    period: 15min\n    start: {to_date(FIRST_DAY)}\n{train}"
            "    source: {path: exports, time: time, ne: ne}\n    context: {path: cells.csv, parents: [site, region]}\n"
        )
        return self

    def write(self, day, bins=range(96), suffix="parquet"):
        """One file, in time order. History is Parquet, which is quicker to make."""
        week = FIRST_DAY + day // 7 * 7
        network = simulate(GRID, range(week, week + 7), _MODEL_SITES, seed=0).values
        model = network[:, day % 7 * 96 :][:, bins].transpose(2, 1, 0)[:-1]
        rng, cell = np.random.default_rng([day, bins.start]), np.arange(self.nes) % len(network)
        size = np.random.default_rng(0).lognormal(0, 0.3, self.nes)
        load = size * rng.lognormal(0, 0.06, (len(bins), self.nes))
        columns = {
            "time": timestamps(GRID.start_s((FIRST_DAY + day) * 96 + np.repeat(bins, self.nes))).cast(
                pa.timestamp("s")
            ),
            "ne": pa.array([f"cell{ne:06}" for ne in range(self.nes)]).take(np.tile(np.arange(self.nes), len(bins))),
        }
        for number in range(self.counters):
            if number % len(model) == 0:
                family = load * rng.lognormal(0, 0.04, load.shape) * (1 + number / 7)
            columns[f"c{number:03}"] = (model[number % len(model)][:, cell] * family).round().astype(np.int64).ravel()
        path = self.folder / "exports" / f"{day:03}-{bins.start:02}.{suffix}"
        (csv.write_csv if suffix == "csv" else pq.write_table)(pa.table(columns), path)
