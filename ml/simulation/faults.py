"""What each kind of fault does to a cell's counters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ml.series.grid import Floats
from ml.simulation.traffic import COUNTERS

# Counter name to `(ne, bin)`.
_Columns = dict[str, Floats]

_TRAFFIC = tuple(name for name in COUNTERS if name != "availability")
_MEASURED = ("dl_volume", "ul_volume", "users", "prb_util", "availability")


@dataclass(frozen=True)
class Fault:
    """`bins` are grid bin numbers; `counters` are those that the fault acts on."""

    kind: str
    nes: tuple[str, ...]
    bins: range
    counters: tuple[str, ...]


def inject(kind: str, healthy: Floats, strength: float) -> tuple[Floats, tuple[str, ...]]:
    """The values `(ne, bin, counter)` under a fault that spans them all, and the counters that it acts on."""
    if kind not in _EFFECTS:
        raise ValueError(f"there is no fault of kind {kind!r}; choose from {', '.join(FAULT_KINDS)}")
    if not 0 < strength <= 1:
        raise ValueError(f"a fault's strength is {strength}; give a number above 0 and at most 1")
    changed = _EFFECTS[kind]({name: healthy[..., i] for i, name in enumerate(COUNTERS)}, strength)
    faulty = healthy.copy()
    for name, column in changed.items():
        # Rounding keeps order, so successes still never exceed attempts.
        faulty[..., COUNTERS.index(name)] = column.round(3 if name in _MEASURED else 0)
    return faulty, tuple(name for name in COUNTERS if name in changed)


def _scaled(cell: _Columns, names: tuple[str, ...], factor: float | Floats) -> _Columns:
    def scale(name: str) -> Floats:
        # Utilisation saturates: it is the idle share that shrinks.
        return 100 * (1 - (1 - cell[name] / 100) ** factor) if name == "prb_util" else cell[name] * factor

    return {name: scale(name) for name in names}


def _silent(cell: _Columns, strength: float) -> _Columns:
    return {name: cell[name] * np.nan for name in COUNTERS}


def _dead(cell: _Columns, strength: float) -> _Columns:
    return {name: cell[name] * 0 for name in COUNTERS}


def _sleeping(cell: _Columns, strength: float) -> _Columns:
    return {name: cell[name] * 0 for name in _TRAFFIC}


def _traffic_drop(cell: _Columns, strength: float) -> _Columns:
    return _scaled(cell, _TRAFFIC, 1 - 0.75 * strength)


def _spike(cell: _Columns, strength: float) -> _Columns:
    return _scaled(cell, _TRAFFIC, 1 + 2.5 * strength)


def _setup_failures(cell: _Columns, strength: float) -> _Columns:
    """Attempts go on; all that follows from a successful one falls."""
    return _scaled(cell, tuple(name for name in _TRAFFIC if name != "rrc_att"), 1 - 0.35 * strength)


def _slow_degradation(cell: _Columns, strength: float) -> _Columns:
    """Ever more sessions drop, and those that last carry ever less."""
    bin_count = cell["dl_volume"].shape[1]
    ramp = strength * np.arange(1, bin_count + 1, dtype=np.float64) / bin_count
    dropped = cell["erab_drop"] + 0.1 * ramp * (cell["erab_succ"] - cell["erab_drop"])
    return _scaled(cell, ("dl_volume", "ul_volume"), 1 - 0.5 * ramp) | {"erab_drop": dropped}


def _stuck_counter(cell: _Columns, strength: float) -> _Columns:
    volume = cell["dl_volume"]
    return {"dl_volume": np.where(np.isnan(volume), np.nan, volume[:, :1])}


def _broken_relation(cell: _Columns, strength: float) -> _Columns:
    """Interference: more of the air carries less data, though neither figure is strange alone."""
    return _scaled(cell, ("dl_volume",), 1 - 0.4 * strength) | _scaled(cell, ("prb_util",), 1 + 0.6 * strength)


_EFFECTS: dict[str, Callable[[_Columns, float], _Columns]] = {
    "silent": _silent,
    "dead": _dead,
    "sleeping": _sleeping,
    "traffic_drop": _traffic_drop,
    "spike": _spike,
    "setup_failures": _setup_failures,
    "slow_degradation": _slow_degradation,
    "stuck_counter": _stuck_counter,
    "broken_relation": _broken_relation,
}
FAULT_KINDS = tuple(_EFFECTS)
