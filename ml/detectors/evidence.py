"""Turns each KPI's miss into one score for the NE, with heavy tails and evidence gathered over bins."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Errors count in full up to about this multiple of the usual, and by their logarithm beyond.
_TAIL = 32.0
# Noise cancels in a mean of signed misses, so a smaller one is telling; and one spike is not a shift.
_SHIFT_TAIL = 8.0
_LARGEST_MISS = 30.0
_FADED = 0.4


def gather(miss: Tensor, smoothing: int, error: Tensor | None = None) -> Tensor:
    """The mean of three signs of a fault: errors now, errors lately, and misses that lately kept to one side.

    `miss` and `error` (by default its square) are (row, bin, kpi), and start `smoothing - 1` bins before the first
    scored bin. The result is (row, bin); NaN where no KPI has a value.
    """
    count = (~miss.isnan()).sum(2)
    now = ((miss.square() if error is None else error).nan_to_num() / _TAIL).log1p().sum(2) / count
    lately = now.unfold(1, smoothing, 1).nanmean(2)
    shift = (trailing_mean(miss, smoothing).square() / _SHIFT_TAIL).log1p().sum(2) / count[:, smoothing - 1 :]
    return (now[:, smoothing - 1 :] + lately + shift) / 3


def trailing_mean(miss: Tensor, bins: int) -> Tensor:
    """Of the bounded misses, with no value counting as none. The result is `bins - 1` shorter."""
    bounded = miss.nan_to_num().clamp(-_LARGEST_MISS, _LARGEST_MISS)
    length = miss.shape[1] - bins + 1
    total = torch.zeros_like(bounded[:, :length])
    for first in range(bins):
        total += bounded[:, first : first + length]
    return total / bins


def fading(misses: Sequence[Tensor], smoothing: int) -> Tensor:
    """(row, bin): whether a bin holds far less evidence than the last `smoothing` do. It is `smoothing - 1` shorter."""
    now = torch.stack([(miss.nan_to_num().square() / _TAIL).log1p().sum(2) for miss in misses]).sum(0)
    return now[:, smoothing - 1 :] < _FADED * now.unfold(1, smoothing, 1).mean(2)
