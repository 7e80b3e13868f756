"""Greedy mRMR without labels, as in section 3.1.2 of the USAD and LSTM paper: the candidates stand in for a target."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ml.series.grid import Floats, Ints

Codes = NDArray[np.int8]

# Odd, so that an NE's constant value falls in the middle of a bin. The time grows with the square.
QUANTILES = 5
_BLOCK = 64


class Ranking(NamedTuple):
    order: list[int]
    """Candidates, the best first."""
    relevance: Floats
    """`(candidate,)`: mean mutual information with the others, in bits."""


def rank_candidates(values: Floats, ne: Ints, count: int) -> Ranking:
    """The best `count` of `(candidate, row)`. `ne` says whose each row is; NaN is no value.

    Each pick has the highest relevance less its mean mutual information with the earlier picks. Ties go to the
    earlier candidate. Those that vary within no NE come last, and the empty after the constant.
    """
    codes = quantile_codes(values, ne)
    varies = ((codes >= 0) & (codes != QUANTILES // 2)).any(axis=1)
    live, rest = np.flatnonzero(varies), np.flatnonzero(~varies)
    information = mutual_information(codes[live])
    relevance = np.zeros(len(values))
    relevance[live] = (information.sum(axis=1) - information.diagonal()) / max(len(live) - 1, 1)

    picks: list[int] = []
    redundancy = np.zeros(len(live))
    while len(picks) < min(count, len(live)):
        merit = relevance[live] - redundancy / max(len(picks), 1)
        merit[picks] = -np.inf
        # Rounded, or the order of a sum would decide between equal candidates.
        picks.append(int(merit.round(10).argmax()))
        redundancy += information[picks[-1]]
    rest = rest[np.argsort((codes[rest] < 0).all(axis=1), kind="stable")]
    return Ranking([*live[picks].tolist(), *rest.tolist()][:count], relevance)


def quantile_codes(values: Floats, ne: Ints) -> Codes:
    """`(candidate, row)`: the quantile bin of each value among its own NE's, or -1 for no value.

    Over the whole fleet, every statistic of level would only tell big cells from small. Equal values share their
    middle rank, so a rare dip from 100% is told apart just as a rare rise from zero is.
    """
    codes = np.full(values.shape, -1, dtype=np.int8)
    for one in np.unique(ne):
        (rows,) = np.nonzero(ne == one)
        own = values[:, rows]
        # NaN sorts last, so it shifts no rank.
        twice_rank = [s.searchsorted(v) + s.searchsorted(v, "right") for s, v in zip(np.sort(own), own, strict=True)]
        present = ~np.isnan(own)
        twice_count = np.maximum(2 * present.sum(axis=1, keepdims=True), 1)
        codes[:, rows] = np.where(present, np.reshape(twice_rank, own.shape) * QUANTILES // twice_count, -1)
    return codes


def mutual_information(codes: Codes) -> Floats:
    """`(candidate, candidate)` in bits: over the rows that both have, times those rows' share of all.

    Without that weight, two sparse candidates would seem to explain each other by chance.
    """
    count, rows = codes.shape
    # Sums of ones are exact in float32, so the result does not depend on how BLAS orders them.
    one_hot = (codes == np.arange(QUANTILES)[:, None, None]).astype(np.float32)
    n_log_n = np.arange(rows + 1) * np.log2(np.arange(rows + 1).clip(1))
    upper = np.zeros((count, count))
    for first in range(0, count, _BLOCK):
        block = one_hot[:, first : first + _BLOCK].reshape(-1, rows)
        joint = (one_hot[:, first:] @ block.T).astype(np.intp).reshape(QUANTILES, count - first, QUANTILES, -1)
        theirs, ours = joint.sum(axis=2), joint.sum(axis=0)
        bits = n_log_n[joint].sum(axis=(0, 2)) + n_log_n[theirs.sum(axis=0)]
        bits -= n_log_n[theirs].sum(axis=0) + n_log_n[ours].sum(axis=1)
        upper[first : first + _BLOCK, first:] = bits.T.clip(0) / rows
    return np.triu(upper) + np.triu(upper, 1).T
