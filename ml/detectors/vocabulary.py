"""Decides what an inventory's text attributes are, and turns them into numbers."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ml.series.grid import Ints, Singles

# Up to this many distinct values are always categories: bands, vendors, cell types.
_FEW = 12
_MOST_CATEGORIES = 256


@dataclass(frozen=True)
class Vocabulary:
    categories: dict[str, list[str]]
    """By attribute. Code 0 is for an absent or unknown category; the listed ones count from 1."""
    reals: dict[str, list[float]]
    """By attribute, its mean and standard deviation."""

    @classmethod
    def fit(cls, context: Sequence[Mapping[str, str]]) -> "Vocabulary":
        # An NE has a row for each of its days, and must count once.
        distinct = [dict(items) for items in sorted({tuple(sorted(row.items())) for row in context})]
        categories, reals = {}, {}
        for name in sorted({name for row in distinct for name in row}):
            counts = Counter(row[name] for row in distinct if row.get(name))
            if len(counts) < 2:
                continue
            numbers = np.array([_number(text) for text in counts])
            finite = numbers[np.isfinite(numbers)]
            # A stray "n/a" does not make categories of latitudes.
            numeric = len(finite) >= 0.9 * len(numbers) and finite.std() > 0
            id_like = len(counts) > _FEW and 2 * len(counts) > counts.total()
            if numeric and ((finite % 1).any() or (len(counts) > _FEW and not id_like)):
                reals[name] = [float(finite.mean()), float(finite.std())]
            elif not id_like:
                categories[name] = sorted(text for text, _ in counts.most_common(_MOST_CATEGORIES))
        return cls(categories, reals)

    def encode(self, context: Sequence[Mapping[str, str]]) -> tuple[Ints, Singles]:
        """Category codes (row, attribute) and standardised reals (row, attribute); 0 for what is unknown."""
        codes = np.zeros((len(context), len(self.categories)), dtype=np.int64)
        for column, (name, known) in enumerate(self.categories.items()):
            code_of = {text: code for code, text in enumerate(known, 1)}
            codes[:, column] = [code_of.get(row.get(name, ""), 0) for row in context]
        reals = np.zeros((len(context), len(self.reals)))
        for column, (name, (mean, deviation)) in enumerate(self.reals.items()):
            reals[:, column] = [(_number(row.get(name, "")) - mean) / deviation for row in context]
        return codes, np.nan_to_num(reals).clip(-3, 3).astype(np.float32)


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if abs(number) < 1e100 else math.nan
