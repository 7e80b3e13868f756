"""Proposes ratios of successes, failures and drops to their attempts, and of volumes to their times."""

import re
from dataclasses import dataclass

import numpy as np

from ml.series.grid import Floats
from ml.series.ratios import find_ratios
from pipelines.config.formulas import Formula
from pipelines.ingest.names import plain_name
from pipelines.init.kinds import is_share
from pipelines.init.meanings import (
    ATTEMPT,
    DROP,
    FAILURE,
    FILLER,
    REQUEST,
    SETUP,
    SUCCESS,
    THROUGHPUT,
    VOLUME,
    Bad,
    Meaning,
)
from pipelines.init.sample import Sample

_ROLES = f"{SUCCESS}|{ATTEMPT}|{FAILURE}|{DROP}|{FILLER}"
_OFFERED = r"avail|available"
_BEARERS = (r"e ?rab|eps bearer", r"(?<! e )rab", r"drb", r"tch", r"sdcch", r"qos flow")
# A vendor counts drops by cause and by who released; the totals have the shortest names.
_MOST_DROPS = 3
# By the words of a part: the end of its ratio's name, the bad direction, and the words of its whole, best first.
_PARTS: dict[str, tuple[str, Bad, tuple[str, ...]]] = {
    DROP: ("drop_rate", "high", (SUCCESS, ATTEMPT)),
    FAILURE: ("failure_rate", "high", (ATTEMPT, REQUEST, "")),
    SUCCESS: ("success_rate", "low", (ATTEMPT, REQUEST, "")),
}


@dataclass(frozen=True)
class Ratio:
    name: str
    formula: str
    part: int
    whole: int
    bad: Bad | None
    family: str | None
    values: Floats


def propose_ratios(sample: Sample) -> list[Ratio]:
    """Names that pair up overrule the values, which cannot tell two nearly equal counts of attempts apart."""
    meanings = [Meaning.of(name) for name in sample.names]
    counts = {i for i, meaning in enumerate(meanings) if not meaning.kind and not is_share(sample.values[i])}
    wholes = {
        part: whole
        for part, whole in find_ratios(sample.values.T)
        if {part, whole} <= counts and _may_succeed(meanings[part], meanings[whole])
    }
    wholes |= _drops_of_bearers(sample, meanings, sorted(counts)) | _named_pairs(sample, meanings, sorted(counts))
    ratios, taken = [], {*sample.columns, *sample.names}

    def add(stem: str, part: int, whole: int, bad: Bad | None, family: str | None) -> None:
        name = unused_name(stem, taken)
        formula = f"{term(sample, part)} / {term(sample, whole)}"
        values = sample.values[part] / np.where(sample.values[whole] > 0, sample.values[whole], np.nan)
        ratios.append(Ratio(name, formula, part, whole, bad, family, values))

    for part, whole in sorted(wholes.items()):
        if role := _role(meanings[part]):
            ending, bad, _ = _PARTS[role]
            add(_named(sample.names[part], _ROLES, ending), part, whole, bad, meanings[part].family)
        else:
            add(f"{sample.columns[part][:60]}_per_{sample.columns[whole][:60]}", part, whole, None, None)
    # Vendors give throughput as a volume and the time spent sending it.
    times = {m.without("time"): index for index, m in enumerate(meanings) if m.says("time") and m.says(THROUGHPUT)}
    for part in sorted(counts):
        if meanings[part].says(VOLUME) and (time := times.get(meanings[part].without(VOLUME))) is not None:
            name = _named(sample.names[part], f"{VOLUME}|{THROUGHPUT}|{FILLER}", "throughput")
            add(name, part, time, "low", "throughput")
    # Resource blocks come as those used and those there were.
    offered = {
        m.without(f"{_OFFERED}|avg"): index for index, m in enumerate(meanings) if m.says(_OFFERED) and m.says("prbs?")
    }
    for part, meaning in enumerate(meanings):
        if meaning.says("used") and (there := offered.get(meaning.without("used|avg"))) is not None:
            add(_named(sample.names[part], f"used|avg|{FILLER}", "utilisation"), part, there, None, "load")
    return ratios


def unused_name(stem: str, taken: set[str]) -> str:
    """Adds it to those that are taken."""
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name


def _named(part: str, dropped: str, ending: str) -> str:
    """`L.RRC.ConnReq.Succ` gives `rrc_connreq_success_rate`."""
    pieces = (Meaning.of(piece).without(dropped).replace(" ", "") for piece in re.split(r"[\W_]+", part))
    return plain_name(f"{' '.join(pieces)[:60]} {ending}")


def _role(meaning: Meaning) -> str | None:
    return next((words for words in _PARTS if meaning.says(words)), None)


def _may_succeed(part: Meaning, whole: Meaning) -> bool:
    """Most of a volume, or the attempts for one cause, also stay just under their total."""
    if _role(part) == SUCCESS:
        return _role(whole) is None
    return part.family is None and whole.family in (None, "attempts")


def _named_pairs(sample: Sample, meanings: list[Meaning], counts: list[int]) -> dict[int, int]:
    pairs: dict[int, int] = {}
    # `RRC.ConnReq.Succ` goes with `RRC.ConnReq.Att`; failing that, `erab_drop` goes with `erab_setup_succ`.
    for ignored in (_ROLES, f"{_ROLES}|{SETUP}"):
        by_stem: dict[str, list[int]] = {}
        for index in counts:
            by_stem.setdefault(meanings[index].without(ignored), []).append(index)
        for group in by_stem.values():
            for part in group:
                if part not in pairs and (role := _role(meanings[part])):
                    wholes = (
                        whole
                        for words in _PARTS[role][2]
                        for whole in group
                        if _role(meanings[whole]) == (SUCCESS if words == SUCCESS else None)
                        and (not words or meanings[whole].says(words))
                        and _stays_under(sample.values[part], sample.values[whole])
                    )
                    if (whole := next(wholes, None)) is not None:
                        pairs[part] = whole
    return pairs


def _drops_of_bearers(sample: Sample, meanings: list[Meaning], counts: list[int]) -> dict[int, int]:
    """`pmErabRelAbnormalEnbAct` goes with `pmErabEstabSuccInit`, though their names share only the bearer."""
    pairs: dict[int, int] = {}
    for bearer in _BEARERS:
        own = [index for index in counts if meanings[index].says(bearer) and meanings[index].family != "mobility"]
        own.sort(key=lambda index: meanings[index].detail)
        setups = [index for index in own if _role(meanings[index]) == SUCCESS and meanings[index].says(SETUP)]
        for part in [index for index in own if _role(meanings[index]) == DROP][:_MOST_DROPS]:
            for whole in setups:
                # Set-ups of one class of service do not weigh the drops of another.
                narrowing = meanings[whole].without(f"{_ROLES}|{SETUP}|init|initial").split()
                if all(map(meanings[part].says, narrowing)) and _stays_under(sample.values[part], sample.values[whole]):
                    pairs.setdefault(part, whole)
    return pairs


def _stays_under(part: Floats, whole: Floats) -> bool:
    both = ~np.isnan(part + whole)
    return bool(both.any() and 0 <= part[both].sum() <= 1.02 * whole[both].sum())


def term(sample: Sample, index: int) -> str:
    """The counter as the files spell it, if a formula can hold that; else its column."""
    name = sample.names[index]
    for term in (name, f"[{name}]") if len(name) < 500 else ():
        try:
            if Formula.parse(term).names == (name,):
                return term
        except ValueError:
            continue
    return sample.columns[index]
