"""Finds the counters that say whether an NE was up, and brings each to a share or to seconds down."""

from dataclasses import dataclass

import numpy as np

from pipelines.init.kinds import level_kind
from pipelines.init.kpis import term
from pipelines.init.meanings import ATTEMPT, DROP, FAILURE, REQUEST, UNAVAILABLE, Bad, Meaning
from pipelines.init.sample import Sample

_RESOURCE = (
    r"prbs?|rbs?|bandwidth|bw|cces?|ces?|codes?|mem|memory|disk|space|capacity|licen[sc]es?|pdchs?|slots?|timeslots?"
    r"|symbols?|bytes|den|denom|denominator|data availability|rop"
    r"|(power|pwr|res|resources?|channels?) avail|avail (power|pwr|res|resources?|channels?)"
)
_BY_DESIGN = r"plan|planned|scheduled|man|manual|manually|admin|lock|locked|energy|saving|es|sleep|dormant|shutdown"
_EVENTS = r"count|times|number|num|nbr|events?"
_TIME = r"time|downtime|uptime|dur|duration|s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|ms"
_SECONDS_IN = {r"mins?|minutes?": 60, r"h|hrs?|hours?": 3600, "ms": 0.001}


@dataclass(frozen=True)
class Availability:
    """A share if `bad` is low, and seconds down if it is high."""

    bad: Bad
    formula: str | None = None
    """None if the counter is that already."""


def availability_of(sample: Sample, index: int, period_s: int) -> Availability | None:
    meaning, values = Meaning.of(sample.names[index]), sample.values[index]
    if meaning.family != "availability" or meaning.says(_RESOURCE) or not sample.filled[index]:
        return None
    if np.nanmin(values) < 0 or (meaning.says(f"{ATTEMPT}|{REQUEST}|{FAILURE}|{DROP}") and not meaning.says(_TIME)):
        return None
    if meaning.says(UNAVAILABLE):
        by_design = meaning.says(_BY_DESIGN) and not meaning.says(r"excl|excluding|without|un plan|un planned|non")
        return None if by_design else _from_time_down(sample, index, period_s)
    return _from_time_up(sample, index, period_s)


def _from_time_down(sample: Sample, index: int, period_s: int) -> Availability | None:
    meaning, counter = Meaning.of(sample.names[index]), term(sample, index)
    largest = np.nanmax(sample.values[index])
    if meaning.is_ratio or (meaning.says("unavailability") and not meaning.says(_TIME)):
        if largest > 100:
            return None if meaning.is_ratio else Availability("high")
        in_percent = largest > 1 or sample.in_percent(meaning)
        return Availability("low", f"{100 if in_percent else 1} - {counter}")
    if not meaning.says(_TIME) or (meaning.says(_EVENTS) and not meaning.says("secs?|seconds?|mins?|minutes?")):
        return None
    unit_s = next((seconds for words, seconds in _SECONDS_IN.items() if meaning.says(words)), 1)
    if largest * unit_s > 2 * period_s:  # Not the time within a bin, or in a unit that the name does not give.
        return None
    return Availability("high", None if unit_s == 1 else f"{unit_s} * {counter}")


def _from_time_up(sample: Sample, index: int, period_s: int) -> Availability | None:
    name, values = sample.names[index], sample.values[index]
    meaning, full = Meaning.of(name), float(np.nanquantile(values, 0.75, method="higher"))
    timed = meaning.says(f"{_TIME}|samples?")
    if meaning.is_ratio and (0.9 <= full <= 1.01 or 90 <= full <= 101 or (not timed and meaning.says("%|rate|ratio"))):
        return Availability("low") if full <= 101 else None
    if meaning.says("cell|site|node") and full in (1, 100):
        return Availability("low")
    if not (timed or meaning.is_ratio):
        return None
    # Whether in seconds, minutes or samples, a time up mostly stands at the whole of its reading.
    step_s = min(sample.step_s(index) or period_s, period_s)
    if not any(np.isclose(full * unit_s, step_s, rtol=0.01) for unit_s in (0.001, 1, 5, 10, 60, 3600)):
        return Availability("low") if meaning.is_ratio and not timed and full <= 101 else None
    readings = 1 if level_kind(name, values) else period_s // step_s
    return Availability("low", f"{term(sample, index)} / {full * readings:.10g}")
