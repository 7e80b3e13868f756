"""A simulated network, and the record of the faults injected into it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ml.series.grid import DAY_S, Floats, Grid
from ml.simulation.faults import Fault, inject
from ml.simulation.traffic import CELLS_PER_SITE, COUNTERS, Traffic

_HOUR_S = 3600
_DAYTIME_KINDS = ("sleeping", "setup_failures", "traffic_drop", "spike")


@dataclass(frozen=True, eq=False)
class Network:
    """`values` is `(ne, bin, counter)` over `grid.bins(days)`; an NE's bin that is all NaN was not reported."""

    nes: list[str]
    inventory: list[dict[str, str]]
    counters: tuple[str, ...]
    values: Floats
    faults: tuple[Fault, ...]
    grid: Grid
    days: range

    @property
    def bins(self) -> range:
        return self.grid.bins(self.days)

    def with_fault(self, kind: str, nes: Sequence[str], bins: range, strength: float = 1.0) -> "Network":
        """A copy with one more fault. A `strength` below 1 makes it milder, if its kind has degrees."""
        return self._with([(kind, nes, bins)], strength)

    def with_some_faults(self, days: range, seed: int) -> "Network":
        """A copy with six faults of a few hours in those days, no two on one NE.

        One is a whole site gone dead. One is a cell silent across midnight UTC, where partitions meet, provided
        `days` holds two or more. The rest start in local working hours. Fewer than three sites get fewer faults.
        """
        rng = np.random.default_rng(seed)
        span = self.grid.bins(days)
        self._check_inside(span)
        period_s = self.grid.period_s
        # Coarse bins may all start outside working hours.
        second = self.grid.second_of_day(span)
        working = (second >= 9 * _HOUR_S) & (second <= 16 * _HOUR_S) | (period_s > DAY_S // 4)

        def length() -> int:
            return min(max(2, int(rng.uniform(2, 4) * _HOUR_S / period_s)), len(span))

        def daytime() -> range:
            count = length()
            start = span.start + int(rng.choice(np.flatnonzero(working[: len(span) - count + 1])))
            return range(start, start + count)

        def overnight() -> range:
            count = length()
            start = int(rng.integers(days.start + 1, days.stop)) * self.grid.per_day - count // 2
            return range(start, start + count)

        site = self.inventory[rng.integers(len(self.nes))]["site"]
        down = [ne for ne, row in zip(self.nes, self.inventory, strict=True) if row["site"] == site]
        others = [self.nes[i] for i in rng.permutation(len(self.nes)) if self.nes[i] not in down]
        plan = [("dead", down, daytime())]
        for kind, ne in zip(("silent", *_DAYTIME_KINDS), others, strict=False):
            plan.append((kind, [ne], overnight() if kind == "silent" and len(days) > 1 else daytime()))
        return self._with(sorted(plan, key=lambda fault: fault[2].start), strength=1.0)

    def _with(self, plan: Iterable[tuple[str, Sequence[str], range]], strength: float) -> "Network":
        values, faults = self.values.copy(), list(self.faults)
        for kind, nes, bins in plan:
            self._check_inside(bins)
            if not nes or not set(nes) <= set(self.nes):
                raise ValueError(f"cannot inject a fault on {nes!r}; list NEs of this network, like [{self.nes[0]!r}]")
            rows = [self.nes.index(ne) for ne in nes]
            during = slice(bins.start - self.bins.start, bins.stop - self.bins.start)
            values[rows, during], counters = inject(kind, values[rows, during], strength)
            faults.append(Fault(kind, tuple(nes), bins, counters))
        return replace(self, values=values, faults=tuple(faults))

    def _check_inside(self, bins: range) -> None:
        if bins.step != 1 or not self.bins.start <= bins.start < bins.stop <= self.bins.stop:
            raise ValueError(f"cannot inject a fault in bins {bins}; give consecutive grid bins within {self.bins}")


def simulate(grid: Grid, days: range, sites: int, seed: int) -> Network:
    """A healthy network of three cells a site. More sites leave the first ones as they were."""
    if sites < 1 or not days or days.step != 1:
        raise ValueError(f"cannot simulate {sites} sites over days {days}; give a site or more, and consecutive days")
    traffic = Traffic(grid, days, seed)
    nes: list[str] = []
    inventory: list[dict[str, str]] = []
    values = np.empty((sites, CELLS_PER_SITE, len(grid.bins(days)), len(COUNTERS)))
    for site in range(sites):
        cells, rows, values[site] = traffic.site(site)
        nes += cells
        inventory += rows
    return Network(nes, inventory, COUNTERS, values.reshape(len(nes), -1, len(COUNTERS)), (), grid, days)
