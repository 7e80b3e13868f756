"""Features at a bounded, seeded sample of bins. Its size follows neither the fleet nor the length of the history."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.features.catalogue import WEEKDAY, Feature
from ml.series.grid import Floats, Ints
from pipelines.feed.exclusions import Exclusions
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import read_arrays
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.tables import COUNTERS
from pipelines.runtime.work import Work

# Few enough that Arrow still tests each name against a row group's statistics, and skips the rest of the fleet.
NES = 32
_ROWS_PER_NE = 64
_DAYS = 7
_VALUES_PER_READ = 4_000_000


@dataclass(frozen=True)
class Sampler:
    work: Work
    counters: Snapshot
    excluded: Exclusions
    window: int
    days: list[int]
    nes: list[str]
    """All that were due on those days, shuffled: any first few are a fair sample."""

    @classmethod
    def of_days(cls, work: Work, elements: Elements, days: Sequence[int], window: int) -> "Sampler":
        grid, rng = work.grid, np.random.default_rng(0)
        counters = work.table(COUNTERS).snapshot
        count = min(len(days), max(_DAYS, grid.days_holding(_ROWS_PER_NE)))
        # One from each stretch of the days, so that the newest NEs are seen too.
        picked = [int(rng.choice(stretch)) for stretch in np.array_split(days, count)]
        nes = elements.nes_before((picked[-1] + 1) * grid.per_day)
        shuffled = [nes[index] for index in rng.permutation(len(nes))]
        return cls(work, counters, Exclusions.load(work, elements), window, picked, shuffled)

    def draw(self, nes: Sequence[str], features: Sequence[Feature]) -> tuple[Floats, Ints]:
        """Values `(feature, row)` at reported bins, and each row's place in `nes`, which is sorted."""
        from ml.features.compute import compute_features

        grid, rng = self.work.grid, np.random.default_rng(0)
        names = list(dict.fromkeys(feature.counter for feature in features if feature.counter))
        lead = max(feature.history_bins(self.window) for feature in features)
        # A small fleet gives more rows for each NE.
        per_ne_day = -(-_ROWS_PER_NE * max(NES, len(nes)) // (len(nes) * len(self.days)))
        values_per_ne = (grid.per_day + (lead + 1) * (per_ne_day + 1)) * max(len(names), 1)
        at_once = min(NES, max(1, _VALUES_PER_READ // values_per_ne))
        parts, owners = [], []
        for day in self.days:
            held = range(day * grid.per_day - lead, (day + 1) * grid.per_day)
            for first in range(0, len(nes), at_once):
                some = nes[first : first + at_once]
                values, reported = read_arrays(self.counters, grid, some, held, names)
                self.excluded.hide(values, some, held, names)
                drawn = [rng.permutation(np.flatnonzero(own))[:per_ne_day] for own in reported[:, lead:]]
                ne, start = np.repeat(np.arange(len(some)), list(map(len, drawn))), np.concatenate(drawn)
                # Each window goes in as an NE of its own, which skips the bins between them.
                windows = values[ne[:, None], start[:, None] + np.arange(lead + 1)]
                computed = compute_features(
                    windows, names, features, self.window, lead, np.zeros(lead + 1, int), period_s=grid.period_s
                )[..., 0]
                computed[[feature.statistic == WEEKDAY for feature in features]] = grid.weekday(start + held[lead])
                parts.append(computed)
                owners.append(first + ne)
        return np.hstack(parts), np.concatenate(owners)
