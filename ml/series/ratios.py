"""Finds which counters are successes of which attempts, from their values alone.

Two counters that merely follow the same traffic cross each other where they come close. Successes come right up to
their attempts and stop there.
"""

import numpy as np

from ml.series.grid import Floats

# All pairs are ranked on some rows and screened on fewer; the tightest few are judged on many.
_JUDGED_ROWS, _RANKED_ROWS, _SCREENED_ROWS, _TRIED = 8192, 1024, 128, 6
_FEWEST_ROWS = 20
# An attempt made just before a period ends succeeds in the next.
_MOST_ABOVE = 0.01
_LEAST_SHARE = 0.7
# Large counts never meet exactly, so there a share this high stands in for meeting.
_PLAINLY_CLOSE = 0.95


def find_ratios(values: Floats) -> list[tuple[int, int]]:
    """`values` is `(row, counter)`, NaN for no value. Returns `(successes, attempts)` columns, by successes."""
    rows = np.random.default_rng(0).permutation(len(values))[:_JUDGED_ROWS]
    sample = values[rows].T.copy()
    sample[np.isinf(sample)] = np.nan
    columns = [index for index, column in enumerate(sample) if _is_count(column)]
    counts = sample[columns]
    screened = counts[:, :_SCREENED_ROWS].copy()
    pairs = []
    for part, shares in enumerate(_shares(counts[:, :_RANKED_ROWS])):
        near = np.flatnonzero((shares >= _LEAST_SHARE) & (shares <= 1))
        near = near[(screened[part] > screened[near]).mean(axis=1) <= 4 * _MOST_ABOVE]
        tightest = near[np.argsort(-shares[near], kind="stable")]
        others = (whole for whole in tightest[:_TRIED] if whole != part)
        if (whole := next((w for w in others if _succeeds(counts[part], counts[w])), None)) is not None:
            pairs.append((columns[part], columns[whole]))
    return pairs


def _is_count(column: Floats) -> bool:
    """Whole, not negative, and with more levels than a state or a setting has."""
    present = column[~np.isnan(column)]
    whole = bool(((present >= 0) & (present == np.rint(present))).all())
    return whole and len(present) >= _FEWEST_ROWS and len(np.unique(present[:_RANKED_ROWS])) >= 8


def _shares(counts: Floats) -> Floats:
    """`(part, whole)`: one's sum over the other's, in the rows that have both."""
    sums = np.nan_to_num(counts) @ (~np.isnan(counts)).T.astype(np.float64)
    with np.errstate(all="ignore"):
        return sums / sums.T


def _succeeds(part: Floats, whole: Floats) -> bool:
    busy = part + whole > 0
    part, whole = part[busy], whole[busy]
    above, level, below = (part > whole).sum(), (part == whole).sum(), (part < whole).sum()
    if len(part) < _FEWEST_ROWS or above > _MOST_ABOVE * len(part) or below < max(3, 5 * above):
        return False
    share = np.median(part / np.maximum(whole, 1))
    meets = level >= max(0.005 * len(part), 10 * above, 2)
    # Counted apart, the two would differ by more than their own Poisson noise, which gives a median of 0.45 or more.
    in_step = np.median((part - share * whole) ** 2 / np.maximum(whole, 1)) < 0.15
    if share < (_LEAST_SHARE if meets or in_step else _PLAINLY_CLOSE) or np.ptp(part) == 0 or np.ptp(whole) == 0:
        return False
    # Two levels, such as a percentage and its ceiling, can be close without moving together.
    return bool(np.corrcoef(np.log1p(part), np.log1p(whole))[0, 1] > 0.9)
