"""What each kind of fault does to a cell's counters. Each function gives the counters that it changes."""

import numpy as np
from numpy.random import Generator

from ml.simulation.cell import CARRIED, TRAFFIC, VOLUMES, Columns, scaled, some_of, thinned
from ml.simulation.traffic import COUNTERS


def silent(cell: Columns, strength: float, rng: Generator) -> Columns:
    return {name: cell[name] * np.nan for name in cell}


def dead(cell: Columns, strength: float, rng: Generator) -> Columns:
    return {name: cell[name] * 0 for name in COUNTERS}


def outage(cell: Columns, strength: float, rng: Generator) -> Columns:
    """Down for that share of each bin."""
    return thinned(cell, 1 - strength, rng) | scaled(cell, ("availability",), 1 - strength)


def sleeping(cell: Columns, strength: float, rng: Generator) -> Columns:
    return {name: cell[name] * 0 for name in TRAFFIC}


def no_volume(cell: Columns, strength: float, rng: Generator) -> Columns:
    """Users connect, and no data flows."""
    return scaled(cell, (*VOLUMES, "prb_util"), 0)


def traffic_drop(cell: Columns, strength: float, rng: Generator) -> Columns:
    return scaled(cell, TRAFFIC, 1 - 0.75 * strength)


def tenth_of_traffic(cell: Columns, strength: float, rng: Generator) -> Columns:
    return thinned(cell, 0.1, rng)


def spike(cell: Columns, strength: float, rng: Generator) -> Columns:
    return scaled(cell, TRAFFIC, 1 + 2.5 * strength)


def demand(cell: Columns, strength: float, rng: Generator) -> Columns:
    """More users, served as well as ever."""
    return scaled(cell, TRAFFIC, 1 + strength) | {"dl_throughput": cell["dl_throughput"]}


def setup_failures(cell: Columns, strength: float, rng: Generator) -> Columns:
    """Attempts go on; all that follows from a successful one falls, by an exact share."""
    return scaled(cell, tuple(name for name in TRAFFIC if name != "rrc_att"), 1 - 0.35 * strength)


def access_failures(cell: Columns, strength: float, rng: Generator) -> Columns:
    """Set-ups fail by chance, and half of the phones that are refused try again in vain."""
    left = thinned(cell, 1 - 0.5 * strength, rng)
    return left | {"rrc_att": cell["rrc_att"] + some_of(cell["rrc_succ"] - left["rrc_succ"], 0.5, rng)}


def drops(cell: Columns, strength: float, rng: Generator) -> Columns:
    return {"erab_drop": cell["erab_drop"] + some_of(cell["erab_succ"] - cell["erab_drop"], 0.15 * strength, rng)}


def handover_failures(cell: Columns, strength: float, rng: Generator) -> Columns:
    return {"ho_succ": some_of(cell["ho_succ"], 1 - 0.5 * strength, rng)}


def congestion(cell: Columns, strength: float, rng: Generator) -> Columns:
    """A crowd fills the cell, however much room it had. Each user gets less, and a few are refused."""
    offered = -np.log1p(-np.minimum(cell["prb_util"], 99) / 100)
    crowd = np.maximum((2 + 2 * strength) / np.maximum(np.nanmean(offered, axis=1, keepdims=True), 0.1), 1.5)
    crowded = cell | {name: column.round() for name, column in scaled(cell, TRAFFIC, crowd).items()}
    admitted = thinned(crowded, 1 - 0.04 * strength, rng) | {"rrc_att": crowded["rrc_att"]}
    utilisation = scaled(cell, ("prb_util",), crowd)
    carried = scaled(cell, VOLUMES, utilisation["prb_util"] / np.maximum(cell["prb_util"], 1))
    return admitted | utilisation | carried


def interference(cell: Columns, strength: float, rng: Generator) -> Columns:
    """The cell hears its phones badly."""
    left = thinned(cell, 1 - 0.1 * strength, rng) | {"rrc_att": cell["rrc_att"]}
    noise = cell["ul_noise"] + (6 + 12 * strength) * rng.uniform(0.85, 1.15, cell["ul_noise"].shape)
    return left | drops(left, 0.3 * strength, rng) | scaled(left, ("ul_volume",), 0.7) | {"ul_noise": noise}


def transport(cell: Columns, strength: float, rng: Generator) -> Columns:
    """The backhaul is the bottleneck: users are slow while the air stands idle."""
    carried = tuple(name for name in CARRIED if name != "users")
    return scaled(cell, carried, 1 - 0.5 * strength) | scaled(cell, ("dl_throughput",), 1 - 0.85 * strength)


def slow_degradation(cell: Columns, strength: float, rng: Generator) -> Columns:
    """Ever more sessions drop, and those that last carry ever less."""
    bin_count = cell["dl_volume"].shape[1]
    ramp = strength * np.arange(1, bin_count + 1, dtype=np.float64) / bin_count
    dropped = cell["erab_drop"] + 0.1 * ramp * (cell["erab_succ"] - cell["erab_drop"])
    return scaled(cell, VOLUMES, 1 - 0.5 * ramp) | {"erab_drop": dropped}


def stuck_counter(cell: Columns, strength: float, rng: Generator) -> Columns:
    volume = cell["dl_volume"]
    return {"dl_volume": np.where(np.isnan(volume), np.nan, volume[:, :1])}


def broken_relation(cell: Columns, strength: float, rng: Generator) -> Columns:
    """More of the air carries less data, though neither figure is strange alone."""
    return scaled(cell, ("dl_volume",), 1 - 0.4 * strength) | scaled(cell, ("prb_util",), 1 + 0.6 * strength)
