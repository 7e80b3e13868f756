"""Plants faults in a copy of a real export, as they would show in that vendor's columns. Availability is left alone."""

from dataclasses import dataclass

import numpy as np

from benchmarks.triage.operators import DAY_S, HOUR_S, epoch_s, lost_availability

# Bins kept clear around a fault on its site, so that each is judged by itself. Its cell is also left alone for a day.
_SITE_GAP = 5
# The first part of an export is left as it is: a fault can only be told from what came before.
_HISTORY_SHARE = 1 / 3
# A cell that is this full every day is no place to plant congestion.
_ROOMY = 0.7


@dataclass(frozen=True)
class Planted:
    cause: str
    nes: tuple[str, ...]
    start_s: int
    end_s: int
    strength: float
    """From 0, the mildest that an engineer would act on, to 1."""


class _Struck:
    """The rows under one fault, to be changed in place."""

    def __init__(self, rows, vendor, strength, rng):
        self.rows, self.vendor, self.strength, self.rng = rows, vendor, strength, rng

    def between(self, mildest, worst):
        """A figure for each row: no fault is equally strong in all its bins."""
        return (mildest + (worst - mildest) * self.strength) * self.rng.uniform(0.9, 1.1, len(self.rows))

    def scale(self, columns, factor):
        for column in columns:
            values = self.rows[column]
            self.rows[column] = (values * factor).round(0 if (values % 1 == 0).all() else 4)

    def by_chance(self, share):
        """The share that is counted, where the export tells out of how many."""
        if not self.vendor.attempts:
            return share
        attempts = self.rows[self.vendor.attempts[0]].clip(lower=1).astype(int)
        return self.rng.binomial(attempts, share) / attempts

    def fail_setups(self, share):
        failed = self.by_chance(share)
        for column in self.vendor.setups[self.rng.integers(len(self.vendor.setups))]:
            self.rows[column] = (self.rows[column] * (1 - failed)).round(4)

    def drop_sessions(self, share):
        dropped = self.by_chance(share) * self.vendor.whole
        for column in self.vendor.drops:
            self.rows[column] = (self.rows[column] + dropped).clip(upper=self.vendor.whole).round(4)


def _sleeping_cell(cell, vendor):
    counts = [*vendor.volumes, *vendor.voice, *vendor.users, *vendor.attempts, *vendor.other_counts]
    kept = {"Time", "Site", "Cell", *vendor.availability, *vendor.settings, *vendor.noise}
    for column in cell.rows.columns.difference(list(kept)):
        idle = 0 if column in counts else vendor.when_idle.get(column, np.nan)
        cell.rows[column] = cell.rows[column] * 0 + idle


def _access_failures(cell, vendor):
    failed = cell.between(0.1, 0.6)
    # Phones try again, so attempts rise and less traffic is lost than set-ups.
    cell.scale(vendor.attempts, 1 + failed / 2)
    cell.fail_setups(failed)
    cell.scale((*vendor.volumes, *vendor.voice, *vendor.users, *vendor.utilisation), 1 - failed / 2)


def _drops(cell, vendor):
    cell.drop_sessions(cell.between(0.04, 0.2))


def _congestion(cell, vendor):
    cell.scale((*vendor.users, *vendor.attempts, *vendor.voice), cell.between(1.8, 3.5))
    cell.scale(vendor.volumes, cell.between(1.2, 1.6))
    cell.scale(vendor.utilisation[1:], 1.5)
    cell.rows[vendor.utilisation[0]] = (vendor.whole * (1 - cell.between(0.09, 0.01))).round(4)
    cell.scale(vendor.throughput[:1], cell.between(0.35, 0.1))
    cell.scale(vendor.throughput[1:], cell.between(0.7, 0.4))
    # Without a throughput column, congestion shows only once it refuses users.
    cell.fail_setups(cell.between(0, 0.04) if vendor.throughput else cell.between(0.05, 0.15))


def _interference(cell, vendor):
    for column in vendor.noise:
        cell.rows[column] += cell.between(8, 18).round(2)
    cell.scale(vendor.uplink_errors, cell.between(1.5, 3))
    cell.drop_sessions(cell.between(0.015, 0.06))
    cell.fail_setups(cell.between(0.02, 0.1))
    cell.scale(vendor.volumes, cell.between(0.95, 0.8))


def _transport(cell, vendor):
    cell.scale(vendor.throughput, cell.between(0.35, 0.1))
    cell.scale((*vendor.volumes, *vendor.utilisation), cell.between(0.7, 0.4))


# The widest comes first, while there is room for it.
EFFECTS = {
    "transport": _transport,
    "congestion": _congestion,
    "interference": _interference,
    "sleeping_cell": _sleeping_cell,
    "access_failures": _access_failures,
    "drops": _drops,
}


def causes_shown(rows, vendor):
    """Those for which the export has the columns."""
    needs = {
        "transport": vendor.throughput and "Site" in rows,
        "congestion": vendor.utilisation,
        "interference": vendor.noise,
    }
    return [cause for cause in EFFECTS if needs.get(cause, True)]


def plant(export, vendor, each, seed):
    """A copy with `each` faults of every cause that it can show, and what they are."""
    rng = np.random.default_rng(seed)
    rows = export.astype(dict.fromkeys(export.select_dtypes("number"), float))
    places, times, planted = _Places(rows, vendor), epoch_s(rows["Time"]), []
    for cause in causes_shown(rows, vendor):
        for _ in range(each):
            bin_count = int(rng.integers(3, 6) if vendor.period_s == HOUR_S else rng.integers(1, 3))
            nes, start_s = places.take(cause, bin_count, rng)
            fault = Planted(cause, nes, start_s, start_s + bin_count * vendor.period_s, rng.uniform())
            under = rows["Cell"].isin(nes) & times.between(fault.start_s, fault.end_s, inclusive="left")
            struck = _Struck(rows[under].copy(), vendor, fault.strength, rng)
            EFFECTS[cause](struck, vendor)
            rows.loc[under] = struck.rows
            planted.append(fault)
    return rows, planted


class _Places:
    """Where a fault may still go. Each frame is `(bin, cell)`."""

    def __init__(self, rows, vendor):
        times = epoch_s(rows["Time"])
        bins = np.arange(times.min(), times.max() + 1, vendor.period_s)

        def by_bin(values):
            return values.astype(float).groupby([times, rows["Cell"]]).max().unstack().reindex(bins)

        def usual(frame):
            return frame.groupby(bins % DAY_S).transform("median")

        traffic = by_bin(rows[(*vendor.volumes, *vendor.voice)[0]])
        typical = np.nanmedian(traffic.where(traffic > 0))
        self._busy = (traffic >= typical) & (usual(traffic) >= typical / 2)
        self._roomy = usual(by_bin(rows[vendor.utilisation[0]])) < _ROOMY * vendor.whole if vendor.utilisation else None
        self._bins_a_day = DAY_S // vendor.period_s
        self._site = rows.groupby("Cell")["Site" if "Site" in rows else "Cell"].first()
        # Two bins clear of real outages.
        self._free = by_bin(lost_availability(rows, vendor)).fillna(1).rolling(5, center=True, min_periods=1).max() == 0
        self._free.iloc[: round(len(bins) * _HISTORY_SHARE)] = False

    def take(self, cause, bin_count, rng):
        fit = self._free & self._busy
        if cause == "congestion":
            fit &= self._roomy
        if cause == "transport":
            fit &= self._free.T.groupby(self._site).transform("min").T & (self._site.map(self._site.value_counts()) > 1)
        lasts, cells = np.nonzero(fit.rolling(bin_count).sum() == bin_count)
        if not len(lasts):
            raise ValueError(f"the export has no room left for {cause}; plant fewer faults in it")
        choice = rng.integers(len(lasts))
        start, stop, cell = lasts[choice] + 1 - bin_count, lasts[choice] + 1, fit.columns[cells[choice]]
        site = tuple(self._site.index[self._site == self._site[cell]])
        for nes, gap in (site, _SITE_GAP), ((cell,), self._bins_a_day):
            self._free.loc[fit.index[max(start - gap, 0) : stop + gap], list(nes)] = False
        return site if cause == "transport" else (cell,), int(fit.index[start])
