"""When an NE counts as unstable: a detector's confidence in it has fallen, and has not recovered."""

import numpy as np

from ml.series.grid import Mask, Singles

STABILITY_DAYS = 2
_BLOCKS_A_DAY = 2
_UNSTABLE, _RECOVERED = 0.35, 0.7


def judge_stability(confidence: Singles) -> tuple[Mask, Singles]:
    """From (ne, bin) over STABILITY_DAYS: which NEs end up unstable, and their last half day's median confidence."""
    unstable, latest = np.zeros(len(confidence), dtype=bool), np.full(len(confidence), np.nan, dtype=np.float32)
    for block in np.array_split(confidence, min(STABILITY_DAYS * _BLOCKS_A_DAY, confidence.shape[1]), axis=1):
        # Tasks share threads, so NumPy's warning about rows without a value cannot be switched off.
        latest, heard = np.full_like(latest, np.nan), ~np.isnan(block).all(axis=1)
        latest[heard] = np.nanmedian(block[heard], axis=1)
        unstable = (unstable | (latest <= _UNSTABLE)) & ~(latest >= _RECOVERED)
    return unstable, latest
