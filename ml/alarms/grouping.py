"""Finds the alarms that likely share a cause: they start together, under one parent or across the fleet."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ml.alarms import policy

Lineage = tuple[str, ...]
"""An NE's parents, widest first. An unknown parent is empty text."""


class Onset(NamedTuple):
    ne: str
    start_s: int
    lineage: Lineage
    kind: str = ""
    """Above the site, only alarms of one kind share a cause."""


class Group(NamedTuple):
    members: list[int]
    lineage: Lineage | None
    """The parents that they share: empty for the fleet, None for a lone alarm."""


def group_alarms(onsets: Sequence[Onset], together_s: int, size: Callable[[Lineage, int], int]) -> list[Group]:
    """Every alarm is in one group. `size(lineage, at_s)` counts the NEs under a parent."""
    left = sorted(range(len(onsets)), key=lambda index: onsets[index])
    levels = max((len(onset.lineage) for onset in onsets), default=0)
    groups = []
    for depth in range(levels + 1):
        under: dict[tuple[Lineage, str], list[int]] = defaultdict(list)
        for index in left:
            onset = onsets[index]
            if depth == 0 or onset.lineage[depth - 1]:
                under[onset.lineage[:depth], "" if depth == levels > 0 else onset.kind].append(index)
        for (lineage, _), alarms in under.items():
            for members in _bursts(alarms, onsets, together_s):
                burst = [onsets[index] for index in members]
                if _explains(burst, depth, levels, size(lineage, burst[0].start_s)):
                    groups.append(Group(members, lineage))
        grouped = {index for group in groups for index in group.members}
        left = [index for index in left if index not in grouped]
    return groups + [Group([index], None) for index in left]


def join_related(groups: list[Group], pairs: Sequence[tuple[int, int]]) -> list[Group]:
    """Groups that a pair of alarms links become one, under the parents that they all share."""
    group_of = {member: group for group in groups for member in group.members}
    for pair in pairs:
        larger, smaller = sorted((group_of[member] for member in pair), key=lambda group: -len(group.members))
        if larger is not smaller:
            lineages = [group.lineage for group in (larger, smaller) if group.lineage is not None]
            joined = Group(larger.members + smaller.members, min(lineages, key=len, default=None))
            group_of |= dict.fromkeys(joined.members, joined)
    return list({id(group): group for group in group_of.values()}.values())


def _explains(burst: list[Onset], depth: int, levels: int, size: int) -> bool:
    nes = {onset.ne: onset.lineage for onset in burst}
    narrowest = depth == levels > 0
    fewest = policy.FEWEST_SIBLINGS if narrowest else policy.FEWEST_TOGETHER
    share = policy.PARENT_SHARE if depth else policy.FLEET_SHARE
    if len(nes) < max(fewest, size * share):
        return False
    children = Counter(lineage[depth] for lineage in nes.values() if depth < levels and lineage[depth])
    return max(children.values(), default=0) < policy.CHILD_SHARE * len(nes)


def _bursts(alarms: list[int], onsets: Sequence[Onset], together_s: int) -> Iterator[list[int]]:
    """Spells of `together_s` in which several alarms start. The fullest are cut out first, so none splits an outage."""
    alarms = sorted(alarms, key=lambda index: onsets[index].start_s)
    starts = [onsets[index].start_s for index in alarms]
    stop, spells = 0, []
    for first, start_s in enumerate(starts):
        while stop < len(starts) and starts[stop] <= start_s + together_s:
            stop += 1
        if stop - first > 1 and (first == 0 or starts[first - 1] != start_s):
            spells.append((first - stop, first, stop))
    taken = [False] * len(alarms)
    for _, first, stop in sorted(spells):
        free = [place for place in range(first, stop) if not taken[place]]
        if len(free) > 1:
            for place in free:
                taken[place] = True
            yield [alarms[place] for place in free]
