"""A simulated network, and the record of the faults injected into it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ml.series.grid import DAY_S, Floats, Grid
from ml.simulation.faults import KINDS, Fault, inject, take_over
from ml.simulation.traffic import CELLS_PER_SITE, COUNTERS, QUALITY_COUNTERS, Traffic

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

    def with_fault(
        self, kind: str, nes: Sequence[str], bins: range, strength: float = 1.0, taken_over: float = 0.0
    ) -> "Network":
        """A copy with one more fault. A `strength` below 1 makes it milder, if its kind has degrees.

        The other cells of their sites take over the share `taken_over` of the traffic that these NEs lose.
        """
        return self._with([(kind, nes, bins)], strength, taken_over)

    def with_daily_fault(
        self, kind: str, nes: Sequence[str], days: range, hours: range, strength: float = 1.0, taken_over: float = 0.0
    ) -> "Network":
        """A copy in which the fault comes in those local hours of each day, and is recorded each time."""
        span = self.grid.bins(days)
        struck = np.isin(self.grid.second_of_day(span) // _HOUR_S, hours)
        edges = span.start + np.flatnonzero(np.diff(struck, prepend=False, append=False))
        return self._with([(kind, nes, range(*pair)) for pair in edges.reshape(-1, 2)], strength, taken_over)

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

    def _with(
        self, plan: Iterable[tuple[str, Sequence[str], range]], strength: float, taken_over: float = 0.0
    ) -> "Network":
        if not 0 <= taken_over <= 1:
            raise ValueError(f"siblings cannot take over a share of {taken_over}; give a number from 0 to 1")
        values, faults = self.values.copy(), list(self.faults)
        for kind, nes, bins in plan:
            self._check_inside(bins)
            if not nes or not set(nes) <= set(self.nes):
                raise ValueError(f"cannot inject a fault on {nes!r}; list NEs of this network, like [{self.nes[0]!r}]")
            rows = [self.nes.index(ne) for ne in nes]
            during = values[:, bins.start - self.bins.start : bins.stop - self.bins.start]
            before = during.copy()
            rng = np.random.default_rng([bins.start, *rows])
            during[rows], counters = inject(kind, during[rows], self.counters, strength, rng)
            if taken_over:
                self._hand_to_siblings(during, taken_over * _lost(before, during), rows)
            lost = _lost(before, during)[..., self.counters.index("dl_volume")].sum()
            faults.append(Fault(kind, tuple(nes), bins, counters, self._cause(kind, rows), max(float(lost), 0.0)))
        return replace(self, values=values, faults=tuple(faults))

    def _hand_to_siblings(self, values: Floats, moved: Floats, rows: list[int]) -> None:
        for cells in self._sites_of(rows):
            if siblings := sorted(cells - set(rows)):
                values[siblings] = take_over(values[siblings], moved[sorted(cells)].sum(axis=0), self.counters)

    def _cause(self, kind: str, rows: list[int]) -> str | None:
        whole_sites = sum(cells <= set(rows) for cells in self._sites_of(rows))
        if KINDS[kind].cause == "cell_down" and whole_sites:
            return "site_down" if whole_sites == 1 else "area_down"
        return KINDS[kind].cause

    def _sites_of(self, rows: list[int]) -> list[set[int]]:
        """The rows of each site that has one of these."""
        sites = sorted({self.inventory[row]["site"] for row in rows})
        return [{row for row, place in enumerate(self.inventory) if place["site"] == site} for site in sites]

    def _check_inside(self, bins: range) -> None:
        if bins.step != 1 or not self.bins.start <= bins.start < bins.stop <= self.bins.stop:
            raise ValueError(f"cannot inject a fault in bins {bins}; give consecutive grid bins within {self.bins}")


def _lost(before: Floats, after: Floats) -> Floats:
    return np.nan_to_num(before) - np.nan_to_num(after)


def simulate(grid: Grid, days: range, sites: int, seed: int, quality: bool = False) -> Network:
    """A healthy network of three cells a site. More sites leave the first ones as they were.

    With `quality` the cells also report user throughput and uplink noise.
    """
    if sites < 1 or not days or days.step != 1:
        raise ValueError(f"cannot simulate {sites} sites over days {days}; give a site or more, and consecutive days")
    traffic = Traffic(grid, days, seed)
    nes: list[str] = []
    inventory: list[dict[str, str]] = []
    counters = COUNTERS + QUALITY_COUNTERS if quality else COUNTERS
    values = np.empty((sites, CELLS_PER_SITE, len(grid.bins(days)), len(counters)))
    for site in range(sites):
        cells, rows, counted = traffic.site(site)
        values[site] = np.dstack([counted, traffic.quality(site, counted)]) if quality else counted
        nes += cells
        inventory += rows
    return Network(nes, inventory, counters, values.reshape(len(nes), -1, len(counters)), (), grid, days)
