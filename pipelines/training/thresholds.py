"""Thresholds are versioned apart from weights, so a new alarm rule needs no training."""

from typing import Any

from pipelines.lake.tables import THRESHOLDS
from pipelines.training.versions import model_versions
from pipelines.work import Outcome, Work


def set_thresholds(work: Work) -> Outcome:
    multiple = work.domain.alarms.multiple
    with work.lock("thresholds"):
        table, current = work.table(THRESHOLDS), in_force(work)
        number = max((row["thresholds_version"] for row in current.values()), default=0)
        rows = []
        for version in model_versions(work):
            if current.get(version.number, {}).get("multiple") != multiple:
                number += 1
                rule = {"thresholds_version": number, "model_version": version.number, "multiple": multiple}
                rows += [
                    rule | {"kpi": kpi, "mean_error": error, "threshold": error * multiple}
                    for kpi, error in zip(version.kpis, version.load("cpu").mean_error.tolist(), strict=True)
                ]
        if rows:
            table.append(THRESHOLDS.table(rows))
        return Outcome(len(rows), facts={"thresholds_version": number})


def in_force(work: Work) -> dict[int, dict[str, Any]]:
    """By model version, a row of its newest thresholds."""
    rows = sorted(work.table(THRESHOLDS).records(), key=lambda row: row["thresholds_version"])
    return {row["model_version"]: row for row in rows}
