"""Thresholds are versioned apart from weights, so a new alarm rule needs no training."""

import numpy as np
import safetensors.numpy

from ml.alarms import policy
from ml.alarms.budget import Tally, level_for
from pipelines.ingest.elements import Elements
from pipelines.lake.numbers import append_numbered, next_number
from pipelines.lake.records import Thresholds
from pipelines.lake.tables import THRESHOLDS
from pipelines.models.versions import VALIDATION_FILE, ModelVersion, model_versions
from pipelines.runtime.work import Outcome, Work


def set_thresholds(work: Work) -> Outcome:
    rule, elements = work.domain.alarms.model_dump_json(), Elements.load(work)
    with work.lock("thresholds"):
        table, current = work.table(THRESHOLDS), in_force(work)
        number = next_number(table) - 1
        rows = []
        for version in {version.number: version for version in model_versions(work)}.values():
            if version.number not in current or current[version.number].rule != rule:
                number += 1
                rows.append(_calibrated(work, elements, version, number))
        if rows:
            append_numbered(table, Thresholds.to_table(rows))
        return Outcome(len(rows), facts={"thresholds_version": number})


def _calibrated(work: Work, elements: Elements, version: ModelVersion, number: int) -> Thresholds:
    fleet = len(elements.nes_before(version.validated_until * work.grid.per_day))
    per_ne_day, least = allowance(work, fleet)
    tallies = validation_tallies(version)
    forecasts = list(tallies.get("forecast", {}).values())
    return Thresholds(
        thresholds_version=number,
        model_version=version.number,
        rule=work.domain.alarms.model_dump_json(),
        budget=per_ne_day * fleet,
        raise_at=level_for(list(tallies["score"].values()), per_ne_day, least),
        multiple=work.domain.alarms.multiple,
        warn_at=level_for(forecasts, per_ne_day, policy.FORECAST_SHARE * least) if forecasts else None,
    )


def allowance(work: Work, fleet: int) -> tuple[float, float]:
    """The false alarms for each NE and day that the budget allows, and the lowest threshold worth having."""
    default = max(policy.LEAST_BUDGET, policy.BUDGET_PER_NE * fleet)
    budget = work.domain.alarms.budget or default
    return budget / max(fleet, 1), policy.LEAST_LEVEL * (default / budget) ** policy.LEAST_LEVEL_POWER


def validation_tallies(version: ModelVersion) -> dict[str, dict[int, Tally]]:
    """Of `score` and of the `forecast`'s, by day."""
    peaks = safetensors.numpy.load(version.file(VALIDATION_FILE))
    days = peaks.pop("day")
    return {name: {int(day): Tally.of(own[days == day]) for day in np.unique(days)} for name, own in peaks.items()}


def in_force(work: Work) -> dict[int, Thresholds]:
    """By model version, its newest thresholds."""
    rows = sorted(Thresholds.read(work.table(THRESHOLDS)), key=lambda row: row.thresholds_version)
    return {row.model_version: row for row in rows}
