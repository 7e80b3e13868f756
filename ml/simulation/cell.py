"""The ways in which a cell's counters move together, from which faults are built."""

import numpy as np

from ml.series.grid import Floats
from ml.simulation.traffic import COUNTERS

# Counter name to `(ne, bin)`.
Columns = dict[str, Floats]

TRAFFIC = tuple(name for name in COUNTERS if name != "availability")
VOLUMES = ("dl_volume", "ul_volume")
CARRIED = (*VOLUMES, "users", "prb_util")
# Each counts a part of the next.
SESSIONS = ("erab_drop", "erab_succ", "erab_att", "rrc_succ", "rrc_att")
HANDOVERS = ("ho_succ", "ho_att")


def scaled(cell: Columns, names: tuple[str, ...], factor: float | Floats) -> Columns:
    def scale(name: str) -> Floats:
        # Utilisation saturates: it is the idle share that shrinks.
        return 100 * (1 - (1 - cell[name] / 100) ** factor) if name == "prb_util" else cell[name] * factor

    return {name: scale(name) for name in names}


def some_of(counts: Floats, share: float, rng: np.random.Generator) -> Floats:
    """Each event is drawn by itself, so a quiet cell's ratios are as noisy as real ones."""
    return np.where(np.isnan(counts), np.nan, rng.binomial(np.nan_to_num(counts).astype(np.int64), share))


def thinned(cell: Columns, share: float, rng: np.random.Generator) -> Columns:
    """The traffic that is left when each connection comes about with that probability."""
    left: Columns = {}
    for chain in SESSIONS, HANDOVERS:
        part = kept = np.zeros_like(cell[chain[0]])
        for name in chain:
            kept = kept + some_of(cell[name] - part, share, rng)
            left[name], part = kept, cell[name]
    return left | scaled(cell, CARRIED, left["erab_succ"] / np.maximum(cell["erab_succ"], 1))


def with_traffic_added(cell: Columns, more: Columns) -> Columns:
    growth = 1 + more["dl_volume"] / np.maximum(cell["dl_volume"], 1e-3)
    return {name: cell[name] + more[name] for name in TRAFFIC} | scaled(cell, ("prb_util",), growth)
