"""The `drift` table: how each day's scores compare with the validation days', and the threshold that follows."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ml.alarms.budget import Tally, level_for
from ml.alarms.feedback import REMEMBERED_DAYS, judged_level
from ml.series.grid import DAY_S
from pipelines.alarms.thresholds import allowance, in_force, validation_tallies
from pipelines.config.days import day_number, to_date
from pipelines.config.errors import NotYetError
from pipelines.feedback.verdicts import calibrating_judgements
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import within
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.staleness import Basis
from pipelines.lake.tables import DRIFT, NORMALS, SCORES
from pipelines.models.versions import ModelVersion, serving, usable_versions
from pipelines.normals.loader import unlisted
from pipelines.runtime.work import Outcome, Work

Row = dict[str, Any]

_VERSION = 1
_DAYS = 7
# The threshold stays within these multiples of the validation days'.
_LEAST, _MOST = 0.5, 3.0
DRIFTED_RATIO = 1.5
_SHIFTED = 1.25


def update_drift(work: Work) -> Outcome:
    rows, changed = _write_days(work)
    latest = next((row for row in reversed(rows) if row["ratio"]), None)
    if changed and latest and latest["ratio"] > DRIFTED_RATIO:
        work.log.warning(f"drift: on {latest['day']} scores ran {latest['ratio']:.1f} times as high as in validation.")
    facts = {"ratio": latest["ratio"], "raise_at": rows[-1]["raise_at"]} if latest else {}
    return Outcome(len(rows) * changed, facts=facts)


def _write_days(work: Work) -> tuple[list[Row], bool]:
    """A row for each day that is scored by now, and whether any had to be written."""
    with work.lock("drift"):
        grid, versions, thresholds, elements = work.grid, usable_versions(work), in_force(work), Elements.load(work)
        if versions[-1].number not in thresholds:
            raise NotYetError("The newest model has no thresholds yet. Materialise `thresholds` first.")
        table, scores, normals = work.table(DRIFT), work.table(SCORES).snapshot, work.table(NORMALS).snapshot
        before, rows = sorted(table.records(), key=lambda row: row["day"]), []
        # After another engine's edit, only what cannot be measured again is taken on trust.
        trusted = (row for row in before if table.snapshot.is_as_written or not scores.rows_on(day_number(row["day"])))
        known = {row["day"]: row for row in trusted}
        validated = cache(lambda version: validation_tallies(version)["score"])
        tallies: dict[int, Tally] = {}
        judged = calibrating_judgements(work)
        for day in sorted(scores.by_day):
            version, bins = serving(versions, day), grid.bins(range(day, day + 1))
            own, whole = within(scores, grid, bins), bins.stop <= elements.due.stop
            key = to_date(day), f"{Basis(_VERSION, [own]).stamp():016x}" if whole else ""
            row = known.get(key[0], {})
            # Scores that `keep` has deleted cannot be measured again.
            is_measured = bool(row) and (row["stamp"] == key[1] or day in scores.expired_days)
            if not is_measured:
                row = {"day": key[0], "stamp": key[1], "model_version": version.number}
            if whole and not is_measured:
                row |= _measure(own, within(normals, grid, bins), version, list(validated(version).values()))
            raise_at = thresholds[version.number]["raise_at"]
            if day > version.serves_from:
                recent = [tally for past, tally in (validated(version) | tallies).items() if past >= day - _DAYS]
                per_ne_day, least = allowance(work, len(elements.nes_before(bins.start)))
                adapted = level_for(recent, per_ne_day, max(least, _LEAST * raise_at)) if len(recent) > 2 else raise_at
                raise_at = min(adapted, _MOST * raise_at)
            raise_at = _judged(raise_at, judged, int(grid.start_s(bins.start)))
            if whole and day >= versions[0].serves_from:
                tallies = {past: tally for past, tally in tallies.items() if past > day - _DAYS}
                tallies[day] = Tally(row["nes"], np.array(row["marginal"]), row["median_peak"] or np.nan)
            rows.append(dict.fromkeys(DRIFT.schema.names) | row | {"raise_at": raise_at})
        if changed := rows != before or (bool(rows) and not table.snapshot.is_as_written):
            table.replace(DRIFT.table(rows))
    return rows, changed


def _judged(raise_at: float, judged: list[Row], start_s: int) -> float:
    recent = [row for row in judged if 0 <= start_s - row["applies_from"] < REMEMBERED_DAYS * DAY_S]
    return judged_level(
        raise_at, *([r["peak_score"] for r in recent if r["kind"] == k] for k in ("dismiss", "confirm"))
    )


def _measure(scores: Snapshot, normals: Snapshot, version: ModelVersion, validated: list[Tally]) -> Row:
    rows = scores.read(["ne", "score"], where=~pc.field("silent"))
    tally = Tally.of(rows.group_by("ne").aggregate([("score", "max")])["score_max"].to_numpy())
    gains = unlisted(normals.read(["gain"])["gain"], (len(version.scope.kpis),))
    gain = np.median(gains, axis=0) if len(gains) else np.ones(gains.shape[1])
    shifted = np.flatnonzero((gain > _SHIFTED) | (gain < 1 / _SHIFTED))
    usual = float(np.nanmedian([day.median for day in validated]))
    return {
        "nes": tally.nes,
        "marginal": tally.marginal.tolist(),
        "median_peak": tally.median if tally.nes else None,
        "ratio": tally.median / usual if tally.nes and usual > 0 else None,
        "kpis": [version.scope.kpis[index] for index in shifted],
        "factors": gain[shifted].astype(np.float64).tolist(),
    }
