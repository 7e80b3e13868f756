"""Thresholds are versioned apart from weights, so a new alarm rule needs no training."""

from typing import Any

import numpy as np
import safetensors.numpy

from ml.alarms.budget import Tally, level_for
from pipelines.ingest.elements import Elements
from pipelines.lake.numbers import append_numbered, next_number
from pipelines.lake.tables import THRESHOLDS
from pipelines.models.versions import VALIDATION_FILE, ModelVersion, model_versions
from pipelines.runtime.work import Outcome, Work

_LEAST_BUDGET = 5
_BUDGET_PER_NE = 0.01
# Under the default budget. Below it, a small fleet would spend its budget on noise.
_LEAST_LEVEL = 4.0
# A forecast has no noise, so a smaller error in it is telling.
_FORECAST_SHARE = 0.5


def set_thresholds(work: Work) -> Outcome:
    rule, elements = work.domain.alarms, Elements.load(work)
    with work.lock("thresholds"):
        table, current = work.table(THRESHOLDS), in_force(work)
        number = next_number(table) - 1
        rows = []
        for version in {version.number: version for version in model_versions(work)}.values():
            if current.get(version.number, {}).get("rule") != rule.model_dump_json():
                number, fleet = number + 1, len(elements.nes_before(version.validated_until * work.grid.per_day))
                (per_ne_day, least), tallies = allowance(work, fleet), validation_tallies(version)
                forecasts = list(tallies.get("forecast", {}).values())
                row = {
                    "thresholds_version": number,
                    "model_version": version.number,
                    "rule": rule.model_dump_json(),
                    "budget": per_ne_day * fleet,
                    "raise_at": level_for(list(tallies["score"].values()), per_ne_day, least),
                    "multiple": rule.multiple,
                    "warn_at": level_for(forecasts, per_ne_day, _FORECAST_SHARE * least) if forecasts else None,
                }
                rows.append(row)
        if rows:
            append_numbered(table, THRESHOLDS.table(rows))
        return Outcome(len(rows), facts={"thresholds_version": number})


def allowance(work: Work, fleet: int) -> tuple[float, float]:
    """The false alarms for each NE and day that the budget allows, and the lowest threshold worth having."""
    default = max(_LEAST_BUDGET, _BUDGET_PER_NE * fleet)
    budget = work.domain.alarms.budget or default
    return budget / max(fleet, 1), _LEAST_LEVEL * (default / budget) ** 0.15


def validation_tallies(version: ModelVersion) -> dict[str, dict[int, Tally]]:
    """Of `score` and of the `forecast`'s, by day."""
    peaks = safetensors.numpy.load(version.file(VALIDATION_FILE))
    days = peaks.pop("day")
    return {name: {int(day): Tally.of(own[days == day]) for day in np.unique(days)} for name, own in peaks.items()}


def in_force(work: Work) -> dict[int, dict[str, Any]]:
    """By model version, its newest thresholds."""
    rows = sorted(work.table(THRESHOLDS).records(), key=lambda row: row["thresholds_version"])
    return {row["model_version"]: row for row in rows}
