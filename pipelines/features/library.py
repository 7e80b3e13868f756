"""The rows of `feature_library`: ranks and typical values, in the whole domain and in each context group."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ml.detectors.vocabulary import Vocabulary
from ml.features.catalogue import AUTO_COUNT, WEEKDAY, Feature
from ml.features.selection import rank_candidates
from ml.series.grid import Floats
from pipelines.features.sample import NES, Sampler
from pipelines.ingest.context import Attributes, Context

Row = dict[str, Any]

ALL = "all"
_MOST_GROUPS = 16
_NES_PER_GROUP = 12


def plain_rows(features: Sequence[Feature]) -> list[Row]:
    """Without figures."""
    return [_row(ALL, rank, feature) for rank, feature in enumerate(features, 1)]


def listed_rows(sampler: Sampler, features: Sequence[Feature]) -> list[Row]:
    """In the list's own order, which is that of the columns."""
    values, ne = sampler.draw(sorted(sampler.nes[:NES]), features)
    return _rows(ALL, features, range(len(features)), values, rank_candidates(values, ne, 0).relevance)


def best_rows(sampler: Sampler, candidates: Sequence[Feature]) -> list[Row]:
    """The best candidates, then the weekday."""
    features = (*candidates, Feature(WEEKDAY, None))
    values, ne = sampler.draw(sorted(sampler.nes[:NES]), features)
    order, relevance = rank_candidates(values, ne, AUTO_COUNT)
    best = [index for index in order if index < len(candidates)][: AUTO_COUNT - 1]
    return _rows(ALL, features, [*best, len(candidates)], values, relevance)


def group_rows(sampler: Sampler, features: Sequence[Feature]) -> list[Row]:
    """Within a group, the chosen features are the only candidates."""
    context = Context.load(sampler.work).on(sampler.days[-1])
    groups = _groups({ne: context[ne] for ne in sampler.nes if ne in context})
    if not groups:
        return []
    nes = sorted({ne for members in groups.values() for ne in members[:_NES_PER_GROUP]})
    values, ne = sampler.draw(nes, features)
    rows = []
    for group, members in groups.items():
        own = np.isin(nes, members)[ne]
        order, relevance = rank_candidates(values[:, own], ne[own], len(features))
        rows += _rows(group, features, order, values[:, own], relevance)
    return rows


def _groups(context: Mapping[str, Attributes]) -> dict[str, list[str]]:
    """Members by group. Whole attributes are taken while they fit, those with the fewest values first."""
    categories = Vocabulary.fit(list(context.values())).categories
    groups: dict[str, list[str]] = {}
    for name, known in sorted(categories.items(), key=lambda item: (len(item[1]), item[0])):
        if len(groups) + len(known) <= _MOST_GROUPS and len(known) < len(context):
            groups |= {f"{name}={text}": [ne for ne, own in context.items() if own.get(name) == text] for text in known}
    return groups


def _rows(
    group: str, features: Sequence[Feature], order: Sequence[int], values: Floats, relevance: Floats
) -> list[Row]:
    rows = []
    for rank, index in enumerate(order, 1):
        present = values[index][~np.isnan(values[index])]
        low, median, high = np.quantile(present, [0.05, 0.5, 0.95]) if len(present) else [None] * 3
        figures = {"relevance": relevance[index], "low": low, "median": median, "high": high}
        rows.append(_row(group, rank, features[index]) | figures)
    return rows


def _row(group: str, rank: int, feature: Feature) -> Row:
    return {"context_group": group, "feature": feature.column, "rank": rank, "definition": json.dumps(asdict(feature))}
