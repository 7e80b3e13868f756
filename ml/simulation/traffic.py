"""What the cells of a healthy site report."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ml.series.grid import Floats, Grid, Ints

# Events per bin, but for volumes (MB per bin), users (the mean connected) and the last two (percent).
COUNTERS = (
    "rrc_att",
    "rrc_succ",
    "erab_att",
    "erab_succ",
    "erab_drop",
    "ho_att",
    "ho_succ",
    "dl_volume",
    "ul_volume",
    "users",
    "prb_util",
    "availability",
)
# Reported only on request: a user's mean rate in Mbit/s, and the uplink's noise and interference in dBm.
QUALITY_COUNTERS = ("dl_throughput", "ul_noise")
CELLS_PER_SITE = 3

_SITES_PER_REGION = 5
_VENDORS = ("alpha", "beta")
_BANDS = ("L800", "L1800", "L2600")
_NIGHT_LOAD = 0.12
_CONNECTION_S = 40
_SESSION_MB = 1.5
_PEAK_MBIT_S = 45
_NOISE_FLOOR_DBM = -118


@dataclass(frozen=True)
class _CellType:
    busy_attempts_per_hour: float
    handovers_per_session: float
    failure_rate: float
    # Each hump of the day is (local hour, width in hours, height).
    workday: tuple[tuple[float, float, float], ...]
    weekend: tuple[tuple[float, float, float], ...]


_CELL_TYPES = {
    "business": _CellType(6000, 0.35, 0.004, ((10.5, 2.0, 0.8), (15.0, 2.2, 0.8)), ((14.0, 3.5, 0.25),)),
    "residential": _CellType(
        3500, 0.2, 0.006, ((7.5, 1.2, 0.3), (14.0, 3.5, 0.35), (20.5, 2.2, 0.85)), ((13.0, 3.2, 0.7), (21.0, 2.3, 0.8))
    ),
    "rural": _CellType(500, 0.1, 0.012, ((11.0, 3.2, 0.55), (18.5, 2.6, 0.7)), ((12.0, 3.0, 0.75), (18.5, 2.8, 0.8))),
}


class Traffic:
    """Makes one site at a time, so that a site is the same however many others there are."""

    def __init__(self, grid: Grid, days: range, seed: int) -> None:
        bins = grid.bins(days)
        hour = (grid.second_of_day(bins) + grid.period_s / 2) / 3600
        # The weekend starts and ends in the small hours, when its shape and a workday's nearly agree.
        weekend = (grid.weekday(bins) - (hour < 3)) % 7 >= 5
        self._rhythms = {
            name: np.where(weekend, _day_shape(hour, kind.weekend), _day_shape(hour, kind.workday))
            for name, kind in _CELL_TYPES.items()
        }
        self._period_s = grid.period_s
        self._bin_count = len(bins)
        self._seed = seed

    def site(self, number: int) -> tuple[list[str], list[dict[str, str]], Floats]:
        """The cells' names, their inventory rows, and their values: `(cell, bin, counter)`."""
        rng = np.random.default_rng([self._seed, number])
        # In rotation, so that three sites already hold every type.
        cell_type = list(_CELL_TYPES)[number % len(_CELL_TYPES)]
        region = number // _SITES_PER_REGION
        site = f"S{number + 1:04}"
        place = {
            "site": site,
            "region": f"R{region + 1:02}",
            "cell_type": cell_type,
            "vendor": _VENDORS[region % len(_VENDORS)],
            "latitude": f"{48 + region // 20 % 100 * 0.2 + rng.uniform(0, 0.2):.5f}",
            "longitude": f"{8 + region % 20 * 0.3 + rng.uniform(0, 0.3):.5f}",
        }
        bands = rng.integers(2 if cell_type == "rural" else len(_BANDS), size=CELLS_PER_SITE)
        nes = [f"{site}-{cell + 1}" for cell in range(CELLS_PER_SITE)]
        return nes, [place | {"band": _BANDS[band]} for band in bands], self._values(cell_type, bands, rng)

    def quality(self, number: int, values: Floats) -> Floats:
        """The `QUALITY_COUNTERS` that go with a site's values: `(cell, bin, counter)`."""
        # A stream of its own, so that the other counters are the same with and without these.
        rng = np.random.default_rng([self._seed, number, 1])
        sessions, utilisation = (values[..., COUNTERS.index(name)] for name in ("erab_succ", "prb_util"))
        conditions = _autocorrelated(rng, CELLS_PER_SITE, self._bin_count, 2 * 3600 / self._period_s)
        # A mean over few sessions is noisy.
        chance = rng.standard_normal(sessions.shape) * 0.8 / np.sqrt(np.maximum(sessions, 1))
        peak = _PEAK_MBIT_S * rng.lognormal(0, 0.3, (CELLS_PER_SITE, 1))
        throughput = peak * share_of_peak_rate(utilisation) * np.exp(0.08 * conditions + chance)
        floor = rng.normal(_NOISE_FLOOR_DBM, 1.5, (CELLS_PER_SITE, 1))
        noise = floor + 0.04 * utilisation - 0.4 * conditions + rng.normal(0, 0.4, sessions.shape)
        return np.stack([np.where(sessions > 0, throughput, np.nan), noise], axis=-1).round(3)

    def _values(self, cell_type: str, bands: Ints, rng: np.random.Generator) -> Floats:
        kind = _CELL_TYPES[cell_type]
        hours = self._period_s / 3600

        def trait(spread: float) -> Floats:
            return rng.lognormal(0, spread, (CELLS_PER_SITE, 1))

        def wander(spread: float, memory_h: float, rows: int = CELLS_PER_SITE) -> Floats:
            return np.exp(spread * _autocorrelated(rng, rows, self._bin_count, memory_h / hours))

        busy = kind.busy_attempts_per_hour * hours * rng.lognormal(0, 0.4) * trait(0.35)
        load = self._rhythms[cell_type] * wander(0.07, 3, rows=1) * wander(0.06, 1)
        # Radio conditions move all failure rates together, and a loaded cell fails more.
        failure = kind.failure_rate * trait(0.3) * wander(0.15, 2) * (0.7 + 0.6 * load)

        rrc_att = rng.poisson(busy * load)
        rrc_succ = rng.binomial(rrc_att, 1 - failure)
        # Some connections only signal, and ask for no bearer.
        erab_att = rng.binomial(rrc_succ, 0.92)
        erab_succ = rng.binomial(erab_att, 1 - 0.5 * failure)
        ho_att = rng.poisson(erab_succ * kind.handovers_per_session * trait(0.25))
        # Higher bands are wider, so their sessions carry more.
        session_mb = _SESSION_MB * (0.7 + 0.3 * bands[:, None]) * trait(0.15)
        # A sum of skewed session sizes: lumpy in a quiet cell, smooth in a busy one.
        dl_volume = rng.gamma(0.5 * erab_succ, session_mb * wander(0.05, 1) / 0.5)
        uplink_share = 0.11 * trait(0.15) * wander(0.05, 1)
        ul_volume = uplink_share * (0.7 * dl_volume + 0.3 * rng.gamma(erab_succ, session_mb))
        # Capacity is planned on the busy hour, which uses about half of it.
        offered = dl_volume / (busy * session_mb * 1.3 * trait(0.2)) * wander(0.03, 1)
        columns: dict[str, NDArray[np.number]] = {
            "rrc_att": rrc_att,
            "rrc_succ": rrc_succ,
            "erab_att": erab_att,
            "erab_succ": erab_succ,
            "erab_drop": rng.binomial(erab_succ, 0.8 * failure),
            "ho_att": ho_att,
            "ho_succ": rng.binomial(ho_att, 1 - 2 * failure),
            "dl_volume": dl_volume.round(3),
            "ul_volume": ul_volume.round(3),
            "users": (rrc_succ * _CONNECTION_S / self._period_s * trait(0.1) * wander(0.04, 0.5)).round(2),
            "prb_util": (100 * (1 - np.exp(-offered))).round(2),
            "availability": np.full(load.shape, 100.0),
        }
        return np.stack([columns[name] for name in COUNTERS], axis=-1, dtype=np.float64)


def share_of_peak_rate(prb_util: Floats) -> Floats:
    """Users share the air, so each gets about what is idle."""
    return 1 - 0.9 * prb_util / 100


def _day_shape(hour: Floats, humps: tuple[tuple[float, float, float], ...]) -> Floats:
    shape = np.full(hour.shape, _NIGHT_LOAD)
    for centre, width, height in humps:
        hours_away = (hour - centre + 12) % 24 - 12
        shape += height * np.exp(-0.5 * (hours_away / width) ** 2)
    return shape


def _autocorrelated(rng: np.random.Generator, rows: int, bin_count: int, memory_bins: float) -> Floats:
    """Stationary AR(1) noise of unit variance: `(row, bin)`."""
    carry = np.exp(-1 / memory_bins)
    noise = rng.standard_normal((rows, bin_count))
    noise[:, 1:] *= np.sqrt(1 - carry**2)
    # The recurrence as a scan that doubles its reach: a few array passes, not a Python step per bin.
    reach = 1
    while reach < bin_count and carry > 1e-9:
        noise[:, reach:] += carry * noise[:, :-reach]
        reach, carry = 2 * reach, carry**2
    return noise
