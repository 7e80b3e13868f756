"""Proposes what each KPI means for users: its role, its bad direction and a ratio's attempts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from ml.alarms.policy import Role
from ml.alarms.roles import RATIO_ROLES
from ml.series.grid import Floats
from pipelines.init.attempts import AttemptFinder
from pipelines.init.availability import availability_of
from pipelines.init.kinds import is_share
from pipelines.init.kpis import Ratio, unused_name
from pipelines.init.meanings import DROP, FAILURE, INTERFERENCE, SETUP, SUCCESS, Bad, Meaning
from pipelines.init.sample import Sample
from pipelines.init.watch import Choice, Series, counter_series, likeness, ratio_series

# Raw counters come by the hundred for each role, mostly as breakdowns of the first few.
_MOST_OF_A_ROLE = 12
# A throughput that moves this much like the traffic is the cell's, not a user's.
_FOLLOWS_LOAD = 0.7

_MOBILE = (
    r"cells?|rrc|e?rab|drb|tch|sdcch|tbf|rach|prbs?|erl|erlangs?|handovers?|ho|hosr|cssr|vo ?lte|lte|cqi|rtwp"
    r"|hsdpa|gprs|pdcp|pdp|pdn|pdu|mme|amf|smf|sgsn|msc|paging|bearers?|downlink|dl"
)
_COMPUTING = r"cpu|mem|memory|disk|swap|https?|tcp|api|jvm|heap|db|sql|queries|threads?|pods?|load avg|uptime|[45] xx"
_ACCESS = (
    r"rrc|e?rab|drb|rach|ra|random|calls?|cssr|setups?|stp|est|estab|establishments?|access|accessibility|tbf|tch|sdcch"
    r"|assign|assignments?|attach|pdp|pdn|pdu|bearers?|sessions?|reg|registrations?|tau|lu|auth|authentication|paging"
    r"|service|sig|conn|connections?|flows?|add|addition|vo ?lte"
)
# When these fail, the user keeps the service or was leaving it.
_NO_SETUP = (
    r"re ?(est|estab|establish|establishments?)|reconfig|reconfiguration|recfg|modif|modify|mod|ping ?pong|scell"
    r"|del|delete|detach|deact|deactivation"
)
_PACKETS = r"packets?|pkts?|pdcp|sdus?|rlc|frames?"
_BLOCKED = r"block|blocking|blocked|cong|congestion"
_AIR_ERRORS = r"[ir]?bler|ber|fer|(block|bit|frame) error"
_SIGNAL = r"cqi|mcs|sinr|snr|rsrp|rsrq|rscp|ec ?[ni]o|ec n 0|rx ?lev"
_CAPACITY = r"prbs?|rbs?|cce|pdcch|tch|sdcch|pdch|cpu|ce|codes?|power|resources?"
_USERS = r"users?|ues?|subscribers?"
_PART_OF_THE_LOAD = r"ca|\d cc|scell|qci|qi|edge|balance|balancing|lic|licen[sc]e|samp|samples|distr|time|last ?tti"


@dataclass(frozen=True)
class RoleProposal:
    name: str
    """As the files spell it, unless it has a formula."""
    column: str
    role: Role
    bad: Bad | None
    formula: str | None = None
    attempts: str | None = None


def propose_roles(sample: Sample, ratios: Sequence[Ratio], choice: Choice, period_s: int) -> list[RoleProposal]:
    """None at all unless harm can be measured, since one role has the whole domain judged by harm."""
    traffic = next((series for series in choice.watched if series.name == choice.traffic), None)
    # Where no name says traffic, the largest count stands in for it, which is too unsure a measure of harm.
    if not traffic or traffic.family == "others" or not _is_mobile_network(sample):
        return []
    proposals = [*_availabilities(sample, ratios, period_s), *_others(sample, ratios, choice, traffic)]
    if not any(each.role in ("availability", "accessibility", "retainability") for each in proposals):
        return []
    return sorted(proposals, key=lambda each: get_args(Role).index(each.role))


def _is_mobile_network(sample: Sample) -> bool:
    """Servers have availability, traffic and failure rates too."""
    meanings = [Meaning.of(name) for name in sample.names]
    return any(each.says(_MOBILE) for each in meanings) or not any(each.says(_COMPUTING) for each in meanings)


def _availabilities(sample: Sample, ratios: Sequence[Ratio], period_s: int) -> Iterator[RoleProposal]:
    taken = {*sample.columns, *sample.names, *(ratio.name for ratio in ratios)}
    for index, (name, column) in enumerate(zip(sample.names, sample.columns, strict=True)):
        if found := availability_of(sample, index, period_s):
            if found.formula:
                name = column = unused_name(f"{column[:60]}_{'as_share_up' if found.bad == 'low' else 'in_s'}", taken)
            yield RoleProposal(name, column, "availability", found.bad, found.formula)


def _others(sample: Sample, ratios: Sequence[Ratio], choice: Choice, traffic: Series) -> Iterator[RoleProposal]:
    found: dict[Role, list[tuple[Series, Bad | None, int | None]]] = {}
    for ratio in ratios:
        series = ratio_series(sample, ratio)
        if np.isfinite(ratio.values).any() and (meant := _role_of_formula(series)):
            found.setdefault(meant, []).append((series, ratio.bad, None))
    for index in np.flatnonzero(sample.filled).tolist():
        series = counter_series(sample, index)
        if series.column != traffic.column and (role := _role_of_counter(series, sample.values[index], traffic)):
            found.setdefault(role[0], []).append((series, role[1], index))

    yield RoleProposal(traffic.name, traffic.column, "traffic", None)
    finder, watched = AttemptFinder(sample), {series.column for series in choice.watched}
    for meant, candidates in found.items():
        candidates.sort(key=lambda each: (each[0].column not in watched, each[0].rank))
        for series, bad, own in candidates[:_MOST_OF_A_ROLE]:
            attempts = finder.find(own, bad) if meant in RATIO_ROLES and own is not None and bad else None
            counter = None if attempts is None else sample.names[attempts]
            yield RoleProposal(series.name, series.column, meant, bad, series.formula, counter)


def _role_of_formula(series: Series) -> Role | None:
    if series.family == "throughput":
        return None if series.meaning.says("cell") and not series.meaning.says(_USERS) else "integrity"
    if series.family == "load":
        return "utilisation"
    return _role_of_outcome(series.meaning, near_top=False) if series.bad else None


def _role_of_outcome(meaning: Meaning, near_top: bool) -> Role | None:
    """Of a ratio of successes, failures or drops. One that stays near 100% need not say `success`."""
    if meaning.says(_NO_SETUP) or meaning.family == "availability":
        return None
    if meaning.says(_PACKETS):
        return "integrity" if meaning.says(f"{DROP}|loss|lost|discards?") else None
    if meaning.family == "mobility":
        return "mobility" if near_top or meaning.says(rf"{SUCCESS}|{FAILURE}|{DROP}|sr|[a-z]?ho?sr|mobility") else None
    if meaning.family == "retainability":
        return "retainability"
    is_outcome = meaning.family == "accessibility" or meaning.says(_BLOCKED) or (near_top and meaning.says(SETUP))
    return "accessibility" if is_outcome and meaning.says(_ACCESS) else None


def _role_of_counter(series: Series, values: Floats, traffic: Series) -> tuple[Role, Bad | None] | None:
    meaning, present = series.meaning, values[~np.isnan(values)]
    if meaning.family == "availability":
        return None
    if radio := _as_radio(meaning, present):
        return radio if series.movement.any() else None
    near_top = bool(np.median(present) >= (90 if present.max() > 1.5 else 0.9))
    if _is_ratio(meaning, present) and (role := _role_of_outcome(meaning, near_top)):
        return role, _bad_side(meaning, present)
    if meaning.family == "throughput":
        by_load = meaning.says("cell") or likeness(series, traffic) > _FOLLOWS_LOAD
        is_a_users = meaning.says(_USERS) or not by_load
        return ("integrity", "low") if is_a_users and meaning.kind == "mean" else None
    if meaning.says("delay|latency|jitter|rtt|loss") and not meaning.says("path ?loss|samp|samples|sum"):
        return ("integrity", "high") if meaning.kind == "mean" or meaning.says("ms") else None
    if not series.movement.any() or meaning.says(_PART_OF_THE_LOAD) or meaning.is_numbered:
        return None
    if meaning.says(_CAPACITY) and meaning.says("util|utili[sz]ation|usage|used|load|occupancy"):
        return ("utilisation", None) if meaning.kind or not meaning.says("sum") else None
    counts_users = meaning.says(f"{_USERS}|conn (avg|mean|max)") and meaning.family in ("load", None)
    counts_attempts = meaning.family == "attempts" and meaning.says(_ACCESS) and not meaning.says(_NO_SETUP)
    is_load = meaning.family == "traffic" or counts_users or counts_attempts
    return ("traffic", None) if is_load and not meaning.is_ratio else None


def _as_radio(meaning: Meaning, present: Floats) -> tuple[Role, Bad | None] | None:
    if meaning.is_numbered or meaning.says("distr|distribution|samp|samples|sum"):
        return None
    # A drop or a handover may be named after its cause.
    if meaning.family in RATIO_ROLES and not meaning.says(_AIR_ERRORS):
        return None
    if meaning.says(f"{INTERFERENCE}|{_AIR_ERRORS}") and not meaning.says("sinr|signal to"):
        return ("radio", "high") if meaning.kind else None
    # Counts of samples in a class go by the same words, and run far higher.
    if meaning.says(r"rx ?qual|rx quality") and present.max() <= 100:
        # The class itself runs from 0, the best, to 7. Reports mostly give the share of good samples.
        return "radio", "low" if np.median(present) > 50 else "high"
    if meaning.says(_SIGNAL) and (meaning.kind == "mean" or present.max() <= 31):
        return "radio", "high" if meaning.says("bad|poor|low|below|less") else "low"
    if meaning.says("ta|timing advance") and meaning.kind == "mean":
        return "radio", None
    return None


def _is_ratio(meaning: Meaning, present: Floats) -> bool:
    """A count of successes can stay under 100 too, but is whole and does not keep to the top."""
    if present.min() < 0 or np.quantile(present, 0.95) > 105:
        return False
    if meaning.is_ratio or meaning.says("accessibility|retainability"):
        return True
    return bool((present % 1).any()) and (is_share(present) or meaning.says(f"{DROP}|{_BLOCKED}"))


def _bad_side(meaning: Meaning, present: Floats) -> Bad:
    """`Retainability` is 99.8 in one report and 0.2 in the next."""
    typical = np.median(present[present > 0]) if present.any() else 0
    says_failures = meaning.says(rf"{FAILURE}|{DROP}|{_BLOCKED}|dr|dcr|cdr|loss|lost|discards?")
    says_successes = meaning.says(rf"{SUCCESS}|sr|cssr|[a-z]?ho?sr|accessibility")
    if says_failures != says_successes:
        return "low" if says_successes or np.median(present) > 80 else "high"
    return "low" if typical > 50 or (typical > 0.9 and present.max() <= 1) else "high"
