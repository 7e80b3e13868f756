"""The `drift` table: how each day's scores compare with the validation days', and the threshold that follows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow.compute as pc

from ml.alarms import policy
from ml.alarms.budget import Tally, level_for
from ml.alarms.feedback import judged_level
from ml.series.grid import DAY_S
from pipelines.alarms.thresholds import allowance, in_force, validation_tallies
from pipelines.config.days import to_date
from pipelines.config.errors import NotYetError
from pipelines.feedback.verdicts import Judgement, calibrating_judgements
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import within
from pipelines.lake.records import DriftDay
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.staleness import Basis
from pipelines.lake.tables import DRIFT, NORMALS, SCORES
from pipelines.models.versions import ModelVersion, serving, usable_versions
from pipelines.normals.loader import unlisted
from pipelines.runtime.work import Outcome, Work

_VERSION = 1


def update_drift(work: Work) -> Outcome:
    with work.lock("drift"):
        table, scores = work.table(DRIFT), work.table(SCORES).snapshot
        before = sorted(DriftDay.read(table), key=lambda row: row.day)
        # After another engine's edit, only what cannot be measured again is taken on trust.
        known = {row.day: row for row in before if table.snapshot.is_as_written or not scores.rows_on(row.day)}
        rows = list(_drift_days(work, scores, known))
        changed = rows != before or (bool(rows) and not table.snapshot.is_as_written)
        if changed:
            table.replace(DriftDay.to_table(rows))
    written = len(rows) if changed else 0
    ratios = [(row.day, row.ratio) for row in rows if row.ratio]
    if not ratios:
        return Outcome(written)
    day, ratio = ratios[-1]
    if changed and ratio > policy.DRIFTED_RATIO:
        work.log.warning(f"drift: on {to_date(day)} scores ran {ratio:.1f} times as high as in validation.")
    return Outcome(written, facts={"ratio": ratio, "raise_at": rows[-1].raise_at})


def _drift_days(work: Work, scores: Snapshot, known: dict[int, DriftDay]) -> Iterator[DriftDay]:
    """A row for each scored day. A `known` day is measured again only if its scores have changed."""
    grid, versions, thresholds, elements = work.grid, usable_versions(work), in_force(work), Elements.load(work)
    if versions[-1].number not in thresholds:
        raise NotYetError("The newest model has no thresholds yet. Materialise `thresholds` first.")
    normals, judged = work.table(NORMALS).snapshot, calibrating_judgements(work)
    validated = cache(lambda version: validation_tallies(version)["score"])
    tallies: dict[int, Tally] = {}
    for day in sorted(scores.by_day):
        version, bins = serving(versions, day), grid.bins(range(day, day + 1))
        raise_at = thresholds[version.number].raise_at
        if day > version.serves_from:
            recent = [
                tally for past, tally in (validated(version) | tallies).items() if past >= day - policy.DRIFT_DAYS
            ]
            raise_at = _adapted(raise_at, recent, *allowance(work, len(elements.nes_before(bins.start))))
        raise_at = _judged(raise_at, judged, int(grid.start_s(bins.start)))

        own, whole = within(scores, grid, bins), bins.stop <= elements.due.stop
        stamp = f"{Basis(_VERSION, [own]).stamp():016x}" if whole else ""
        # Scores that `keep` has deleted cannot be measured again.
        if day in known and (known[day].stamp == stamp or day in scores.expired_days):
            row = replace(known[day], raise_at=raise_at)
        else:
            row = DriftDay(day=day, model_version=version.number, raise_at=raise_at, stamp=stamp)
            if whole:
                row = _measured(row, own, within(normals, grid, bins), version, list(validated(version).values()))
        if whole and day >= versions[0].serves_from:
            tallies = {past: tally for past, tally in tallies.items() if past > day - policy.DRIFT_DAYS}
            tallies[day] = Tally(row.nes or 0, np.array(row.marginal), row.median_peak or np.nan)
        yield row


def _adapted(raise_at: float, recent: list[Tally], per_ne_day: float, least: float) -> float:
    """The validation days' threshold, moved to what the recent days call for."""
    if len(recent) < policy.FEWEST_DRIFT_DAYS:
        return raise_at
    level = level_for(recent, per_ne_day, max(least, policy.LEAST_DRIFT * raise_at))
    return min(level, policy.MOST_DRIFT * raise_at)


def _judged(raise_at: float, judged: list[Judgement], start_s: int) -> float:
    recent = [row for row in judged if 0 <= start_s - row.applies_from < policy.REMEMBERED_DAYS * DAY_S]
    dismissed = [row.peak_score for row in recent if row.kind == "dismiss"]
    confirmed = [row.peak_score for row in recent if row.kind == "confirm"]
    return judged_level(raise_at, dismissed, confirmed)


def _measured(
    row: DriftDay, scores: Snapshot, normals: Snapshot, version: ModelVersion, validated: list[Tally]
) -> DriftDay:
    heard = scores.read(["ne", "score"], where=~pc.field("silent"))
    tally = Tally.of(heard.group_by("ne").aggregate([("score", "max")])["score_max"].to_numpy())
    gains = unlisted(normals.read(["gain"])["gain"], (len(version.scope.kpis),))
    gain = np.median(gains, axis=0) if len(gains) else np.ones(gains.shape[1])
    shifted = np.flatnonzero((gain > policy.SHIFTED_FACTOR) | (gain < 1 / policy.SHIFTED_FACTOR))
    usual = float(np.nanmedian([day.median for day in validated]))
    return replace(
        row,
        nes=tally.nes,
        marginal=tally.marginal.tolist(),
        median_peak=tally.median if tally.nes else None,
        ratio=tally.median / usual if tally.nes and usual > 0 else None,
        kpis=[version.scope.kpis[index] for index in shifted],
        factors=gain[shifted].astype(np.float64).tolist(),
    )
