"""Each kind of harm, and the evidence for it in each bin. Arrays are `(ne, bin)` unless they say otherwise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ml.alarms import policy
from ml.alarms.harm.usual import Usual, log_ratio
from ml.alarms.policy import Role, SignName
from ml.alarms.roles import RoleKpi, Roles, attempts_of, bad_share, quantile, whole_of
from ml.series.grid import Floats, Ints, Mask

# After the roles' columns: 1 where the NE reported, 0 where it was due and silent.
REPORTED = -1
RATIO_SIGNS: dict[SignName, Role] = {"access": "accessibility", "drops": "retainability", "handovers": "mobility"}


class Sign(NamedTuple):
    shows: Mask
    """Enough for a fault that is known to go on."""
    evidence: Floats
    """A fault is known once this adds up to 1 over bins in a row that show it."""
    share: Floats
    """Of the service, that was lost."""
    column: Ints
    expected: Floats
    failed: Floats
    """Attempts, beyond the usual."""


class Clue(NamedTuple):
    """A KPI that is no harm itself, and has moved to its bad side."""

    spreads: Floats
    """0 where none has."""
    column: Ints


@dataclass(frozen=True)
class Scene:
    """Some bins of whole sites, beside what is usual for them."""

    roles: Roles
    usual: Usual
    values: Floats
    """`(ne, bin, column)`."""
    bins: Ints
    sites: Ints
    """`(ne,)`. An NE without a site has a number of its own."""

    @cached_property
    def slots(self) -> Ints:
        return self.bins % self.usual.grid.per_day

    @cached_property
    def expected(self) -> Floats:
        """`(ne, bin, column)`."""
        return self.usual.values[:, self.slots]

    def in_site(self, cells: Floats | Mask) -> Floats:
        """The sum over each NE's site."""
        sums = np.zeros((self.sites.max() + 1, len(self.bins)))
        np.add.at(sums, self.sites, np.nan_to_num(cells))
        return sums[self.sites]

    def most_of_site(self, struck: Mask) -> Mask:
        count, due = self.in_site(struck), self.in_site(~np.isnan(self.values[..., REPORTED]))
        return (count >= policy.FEWEST_SIBLINGS) & (count >= policy.SITE_SHARE * due)

    def signs(self) -> dict[SignName, Sign]:
        """The gravest first."""
        signs: dict[SignName, Sign] = {"down": self._down(), "idle": self._idle()}
        signs |= {name: self._failures(name, role) for name, role in RATIO_SIGNS.items()}
        return signs | {"slow": self._slow()}

    @cached_property
    def crowding(self) -> Clue:
        """Utilisation is near its limit, or well above the usual."""
        clues = []
        for kpi in self.roles.having("utilisation"):
            load = self.values[..., kpi.column] / whole_of(self.roles, kpi, self._whole)
            rise = log_ratio(self.values[..., kpi.column], self.expected[..., kpi.column])
            is_high = (load >= policy.FULL_LOAD) | (load >= policy.HIGH_LOAD) & (rise >= np.log(policy.CROWDED))
            spreads = rise / np.maximum(self.usual.noise(kpi.column)[:, self.slots], policy.LEAST_NOISE)
            clues.append(self._clue(kpi.column, np.where(is_high, np.fmax(spreads, 1), 0)))
        if not clues:
            for column in self._loads():
                rise = log_ratio(self.values[..., column], self.expected[..., column])
                spreads = rise / np.maximum(self.usual.noise(column)[:, self.slots], policy.LEAST_NOISE)
                clues.append(self._clue(column, np.where(rise >= np.log(policy.CROWDED), spreads, 0)))
        return self._strongest(clues)

    @cached_property
    def bad_radio(self) -> Clue:
        clues = []
        for kpi in self.roles.having("radio"):
            if kpi.bad:
                own, usual = self.values[..., kpi.column], self.expected[..., kpi.column]
                noise = np.maximum(self.usual.noise(kpi.column, as_ratio=False)[:, self.slots], 0.005 * np.abs(usual))
                spreads = kpi.bad * (own - usual) / np.maximum(noise, 1e-9)
                # With nobody to measure, vendors write 0.
                clues.append(
                    self._clue(kpi.column, np.where((spreads >= policy.RADIO_SPREADS) & (own != 0), spreads, 0))
                )
        return self._strongest(clues)

    def _down(self) -> Sign:
        signs = [self._silence()]
        hour = self.usual.grid.second_of_day(self.bins) / 3600
        at_night = (hour >= policy.NIGHT_HOURS[0]) | (hour < policy.NIGHT_HOURS[1])
        for kpi in self.roles.having("availability"):
            past, now = self._split(bad_share(self.roles, kpi, self._whole, self.usual.grid.period_s))
            always = quantile(past.reshape(len(past), -1), 0.25, axis=1)[:, None]
            asleep = self.usual.around(np.fmax, quantile(past, 0.5, axis=1))[:, self.slots]
            sleeps = at_night & (asleep >= np.nan_to_num(always) + policy.DOWN_SHARE) & (self.usual.grid.per_day > 1)
            lost = np.where(sleeps, 0, now - np.nan_to_num(always))
            whole = whole_of(self.roles, kpi, self._whole)
            up = always * self.usual.grid.period_s if kpi.bad > 0 else (1 - always) * whole
            expected = np.where(np.isnan(always), 0 if kpi.bad > 0 else whole, up)
            # An outage is judged by the availability itself, so that 89.9% counts where 99.5% is usual.
            is_outage = (now > policy.DOWN_SHARE) & (lost >= 0.9 * policy.DOWN_SHARE)
            signs.append(self._sign(kpi.column, lost >= policy.STILL_DOWN_SHARE, is_outage, lost, expected))
        return self._gravest(signs)

    def _silence(self) -> Sign:
        """Only of an NE that always reports. The scores judge the others' silence by their habits."""
        past = self.usual.history[..., REPORTED].reshape(len(self.values), -1)
        missed, due = (past == 0).sum(axis=1), (~np.isnan(past)).sum(axis=1)
        is_regular = (due >= self.usual.grid.per_day) & (missed <= policy.REGULAR_SILENCE * due)
        silent = (self.values[..., REPORTED] == 0) & is_regular[:, None]
        return self._sign(REPORTED, silent, silent, 1.0, 1.0)

    def _idle(self) -> Sign:
        signs = []
        for column in self._loads():
            own, expected = self.values[..., column], self.expected[..., column]
            lowest = self.usual.lowest(column)[:, self.slots]
            left = own / np.where(expected > 0, expected, np.nan)
            telling = (left <= policy.IDLE_SHARE) & (own < policy.BELOW_LOWEST * lowest)
            evidence = self._evidence(self._spreads(column, -1), policy.IDLE_SPREADS)
            # Nothing at all, where there has always been something, needs no statistics.
            is_empty = (own == 0) & (lowest > policy.IDLE_SHARE * expected)
            evidence = np.fmax(evidence, is_empty * self.usual.grid.period_s / policy.EMPTY_S)
            signs.append(self._sign(column, left <= policy.STILL_IDLE_SHARE, telling * evidence, 1 - left, expected))
        return self._gravest(signs)

    def _failures(self, name: SignName, role: Role) -> Sign:
        signs, (least_share, least_failed) = [], policy.LEAST_FAILURES[name]
        # Failures that the radio conditions explain are less likely to be chance.
        doubled = np.where(self.bad_radio.spreads > 0, 2, 1)
        for kpi in self.roles.having(role):
            share = bad_share(self.roles, kpi, self._whole, self.usual.grid.period_s)
            # With no attempts, a ratio means nothing.
            idle = self._whole[..., list(kpi.attempts)].sum(axis=2) == 0 if kpi.attempts else share == 1
            past, now = self._split(np.where(idle, np.nan, share))
            past = past.reshape(len(past), -1)
            # Of a few days, two may be faulty themselves.
            common = np.clip(1 - 2 / max(past.shape[1] - 1, 1), 0.5, 1 - policy.LOWEST_SHARE)
            usual, high = (quantile(past, rank, axis=1)[:, None] for rank in (0.5, common))
            excess: Floats = now - usual
            shows = (excess >= least_share / 2) & (now > high)
            failed = excess * self._attempts(kpi, share, shows)
            telling = (excess * doubled >= least_share) & (now >= policy.ABOVE_HIGHEST * high)
            hours = self.usual.grid.period_s / 3600
            evidence = failed * doubled / least_failed
            if kpi.attempts:
                evidence /= max(hours, 1) ** 0.5
            else:
                # An estimate may be far too high, and then one failure among few looks like many. That does not last.
                evidence = np.minimum(evidence, max(hours, 0.25) / policy.ESTIMATED_HOURS)
            evidence = np.where(telling, evidence, 0)
            expected = (usual if kpi.bad > 0 else 1 - usual) * whole_of(self.roles, kpi, self._whole)
            signs.append(self._sign(kpi.column, shows & (failed >= 1), evidence, excess, expected, failed))
        return self._gravest(signs)

    def _attempts(self, kpi: RoleKpi, share: Floats, shows: Mask) -> Floats:
        """Only of the NEs that show a rise, since an estimate is costly."""
        wanted = np.flatnonzero(shows.any(axis=1))
        attempts, known = np.zeros(self.values.shape[:2]), slice(0, share.shape[1] - len(self.bins))
        if len(wanted):
            attempts[wanted] = attempts_of(self.roles, kpi, self._whole[wanted], share[wanted], known)[:, known.stop :]
        return attempts

    def _slow(self) -> Sign:
        signs = []
        for kpi in self.roles.having("integrity"):
            own, expected = self.values[..., kpi.column], self.expected[..., kpi.column]
            left = np.exp(-kpi.bad * log_ratio(np.where(own > 0, own, np.nan), expected))
            if kpi.bad < 0:
                beyond = own < self.usual.lowest(kpi.column)[:, self.slots]
            else:
                beyond = own > self.usual.highest(kpi.column)[:, self.slots]
            telling = beyond & (left <= policy.SLOW_SHARE)
            spreads = np.where(telling, self._spreads(kpi.column, kpi.bad), 0)
            # What a whole site shows, or a clue explains, is less likely to be one user's bad luck.
            squares = np.where(self.most_of_site(telling), self.in_site(spreads**2), spreads**2)
            for clue in (self.crowding, self.bad_radio):
                squares = squares + np.minimum(clue.spreads**2, 3 * spreads**2)
            evidence = telling * self._evidence(np.sqrt(squares), policy.SLOW_SPREADS)
            signs.append(self._sign(kpi.column, left <= policy.STILL_SLOW_SHARE, evidence, 1 - left, expected))
        return self._gravest(signs)

    def _loads(self) -> list[int]:
        """The columns that say whether the NE is used at all: its traffic, and its main attempts."""
        attempts = [kpi.attempts[0] for kpi in self.roles.having("accessibility") if kpi.attempts]
        return list(dict.fromkeys(column for column in (self.roles.traffic, *attempts[:1]) if column is not None))

    def _spreads(self, column: int, side: int) -> Floats:
        miss = side * log_ratio(self.values[..., column], self.expected[..., column])
        return miss / np.maximum(self.usual.noise(column)[:, self.slots], policy.LEAST_NOISE)

    def _evidence(self, spreads: Floats, enough: float) -> Floats:
        """Bins of a few minutes are no independent witnesses."""
        return (spreads / enough) ** 2 * min(self.usual.grid.period_s / policy.INDEPENDENT_S, 1)

    @cached_property
    def _whole(self) -> Floats:
        """`(ne, bin, column)`: the history, and then the scene."""
        history = self.usual.history
        return np.concatenate([history.reshape(len(history), -1, history.shape[3]), self.values], axis=1)

    def _split(self, whole: Floats) -> tuple[Floats, Floats]:
        """`(ne, day, slot)` of the history, and the scene's."""
        past, now = np.split(whole, [whole.shape[1] - len(self.bins)], axis=1)
        return past.reshape(self.usual.history.shape[:3]), now

    def _sign(
        self,
        column: int,
        shows: Mask,
        evidence: Floats | Mask,
        share: Floats | float,
        expected: Floats | float,
        failed: Floats | float = 0.0,
    ) -> Sign:
        def shown(cells: Floats | Mask | float) -> Floats:
            return np.where(shows, np.nan_to_num(cells), 0.0)

        return Sign(shows, shown(evidence), shown(share), np.full(shows.shape, column), shown(expected), shown(failed))

    def _gravest(self, signs: list[Sign]) -> Sign:
        """KPIs of one role count the same failures, so in each bin the one with the most evidence speaks."""
        if not signs:
            return self._sign(0, np.zeros(self.values.shape[:2], dtype=bool), np.zeros(1), 0.0, 0.0)
        best = np.argmax([np.where(sign.shows, sign.evidence + 1e-3 * sign.share, -1) for sign in signs], axis=0)
        return Sign(*_chosen(signs, best))

    def _clue(self, column: int, spreads: Floats) -> Clue:
        return Clue(np.nan_to_num(spreads), np.full(spreads.shape, column))

    def _strongest(self, clues: list[Clue]) -> Clue:
        clues = clues or [self._clue(0, np.zeros(self.values.shape[:2]))]
        best = np.argmax([clue.spreads for clue in clues], axis=0)
        return Clue(*_chosen(clues, best))


def _chosen(options: list[Sign] | list[Clue], best: Ints) -> list[np.ndarray]:
    """Field by field, each bin's value from the option that `best` names there."""
    return [np.take_along_axis(np.stack(cells), best[None], 0)[0] for cells in zip(*options, strict=True)]
