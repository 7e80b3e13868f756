"""Finds the harmed bins of whole sites, day after day.

A harmed bin goes into later days' history with its usual values, not its own. So a fault that hurts users never becomes
the usual, however long it lasts or often it returns, while a harmless change does within a week.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ml.alarms import policy
from ml.alarms.harm.causes import Diagnostician
from ml.alarms.harm.signs import REPORTED, Scene, Sign
from ml.alarms.harm.traffic import lost_traffic
from ml.alarms.harm.usual import Usual
from ml.alarms.policy import Cause, SignName
from ml.alarms.roles import Roles
from ml.series.grid import Floats, Grid, Ints, Mask


class Harmed(NamedTuple):
    """An NE in a bin. NEs and columns are places in the values."""

    ne: int
    bin: int
    known_at: int
    """The bin whose data first sufficed. It is later than `bin` at the faint start of a fault."""
    sign: SignName
    cause: Cause
    share: float
    columns: list[int]
    """The sign's own first; none for silence."""
    observed: list[float]
    expected: list[float]
    missing_traffic: float | None
    taken_over: float | None
    failed_attempts: float
    harm: float
    usual: Floats
    """`(column,)`."""


class Earlier(NamedTuple):
    """What is needed of a harmed bin on a day that is not judged again."""

    ne: int
    bin: int
    sign: SignName
    usual: Floats


@dataclass(frozen=True)
class Judge:
    roles: Roles
    grid: Grid
    first_day: int
    """The domain's first that is at least half delivered."""
    typical: Mapping[int, float]
    """By day, what a typical NE carries in a bin."""

    def days_read(self, days: range) -> range:
        """The domain's first days have too few before them, so later ones stand in."""
        stop = days.stop
        if days.start < self.first_day + policy.FEWEST_USUAL_DAYS:
            stop = max(stop, self.first_day + policy.BORROWED_DAYS)
        return range(days.start - policy.USUAL_DAYS, stop)

    def harmed(self, values: Floats, days: range, sites: Ints, earlier: Sequence[Earlier]) -> list[Harmed]:
        """`values` are `(ne, bin, column)` of `days_read`, with `REPORTED` last."""
        per_day, read = self.grid.per_day, self.days_read(days)
        first_bin, healed = read.start * per_day, values.copy()
        known = np.full(values.shape[:2], "", dtype=object)
        found: list[Harmed] = []
        news: Sequence[Earlier | Harmed] = earlier
        for day in days:
            for row in news:
                healed[row.ne, row.bin - first_bin] = row.usual
                known[row.ne, row.bin - first_bin] = row.sign
            others = self._history_days(day)
            history = healed.reshape(len(values), len(read), per_day, -1)[:, others - read.start]
            usual = Usual(history, day - others, self.roles.traffic, self.grid)
            lead = max(policy.GATHERED_S // self.grid.period_s, 2)
            bins = np.arange(day * per_day - lead, (day + 1) * per_day)
            scene = Scene(self.roles, usual, values[:, bins - first_bin], bins, sites)
            news = of_day = list(self._of_day(scene, lead, known[:, bins - first_bin], self.typical.get(day, 0.0)))
            found += of_day
        return found

    def _history_days(self, day: int) -> Ints:
        if day < self.first_day + policy.FEWEST_USUAL_DAYS:
            days = np.arange(self.first_day, self.first_day + policy.BORROWED_DAYS)
            return days[days != day]
        return np.arange(max(day - policy.USUAL_DAYS, self.first_day), day)

    def _of_day(self, scene: Scene, lead: int, known: np.ndarray, typical: float) -> Iterator[Harmed]:
        signs, size = scene.signs(), self._size(scene, typical)
        hours, taken = self.grid.period_s / 3600, np.zeros(known.shape, dtype=bool)
        known_at: dict[SignName, Ints] = {}
        for name, sign in signs.items():
            evidence = sign.evidence
            if name in ("idle", "slow"):
                # What befalls an NE that carries next to nothing must be the clearer.
                evidence = evidence * np.minimum(size / policy.SMALL_NE, 1)
            # An NE that was down for part of a bin has few attempts and odd ratios in it.
            shows = sign.shows & ~taken
            known_at[name] = _known_at(shows, evidence, known[:, :lead] == name)
            if name == "down":
                taken = sign.shows.copy()
            elif name == "idle":
                taken |= known_at[name] >= 0
        harmed = {name: at >= 0 for name, at in known_at.items()}
        anyhow = np.any(list(harmed.values()), axis=0)
        if not anyhow.any():
            return
        missing, taken_over = lost_traffic(scene, harmed["down"] | harmed["idle"], anyhow | (known != ""))
        diagnostician = Diagnostician(scene, signs, harmed)
        for ne, place in np.argwhere(anyhow & (known == "")).tolist():
            at = ne, place
            own = [name for name in signs if harmed[name][at]]
            if (sure := min(int(known_at[name][at]) for name in own)) < lead:
                continue
            name = max(own, key=lambda name: signs[name].share[at] * policy.WEIGHTS[name])
            diagnosis = diagnostician.diagnose(name, ne, place)
            expected = {int(signs[each].column[at]): float(signs[each].expected[at]) for each in (name, *own)}
            clue = self.roles.traffic if name == "down" else diagnosis.clue
            if clue is not None and not np.isnan(scene.values[at][clue] + scene.expected[at][clue]):
                expected.setdefault(clue, float(scene.expected[at][clue]))
            expected.pop(REPORTED, None)
            share, weight = float(signs[name].share[at]), float(size[at])
            if name == "down":
                weight = max(weight, policy.LEAST_DOWN_SIZE)
            if diagnosis.cause == "site_down":
                weight *= policy.SITE_DOWN_WEIGHT
            yield Harmed(
                ne=ne,
                bin=int(scene.bins[place]),
                known_at=int(scene.bins[sure]),
                sign=name,
                cause=diagnosis.cause,
                share=share,
                columns=list(expected),
                observed=scene.values[at][list(expected)].tolist(),
                expected=list(expected.values()),
                missing_traffic=_number(missing[at]),
                taken_over=_number(taken_over[at]),
                failed_attempts=sum(float(signs[each].failed[at]) for each in own),
                harm=policy.WEIGHTS[name] * share * weight * hours,
                usual=_healed(scene, signs, own, at),
            )

    def _size(self, scene: Scene, typical: float) -> Floats:
        """`(ne, bin)`: the traffic at stake, in that of a typical NE."""
        if self.roles.traffic is None or not typical > 0:
            return np.ones(scene.values.shape[:2])
        expected = scene.expected[..., self.roles.traffic]
        return np.where(np.isnan(expected), 1, np.maximum(expected, 0) / typical)


def _known_at(shows: Mask, evidence: Floats, known: Mask) -> Ints:
    """`(ne, bin)`: the place of the bin from which each was known to be harmed, or −1. `known` is of the first bins."""
    known_at = np.full(shows.shape, -1)
    lead = known.shape[1]
    for ne in np.flatnonzero((evidence * shows).sum(axis=1) + known[:, -1] >= 1):
        first, total, is_known = 0, 0.0, False
        for place in range(shows.shape[1]):
            if place < lead and known[ne, place]:
                first, is_known = place + 1, True
            elif not shows[ne, place]:
                first, total, is_known = place + 1, 0.0, False
            else:
                # A fault begins with its first evidence.
                first += not (total or is_known or evidence[ne, place])
                total += evidence[ne, place]
                if place >= lead and (is_known or total >= 1):
                    known_at[ne, first : place + 1] = place
                    first, is_known = place + 1, True
    return known_at


def _healed(scene: Scene, signs: Mapping[SignName, Sign], own: list[SignName], at: tuple[int, int]) -> Floats:
    """What a new NE does first may be its habit, so where nothing is usual yet its own values stay."""
    usual = scene.expected[at].copy()
    is_new = np.isnan(usual)
    for name in own:
        usual[signs[name].column[at]] = signs[name].expected[at]
    usual[is_new] = scene.values[at][is_new]
    usual[REPORTED] = 1
    return usual


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
