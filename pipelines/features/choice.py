"""Which features a domain has. The choice is made once and kept, so new counters and retraining do not change it."""

import json
from collections import Counter

from ml.features.catalogue import FARO, Feature, candidates, default_window, parse_feature
from pipelines.config.errors import NotYetError, some
from pipelines.counters.meaning import watched
from pipelines.features.library import ALL, Row, best_rows, group_rows, listed_rows, plain_rows
from pipelines.features.sample import Sampler
from pipelines.ingest.elements import Elements
from pipelines.lake.spans import digest
from pipelines.lake.tables import COUNTERS, FEATURE_LIBRARY
from pipelines.models.split import split_days
from pipelines.runtime.work import Outcome, Work

# In Delta's log: a digest of the `features` setting.
_CHOSEN_UNDER = "kpiwatch/setting"


def choice_lookback(work: Work, again: bool) -> dict[str, range]:
    if not again and _is_ranked(_standing_rows(work)):
        return {}
    try:
        train = split_days(work, Elements.load(work)).train
    except NotYetError:
        return {}
    days = range(train[0] - work.grid.days_holding(2 * feature_window(work)), train[-1] + 1)
    return {"counters": days, "feed_faults": days}


def choose_features(work: Work, again: bool = False) -> Outcome:
    """A list needs no training days. Its rows get their figures from the first run that has some."""
    with work.lock("feature_library"):
        table, mark = work.table(FEATURE_LIBRARY), _mark(work)
        unmarked = table.exists and not table.mark(_CHOSEN_UNDER)
        # Format 1 had the setting in a footer, which other engines drop.
        if unmarked and table.snapshot.built_from() in (digest(work.domain.features), None):
            table.commit([], [], mark)
        stored = [] if again else _standing_rows(work)
        if _is_ranked(stored):
            return Outcome()
        kept = _features(stored)
        features, elements = kept or _listed(work), Elements.load(work)
        try:
            days = split_days(work, elements).train
        except NotYetError:
            if features is None:
                raise
            if kept:
                return Outcome()
            rows = plain_rows(features)
        else:
            sampler = Sampler.of_days(work, elements, days, feature_window(work))
            rows = best_rows(sampler, candidates(watched(work))) if features is None else listed_rows(sampler, features)
            rows += group_rows(sampler, _features(rows))
        table.widen()
        table.commit([table.snapshot.write(FEATURE_LIBRARY.table(rows))], table.snapshot.files, mark)
        return Outcome(len(rows))


def chosen_features(work: Work) -> tuple[Feature, ...]:
    if features := _features(work.table(FEATURE_LIBRARY).records()):
        return features
    raise NotYetError("No features have been chosen yet. Materialise `feature_library` first.")


def feature_window(work: Work) -> int:
    return work.domain.feature_window or default_window(work.grid.period_s)


def _mark(work: Work) -> tuple[str, int]:
    """A mark is a positive number of 63 bits."""
    return _CHOSEN_UNDER, digest(work.domain.features) >> 1 | 1


def _standing_rows(work: Work) -> list[Row]:
    """None once the `features` setting has changed."""
    table = work.table(FEATURE_LIBRARY)
    return table.records() if table.mark(_CHOSEN_UNDER) == _mark(work)[1] else []


def _is_ranked(rows: list[Row]) -> bool:
    return bool(_features(rows)) and any(row["relevance"] is not None for row in rows)


def _features(rows: list[Row]) -> tuple[Feature, ...]:
    ranked = sorted((row for row in rows if row["context_group"] == ALL), key=lambda row: row["rank"])
    return tuple(Feature.from_dict(json.loads(row["definition"])) for row in ranked)


def _listed(work: Work) -> tuple[Feature, ...] | None:
    """None for `auto`."""
    setting, counters = work.domain.features, work.table(COUNTERS).open_columns
    if not counters:
        raise NotYetError("There are no counters yet.")
    if setting == "auto":
        return None
    if setting == "faro":
        if lacking := sorted({feature.counter for feature in FARO if feature.counter} - set(counters)):
            problem = f"Faro's list needs the counters {some(lacking)}. Define them under `kpis`, or write `auto`."
            raise work.misconfigured("features", problem)
        return FARO
    features = []
    for number, entry in enumerate(setting, 1):
        try:
            features.append(parse_feature(entry, counters))
        except ValueError as error:
            raise work.misconfigured(f"features.{number}", str(error)) from None
    if twice := [column for column, count in Counter(feature.column for feature in features).items() if count > 1]:
        raise work.misconfigured("features", f"{some(twice)} is listed twice. Keep one.")
    return tuple(features)
