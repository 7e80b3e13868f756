"""Chooses the few dozen counters and ratios that are worth modelling, and the one that stands for traffic."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ml.series.grid import Floats
from pipelines.init.kinds import is_share, level_kind
from pipelines.init.kpis import Ratio
from pipelines.init.meanings import FAMILIES, Bad, Meaning
from pipelines.init.sample import Sample

MOST_PROPOSED = 40
_LEAST_FILLED = 0.5
# Correlations above which two series say the same. With room for all, only a near copy is left out.
_COPY, _ALIKE = 0.999, 0.98
# In fewer rows than this, any series may look constant, and any two alike.
_FEWEST_ROWS = 30
_NUMBER = " 0123456789"


@dataclass(frozen=True)
class Series:
    """A counter or a ratio."""

    name: str
    column: str
    meaning: Meaning
    """Of the counter, or the ratio's numerator."""
    formula: str | None
    bad: Bad | None
    family: str
    """What it measures, or `ratios` or `others` where its name does not say."""
    rank: tuple[float, ...]
    """Lower is better, within a family."""
    movement: Floats
    """(row,): around each NE's own level, of unit length; all zero if it never moves."""
    amount: float | None
    """Its mean, if it is something that adds up."""


@dataclass(frozen=True)
class Choice:
    watched: list[Series]
    traffic: str | None
    empty: int
    constant: int
    copies: int


def choose(sample: Sample, ratios: Sequence[Ratio]) -> Choice:
    few_rows = len(sample.ne) < _FEWEST_ROWS
    ratios = [ratio for ratio in ratios if few_rows or _is_filled(sample, ratio)]
    # A ratio and its attempts say all that its numerator does.
    parts = {ratio.part for ratio in ratios if ratio.family not in ("throughput", "load")}
    filled = np.flatnonzero(sample.filled >= min(_LEAST_FILLED, sample.filled.max())).tolist()
    full = [ratio_series(sample, ratio) for ratio in ratios] + [
        counter_series(sample, i) for i in filled if i not in parts
    ]
    # Availability and success rates sit at their ceiling until the day that matters.
    useful = [s for s in full if s.movement.any() or s.family == "availability" or (s.formula and s.bad)]
    useful = full if few_rows or not useful else useful
    traffic = _traffic(useful)
    crowded = len(useful) > MOST_PROPOSED

    def repeats(series: Series, other: Series) -> bool:
        # Across families only a copy counts: all follow the load, until one of them fails.
        comparable = crowded and (series.family == other.family or series.family not in FAMILIES)
        if comparable and _breaks_down(series, other):
            return True
        return not few_rows and likeness(series, other) >= (_ALIKE if comparable else _COPY)

    watched, copies = _take_turns(useful, [traffic] if traffic else [], repeats)
    order = ["traffic", "attempts", *FAMILIES, "ratios", "others"]
    watched.sort(key=lambda series: order.index(series.family))
    return Choice(
        watched, traffic.name if traffic else None, len(sample.names) - len(filled), len(full) - len(useful), copies
    )


def _take_turns(
    candidates: list[Series], chosen: list[Series], repeats: Callable[[Series, Series], bool]
) -> tuple[list[Series], int]:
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
                if not any(repeats(series, other) for other in chosen):
                    chosen.append(series)
                    break
                copies += 1
    return chosen, copies


def likeness(series: Series, other: Series) -> float:
    """Their correlation in the rows where `series` has values: a copy with gaps is still a copy."""
    shared = np.linalg.norm(other.movement[series.movement != 0])
    return abs(float(series.movement @ other.movement / shared)) if shared else 0


def _breaks_down(series: Series, other: Series) -> bool:
    """Whether it is the other by cause or class, or another bin of the same histogram."""
    if series.family != other.family:
        return False
    words, others = series.meaning.words, other.meaning.words
    if words.strip() and others.strip() and words.startswith(others):
        return True
    # Where a name is only a number, another number is another counter.
    return series.family in FAMILIES and words != others and words.rstrip(_NUMBER) == others.rstrip(_NUMBER)


def _traffic(candidates: list[Series]) -> Series | None:
    """The downlink volume, another volume or a count of attempts; failing names, a large amount that others follow."""
    amounts = [series for series in candidates if series.amount is not None]
    if volumes := [series for series in amounts if series.family == "traffic"]:
        is_gsm = any(series.meaning.says("tch|sdcch") for series in candidates)
        return min(volumes, key=lambda series: _worth_as_traffic(series, is_gsm))
    named = [series for series in amounts if series.family in ("attempts", "load")]
    if not (amounts := named or [series for series in amounts if series.family == "others" and series.movement.any()]):
        return None
    common = np.sum([series.movement for series in amounts], axis=0)
    # Of those that follow the common load, bytes and bits have the largest numbers.
    best = max(series.movement @ common for series in amounts)
    least = min(best, 0.8 * best)
    return max((series for series in amounts if series.movement @ common >= least), key=lambda s: s.amount or 0)


def _worth_as_traffic(series: Series, is_gsm: bool) -> tuple[float, ...]:
    """Lower is better. A GSM cell is there for its calls, and any other for its data."""
    says = series.meaning.says
    is_voice = says("erl|erlangs?|voice|speech|vo ?lte|vo ?nr|cs|amr|tch")
    is_part = says("ul|uplink|up|sdcch|qci|qi|srb|hr|half|last ?tti|scell|ca|hsupa|sig|signall?ing")
    return (series.rank[1], is_voice != is_gsm, is_part, not says("dl|downlink|down"), *series.rank)


def counter_series(sample: Sample, index: int) -> Series:
    name, values = sample.names[index], sample.values[index]
    meaning, movement = Meaning.of(name), _movement(sample, values)
    sparse = (values == 0).sum() > 0.5 * np.isfinite(values).sum() or sample.filled[index] < 0.75
    # Among names that say nothing, a series with a rhythm is worth more than noise.
    merit = meaning.detail if meaning.family else -float(movement[1:] @ movement[:-1])
    rank = (1 - meaning.is_ratio * (meaning.family is not None) / 2, sparse, merit)
    bad = meaning.bad(is_share(values))
    amount = None if level_kind(name, values) or not sample.filled[index] else float(np.nanmean(values))
    return Series(name, sample.columns[index], meaning, None, bad, meaning.family or "others", rank, movement, amount)


def ratio_series(sample: Sample, ratio: Ratio) -> Series:
    meaning = Meaning.of(sample.names[ratio.part])
    # A ratio of few attempts is mostly chance.
    attempts = float(np.nanmedian(sample.values[ratio.whole])) if sample.filled[ratio.whole] else 0
    rank = (0, attempts < 10, meaning.detail if meaning.family else 0, -attempts)
    movement = _movement(sample, ratio.values)
    family = ratio.family or "ratios"
    return Series(ratio.name, ratio.name, meaning, ratio.formula, ratio.bad, family, rank, movement, None)


def _is_filled(sample: Sample, ratio: Ratio) -> bool:
    share = np.isfinite(ratio.values).sum() / max(np.isfinite(sample.values[ratio.whole]).sum(), 1)
    return bool(share * sample.filled[ratio.whole] >= _LEAST_FILLED)


def _movement(sample: Sample, values: Floats) -> Floats:
    has = ~np.isnan(values)
    # In a few periods, differences between NEs are all there is to go by.
    groups = np.zeros(has.sum(), np.int64) if sample.is_brief else sample.ne[has]
    # Scaled first, so that bytes and megabytes move alike; compressed, so that one spike does not decide.
    scale = np.median(np.abs(values[has & (values != 0)])) if values[has].any() else 1
    level = np.arcsinh(values[has] / scale)
    movement = np.zeros(len(values))
    movement[has] = level - (np.bincount(groups, level) / np.maximum(np.bincount(groups), 1))[groups]
    length = np.linalg.norm(movement)
    return movement / length if length > 1e-9 else np.zeros(len(values))
