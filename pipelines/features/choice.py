"""Which features a domain has. The automatic choice is made once and kept, so new counters do not change it."""

import json
from collections import Counter
from dataclasses import asdict

from ml.features.catalogue import FARO, Feature, default_window, parse_feature, spread_over
from pipelines.errors import NotYetError, some
from pipelines.ingest.meaning import watched
from pipelines.lake.spans import digest
from pipelines.lake.tables import COUNTERS, FEATURE_LIBRARY
from pipelines.work import Outcome, Work


def choose_features(work: Work) -> Outcome:
    with work.lock("feature_library"):
        table = work.table(FEATURE_LIBRARY)
        setting = digest(work.domain.features)
        if table.snapshot.built_from() == setting:
            return Outcome()
        rows = [
            {"feature": feature.column, "rank": rank, "definition": json.dumps(asdict(feature))}
            for rank, feature in enumerate(_choose(work), 1)
        ]
        table.replace(FEATURE_LIBRARY.table(rows), setting)
        return Outcome(len(rows))


def chosen_features(work: Work) -> tuple[Feature, ...]:
    rows = sorted(work.table(FEATURE_LIBRARY).records(), key=lambda row: row["rank"])
    if not rows:
        raise NotYetError("No features have been chosen yet. Materialise `feature_library` first.")
    return tuple(Feature.from_dict(json.loads(row["definition"])) for row in rows)


def feature_window(work: Work) -> int:
    return work.domain.feature_window or default_window(work.grid.period_s)


def _choose(work: Work) -> tuple[Feature, ...]:
    setting, counters = work.domain.features, work.table(COUNTERS).open_columns
    if not counters:
        raise NotYetError("There are no counters yet.")
    if setting == "auto":
        return spread_over(watched(work))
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
