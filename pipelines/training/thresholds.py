"""Thresholds are versioned apart from weights, so a new alarm rule needs no training."""

from typing import Any

import safetensors.numpy

from ml.alarms.budget import level_for
from pipelines.ingest.census import Census
from pipelines.lake.tables import THRESHOLDS
from pipelines.training.versions import VALIDATION_FILE, model_versions
from pipelines.work import Outcome, Work

_LEAST_BUDGET = 5
_BUDGET_PER_NE = 0.01


def set_thresholds(work: Work) -> Outcome:
    rule, census = work.domain.alarms, Census.load(work)
    with work.lock("thresholds"):
        table, current = work.table(THRESHOLDS), in_force(work)
        number = max((row["thresholds_version"] for row in current.values()), default=0)
        rows = []
        for version in model_versions(work):
            if current.get(version.number, {}).get("rule") == rule.model_dump_json():
                continue
            number += 1
            fleet = max(len(census.nes_before(version.validated_until * work.grid.per_day)), 1)
            budget = rule.budget or max(_LEAST_BUDGET, _BUDGET_PER_NE * fleet)
            scores = safetensors.numpy.load(version.file(VALIDATION_FILE))
            raise_at = level_for(scores["score"], budget / fleet)
            rows.append(
                {
                    "thresholds_version": number,
                    "model_version": version.number,
                    "rule": rule.model_dump_json(),
                    "budget": budget,
                    "raise_at": raise_at,
                    "hold_at": raise_at,
                    "multiple": rule.multiple,
                    "warn_at": level_for(scores["forecast"], budget / fleet) if "forecast" in scores else None,
                }
            )
        if rows:
            table.append(THRESHOLDS.table(rows))
        return Outcome(len(rows), facts={"thresholds_version": number})


def in_force(work: Work) -> dict[int, dict[str, Any]]:
    """By model version, its newest thresholds."""
    rows = sorted(work.table(THRESHOLDS).records(), key=lambda row: row["thresholds_version"])
    return {row["model_version"]: row for row in rows}
