"""Chooses the few dozen counters and ratios that are worth modelling, and the one that stands for traffic."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ml.ratios import Floats
from pipelines.survey.kinds import is_share, level_kind
from pipelines.survey.kpis import Ratio
from pipelines.survey.meanings import FAMILIES, Bad, Meaning
from pipelines.survey.sample import Sample

MOST_PROPOSED = 40
_LEAST_FILLED = 0.5
# Correlations above which two series say the same. With room for all, only a near copy is left out.
_COPY, _ALIKE = 0.999, 0.98
# In fewer rows than this, any two series may look alike.
_FEWEST_ROWS = 30


@dataclass(frozen=True)
class Series:
    """A counter or a ratio."""

    name: str
    column: str
    formula: str | None
    bad: Bad | None
    family: str
    """What it measures, or `ratios` or `others` where its name does not say."""
    rank: tuple[float, ...]
    """Lower is better, within a family."""
    movement: Floats
    """(row,): around each NE's own level, of unit length; all zero if it never moves."""
    is_amount: bool


@dataclass(frozen=True)
class Choice:
    watched: list[Series]
    traffic: str | None
    empty: int
    constant: int
    copies: int


def choose(sample: Sample, ratios: Sequence[Ratio]) -> Choice:
    parts = {ratio.part for ratio in ratios}
    filled = np.flatnonzero(sample.filled >= min(_LEAST_FILLED, sample.filled.max())).tolist()
    counters = [_counter(sample, index) for index in filled if index not in parts]
    full = [_ratio(sample, ratio) for ratio in ratios if _is_filled(sample, ratio)] + counters
    # Availability and success rates sit at their ceiling until the day that matters.
    useful = [s for s in full if s.movement.any() or s.family == "availability" or (s.formula and s.bad == "low")]
    useful = useful or full or [_counter(sample, index) for index in filled]
    traffic = _traffic(useful)
    limit = np.inf if len(sample.ne) < _FEWEST_ROWS else _COPY if len(useful) <= MOST_PROPOSED else _ALIKE
    watched, copies = _take_turns(useful, [traffic] if traffic else [], limit)
    order = ["traffic", "attempts", *FAMILIES, "ratios", "others"]
    watched.sort(key=lambda series: order.index(series.family))
    empty, constant = len(sample.names) - len(filled), max(len(full) - len(useful), 0)
    return Choice(watched, traffic.name if traffic else None, empty, constant, copies)


def _take_turns(candidates: list[Series], chosen: list[Series], limit: float) -> tuple[list[Series], int]:
    """Each family adds its best in turn, so that hundreds of handover counters leave room for the rest."""
    queues: dict[str, list[Series]] = defaultdict(list)
    for series in sorted(candidates, key=lambda series: series.rank):
        if all(series is not other for other in chosen):
            queues[series.family].append(series)
    copies = 0
    while any(queues.values()) and len(chosen) < MOST_PROPOSED:
        for queue in queues.values():
            while queue and len(chosen) < MOST_PROPOSED:
                series = queue.pop(0)
                # A family's first is kept whatever it resembles: all follow the load, until one of them fails.
                first = series.family in FAMILIES and all(other.family != series.family for other in chosen)
                if first or all(abs(series.movement @ other.movement) < limit for other in chosen):
                    chosen.append(series)
                    break
                copies += 1
    return chosen, copies


def _traffic(candidates: list[Series]) -> Series | None:
    """The downlink volume, another volume or a count of attempts; failing names, the amount that most others follow."""
    amounts = [series for series in candidates if series.is_amount and series.movement.any()]
    if volumes := [series for series in amounts if series.family == "traffic"]:
        return min(volumes, key=lambda s: (s.rank[1], not Meaning.of(s.name).says("dl|downlink|down"), s.rank))
    named = [series for series in amounts if series.family in ("attempts", "load")]
    if not (amounts := named or [series for series in amounts if series.family == "others"]):
        return None
    common = np.sum([series.movement for series in amounts], axis=0)
    return max(amounts, key=lambda series: float(series.movement @ common))


def _counter(sample: Sample, index: int) -> Series:
    name, values = sample.names[index], sample.values[index]
    meaning, movement = Meaning.of(name), _movement(sample, values)
    sparse = (values == 0).sum() > 0.5 * np.isfinite(values).sum() or sample.filled[index] < 0.75
    # Among names that say nothing, a series with a rhythm is worth more than noise.
    merit = meaning.detail if meaning.family else -float(movement[1:] @ movement[:-1])
    rank = (1 - meaning.is_ratio * (meaning.family is not None) / 2, sparse, merit)
    bad, is_amount = meaning.bad(is_share(values)), level_kind(name, values) is None
    return Series(name, sample.columns[index], None, bad, meaning.family or "others", rank, movement, is_amount)


def _ratio(sample: Sample, ratio: Ratio) -> Series:
    meaning = Meaning.of(sample.names[ratio.part])
    # A ratio of few attempts is mostly chance.
    attempts = float(np.nanmedian(sample.values[ratio.whole]))
    rank = (0, attempts < 10, meaning.detail if meaning.family else 0, -attempts)
    movement = _movement(sample, ratio.values)
    return Series(ratio.name, ratio.name, ratio.formula, ratio.bad, meaning.family or "ratios", rank, movement, False)


def _is_filled(sample: Sample, ratio: Ratio) -> bool:
    offered = np.isfinite(sample.values[ratio.whole]).sum() / sample.filled[ratio.whole]
    return bool(np.isfinite(ratio.values).sum() >= _LEAST_FILLED * offered)


def _movement(sample: Sample, values: Floats) -> Floats:
    has = ~np.isnan(values)
    # With one period, differences between NEs are all there is to go by.
    groups = sample.ne[has] if (np.diff(sample.ne[has]) == 0).any() else np.zeros(has.sum(), np.int64)
    # Scaled first, so that bytes and megabytes move alike; compressed, so that one spike does not decide.
    scale = np.median(np.abs(values[has & (values != 0)])) if values[has].any() else 1
    level = np.arcsinh(values[has] / scale)
    movement = np.zeros(len(values))
    movement[has] = level - (np.bincount(groups, level) / np.maximum(np.bincount(groups), 1))[groups]
    length = np.linalg.norm(movement)
    return movement / length if length > 1e-9 else np.zeros(len(values))
