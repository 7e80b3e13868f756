"""The kinds of fault, the truth about each, and how one is put into a cell's values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ml.series.grid import Floats
from ml.simulation import effects
from ml.simulation.cell import HANDOVERS, SESSIONS, TRAFFIC, Columns, with_traffic_added
from ml.simulation.traffic import share_of_peak_rate


@dataclass(frozen=True)
class Fault:
    """`bins` are grid bin numbers; `counters` are those that the fault changed."""

    kind: str
    nes: tuple[str, ...]
    bins: range
    counters: tuple[str, ...]
    cause: str | None
    """What an engineer would call it. None for what is by design."""
    lost_traffic: float
    """The `dl_volume` that its NEs did not report, less what their siblings took over."""


@dataclass(frozen=True)
class Kind:
    effect: Callable[[Columns, float, np.random.Generator], Columns]
    cause: str | None
    """`cell_down` becomes `site_down` or `area_down` when it strikes whole sites."""
    needs_quality: bool = False


KINDS = {
    "silent": Kind(effects.silent, "cell_down"),
    "dead": Kind(effects.dead, "cell_down"),
    "sleeping": Kind(effects.sleeping, "sleeping_cell"),
    "traffic_drop": Kind(effects.traffic_drop, "unknown"),
    "spike": Kind(effects.spike, "demand"),
    "setup_failures": Kind(effects.setup_failures, "access_failures"),
    "slow_degradation": Kind(effects.slow_degradation, "drops"),
    "stuck_counter": Kind(effects.stuck_counter, "unknown"),
    "broken_relation": Kind(effects.broken_relation, "unknown"),
    "outage": Kind(effects.outage, "cell_down"),
    "switched_off": Kind(effects.dead, None),
    "no_volume": Kind(effects.no_volume, "sleeping_cell"),
    "tenth_of_traffic": Kind(effects.tenth_of_traffic, "unknown"),
    "access_failures": Kind(effects.access_failures, "access_failures"),
    "drops": Kind(effects.drops, "drops"),
    "handover_failures": Kind(effects.handover_failures, "handover_failures"),
    "congestion": Kind(effects.congestion, "congestion", needs_quality=True),
    "interference": Kind(effects.interference, "interference", needs_quality=True),
    "transport": Kind(effects.transport, "transport", needs_quality=True),
    "demand": Kind(effects.demand, "demand", needs_quality=True),
}
FAULT_KINDS = tuple(KINDS)


def inject(
    kind: str, healthy: Floats, counters: tuple[str, ...], strength: float, rng: np.random.Generator
) -> tuple[Floats, tuple[str, ...]]:
    """The values `(ne, bin, counter)` under a fault that spans them all, and the counters that it changed."""
    if kind not in KINDS:
        raise ValueError(f"there is no fault of kind {kind!r}; choose from {', '.join(FAULT_KINDS)}")
    if not 0 < strength <= 1:
        raise ValueError(f"a fault's strength is {strength}; give a number above 0 and at most 1")
    if KINDS[kind].needs_quality and "dl_throughput" not in counters:
        raise ValueError(f"{kind} shows in throughput and noise, which this network lacks; simulate with quality=True")
    cell = _columns(healthy, counters)
    faulty = _values(cell, KINDS[kind].effect(cell, strength, rng))
    after = _columns(faulty, counters)
    return faulty, tuple(name for name in counters if not np.array_equal(after[name], cell[name], equal_nan=True))


def take_over(siblings: Floats, moved: Floats, counters: tuple[str, ...]) -> Floats:
    """Their values `(ne, bin, counter)` once they have shared the traffic `moved`, `(bin, counter)`, equally."""
    cell = _columns(siblings, counters)
    is_up = cell["availability"] > 0
    share = is_up / np.maximum(is_up.sum(axis=0), 1)
    more = {name: share * moved[:, counters.index(name)] for name in TRAFFIC}
    return _values(cell, with_traffic_added(cell, more))


def _columns(values: Floats, counters: tuple[str, ...]) -> Columns:
    return {name: values[..., index] for index, name in enumerate(counters)}


def _values(cell: Columns, changed: Columns) -> Floats:
    # Rounding keeps order, so successes still never exceed attempts.
    after = cell | {name: column.round(0 if name in SESSIONS + HANDOVERS else 3) for name, column in changed.items()}
    if "dl_throughput" in cell:
        if "dl_throughput" not in changed:
            room = share_of_peak_rate(after["prb_util"]) / share_of_peak_rate(cell["prb_util"])
            after["dl_throughput"] = (cell["dl_throughput"] * room).round(3)
        # Nothing is measured without data, or by a receiver that is off.
        after["dl_throughput"] = np.where(after["dl_volume"] > 0, after["dl_throughput"], np.nan)
        after["ul_noise"] = np.where(after["availability"] > 0, after["ul_noise"], np.nan)
    return np.stack(list(after.values()), axis=-1)
