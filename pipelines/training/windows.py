"""The `windows` table: a bounded sample of NE-days from across the fleet, each with its context."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.detectors.registry import any_reads_features
from ml.detectors.stability import STABILITY_DAYS
from ml.features.catalogue import Feature
from ml.metrics import Event
from ml.series.grid import Grid, Ints, Mask
from ml.series.series import Series
from pipelines.config.days import day_number, describe, to_date
from pipelines.config.schema import MOST_WATCHED
from pipelines.counters.meaning import watched
from pipelines.features.choice import chosen_features, feature_window
from pipelines.feedback.labels import read_labels
from pipelines.feedback.verdicts import judgements, with_known_faults
from pipelines.ingest.context import Context
from pipelines.ingest.elements import Elements
from pipelines.lake.arrays import row_lists
from pipelines.lake.records import read_standing
from pipelines.lake.snapshot import DataFile, Snapshot
from pipelines.lake.tables import ALARMS, CHECKS, WINDOWS
from pipelines.models.choices import refuse_if_pinned
from pipelines.models.scope import Scope
from pipelines.models.split import Split, split_days
from pipelines.models.versions import model_versions
from pipelines.normals.loader import SeriesLoader, normal_columns, normal_of, unlisted
from pipelines.normals.quality import found_ratios
from pipelines.runtime.work import Outcome, Work
from pipelines.training.retraining import training_turn, unstable_nes

if TYPE_CHECKING:
    from ml.training.fit import Sample

# With the copies that training makes, about a gigabyte.
_TRAIN_VALUES = 16_000_000
_VALIDATION_VALUES = 10_000_000


@dataclass(frozen=True)
class _Picked:
    """One NE's part of the sample."""

    context_by_day: dict[int, dict[str, str]]
    outages: list[Event]
    unstable: bool


def windows_lookback(work: Work, retrain: bool) -> dict[str, range]:
    if not retrain and model_versions(work):
        return {}
    days = split_days(work, Elements.load(work)).days
    scope = Scope(work.grid, (), (), work.domain.model.lead_bins(work.grid), days.stop)
    return {"counters": scope.history(days), "feed_faults": days, "features": scope.recent(days)}


def build_windows(work: Work, retrain: bool = False, if_due: bool = False) -> Outcome:
    """Does nothing once there is a model, unless it is to be retrained."""
    with training_turn(work, retrain, if_due) as needed:
        if not needed:
            return Outcome()
        refuse_if_pinned(work)
        grid, elements, kpis = work.grid, Elements.load(work), watched(work)
        if work.domain.watch is None and len(kpis) == MOST_WATCHED:
            work.log.warning(f"Watching only the first {MOST_WATCHED} counters. Choose with `watch`.")
        split = split_days(work, elements)
        features = chosen_features(work) if any_reads_features(work.domain.detectors) else ()
        columns, lead = tuple(feature.column for feature in features), work.domain.model.lead_bins(grid)
        kpis += found_ratios(work, elements, split.train, kpis)
        scope = Scope(grid, tuple(kpis), columns, lead, split.days.stop)
        days = scope.history(split.days), scope.recent(split.days)
        loader, bins = SeriesLoader.for_models(work, elements), tuple(map(grid.bins, days))
        unstable = unstable_nes(work)
        loader = replace(loader, excluded=loader.excluded.without(grid, _known_faults(work, unstable)))
        picks = _pick_sample(work, elements, split, unstable, (len(kpis) + len(features)) * (grid.per_day + lead))
        count = sum(len(picked.context_by_day) for picked in picks.values())
        work.log.info(f"windows: sampling {count:,} NE-days of {len(picks):,} NEs from {describe(split.days)}")

        table = work.table(WINDOWS)
        table.widen()
        about: dict[str, Any] = {
            "kpis": kpis,
            "features": list(map(asdict, features)),
            "window": feature_window(work),
            "lead": lead,
        }
        about["bad"] = loader.quality.sides(scope).tolist()
        write = partial(_write_shard, table.snapshot.emptied(), about | asdict(split), scope, split, bins)
        files = work.write_in_shards(
            list(picks),
            lambda nes: partial(write, loader.of(nes, *bins), {ne: picks[ne] for ne in nes}),
            len(bins[0]) * (len(kpis) + len(features)),
        )
        table.commit(files, table.snapshot.files)
        return Outcome(sum(file.rows for file in files), facts={"nes": len(picks), "kpis": len(kpis)})


def read_windows(windows: Snapshot, grid: Grid, split: str) -> "Sample":
    """In an order that does not depend on how the NEs were sharded."""
    from ml.training.fit import Sample

    about = windows.built_from()
    rows = windows.read(where=pc.field("split") == split).sort_by([("ne", "ascending"), ("day", "ascending")])
    kpis, features, lead = about["kpis"], list(map(Feature.from_dict, about["features"])), about["lead"]
    bins, day = lead + grid.per_day, rows["day"].cast(pa.int32()).to_numpy().astype(np.int64)
    series = Series(
        unlisted(rows["values"], (bins, len(kpis))),
        unlisted(rows["features"], (bins, len(features))),
        unlisted(rows["grain"], (bins, len(kpis))),
        unlisted(rows["holiday"], (bins,)),
        normal_of(rows, grid, len(kpis), len(features)),
        *(day, day * grid.per_day - lead, lead),
        list(map(dict, rows["context"].to_pylist())),
        np.array(rows["unstable"].to_numpy()),
        np.array(about["bad"], np.float32),
        grid,
    )
    return Sample(series, unlisted(rows["outage"], (bins,)), kpis, features, about["window"])


def _known_faults(work: Work, unstable: set[str]) -> list[Event]:
    """Alarms beyond doubt. Leaving out the marginal ones too would give each model a narrower normal than the last."""
    # A confirmed one stays in as a label, and a dismissed one as normal.
    judged = {row.alarm_id for row in judgements(work)}
    return [
        Event(alarm.ne, alarm.started_at, alarm.last_abnormal_at)
        for alarm in read_standing(work.table(ALARMS))
        if alarm.alarm_id not in judged
        # What an unstable NE has been doing is what the model is to learn.
        if alarm.held_by or (alarm.severity == "critical" and alarm.ne not in unstable)
    ]


def _bad_days(work: Work, split: Split) -> list[int]:
    """Days whose data a check has flagged. Where most are, the flag describes the feed and not a day."""
    rows = work.table(CHECKS).records()
    flagged = {day_number(row["day"]) for row in rows if not row["passed"] and row["check"] != "freshness"}
    parts = (split.train, split.validation)
    return [day for part in parts if 2 * len(bad := flagged.intersection(part)) < len(part) for day in bad]


def _pick_sample(
    work: Work, elements: Elements, split: Split, unstable: set[str], row_values: int
) -> dict[str, _Picked]:
    grid, context = work.grid, Context.load(work)
    nes, days = elements.nes_before(grid.bins(split.days).stop), np.array(split.train + split.validation)
    # Someone must be left to validate on.
    if unstable.issuperset(nes):
        unstable = unstable - {nes[0]}
    outages: dict[str, list[Event]] = {ne: [] for ne in nes}
    for label in with_known_faults(work, read_labels(work.domain.labels, grid.timezone) if work.domain.labels else ()):
        outages.get(label.ne, []).append(label)
    available = np.array([elements.first_bin[ne] // grid.per_day for ne in nes])[:, None] <= days
    available &= ~np.isin(days, _bad_days(work, split))
    first = np.isin(nes, list(unstable))[:, None] & (days >= split.days.stop - STABILITY_DAYS)
    for row, ne in enumerate(nes):
        for outage in outages[ne]:
            first[row] |= days == grid.bin_at(outage.start_s) // grid.per_day
    rng, training = np.random.default_rng(work.domain.model.seed), days <= split.train[-1]
    parts = (training, _TRAIN_VALUES), (~training, _VALIDATION_VALUES)
    picked = np.hstack([_pick(available[:, on], first[:, on], size // row_values + 1, rng) for on, size in parts])
    return {
        ne: _Picked({day: dict(context.of(ne, day)) for day in days[row].tolist()}, outages[ne], ne in unstable)
        for ne, row in zip(nes, picked, strict=True)
        if row.any()
    }


def _pick(available: Mask, first: Mask, count: int, rng: np.random.Generator) -> Mask:
    """`count` of the available `(ne, day)`: up to a third from `first`, then no NE twice before every NE once."""
    turn = np.where(available, rng.random(available.shape), np.inf).argsort(axis=1).argsort(axis=1)
    priority = np.where(available, turn + rng.random((len(available), 1)), np.inf).ravel()
    priority[rng.permutation(np.flatnonzero(first & available))[: count // 3]] = -1
    picked = np.zeros(available.size, dtype=bool)
    picked[np.argsort(priority, kind="stable")[:count]] = True
    return picked.reshape(available.shape) & available


def _write_shard(
    target: Snapshot,
    about: dict[str, Any],
    scope: Scope,
    split: Split,
    bins: tuple[range, ...],
    loader: SeriesLoader,
    picks: dict[str, _Picked],
) -> list[DataFile]:
    import torch

    torch.set_num_threads(1)
    grid, nes, parts = scope.grid, list(picks), []
    whole = loader.load(scope, nes, *bins)
    for day in sorted({day for picked in picks.values() for day in picked.context_by_day}):
        rows = [row for row, ne in enumerate(nes) if day in picks[ne].context_by_day]
        picked, loaded, own = [picks[nes[row]] for row in rows], whole.take(rows), grid.bins(range(day, day + 1))
        unstable = np.array([ne.unstable for ne in picked]) & (day >= split.days.stop - STABILITY_DAYS)
        normal = loaded.normal(day)
        if unstable.any():
            # As they looked when confidence was measured: against a normal that has begun to learn them.
            for array, newest in zip(
                normal, loaded.take(np.flatnonzero(unstable).tolist()).normal(split.days.stop), strict=True
            ):
                array[unstable] = newest
        series = loaded.series(own, day, normal, [ne.context_by_day[day] for ne in picked], unstable)
        held_out = (day in split.validation) & ~unstable
        columns = {
            "ne": [nes[row] for row in rows],
            "day": [to_date(day)] * len(rows),
            "split": np.where(held_out, "validation", "train"),
            "context": [list(attributes.items()) for attributes in series.context],
            **{name: row_lists(getattr(series, name)) for name in ("values", "features", "grain", "holiday")},
            "outage": row_lists(np.array([_lasted(grid, scope.led(own), ne.outages) for ne in picked])),
            **dict(normal_columns(series.normal)),
            "unstable": unstable,
        }
        reported = np.isfinite(series.values[:, series.lead :]).any(axis=(1, 2))
        parts.append(pa.table(columns, schema=WINDOWS.schema).filter(reported))
    return [target.write(pa.concat_tables(parts), built_from=about)]


def _lasted(grid: Grid, bins: range, outages: Sequence[Event]) -> Ints:
    numbers, lasted = np.asarray(bins), np.zeros(len(bins), dtype=np.int64)
    for outage in outages:
        first, last = grid.bin_at(outage.start_s), grid.bin_at(outage.end_s - 1)
        lasted = np.maximum(lasted, np.where(numbers <= last, numbers - first + 1, 0))
    return lasted
