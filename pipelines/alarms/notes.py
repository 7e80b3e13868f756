"""The `notes` table: NEs that are chronically bad, that cannot be scored, or that surprised and hurt nobody."""

import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from ml.alarms.chronic import find_chronic
from ml.detectors.vocabulary import Vocabulary
from ml.settings import FEWEST_DAYS_HELD
from pipelines.config.days import seconds
from pipelines.config.text import apart, local
from pipelines.counters.roles import load_roles
from pipelines.feedback.verdicts import read_verdicts
from pipelines.ingest.context import Attributes, Context
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.arrays import within
from pipelines.lake.records import DriftDay, Note, read_standing
from pipelines.lake.snapshot import Snapshot
from pipelines.lake.staleness import Basis, changes
from pipelines.lake.tables import ALARMS, COUNTERS, DRIFT, NORMALS, NOTES, SCORES
from pipelines.models.scope import Scope
from pipelines.models.versions import serving, usable_versions
from pipelines.normals.loader import unlisted
from pipelines.normals.quality import Quality
from pipelines.runtime.work import Outcome, Work

_VERSION = 1


def update_notes(work: Work) -> Outcome:
    with work.lock("notes"):
        table, scores, grid = work.table(NOTES), work.table(SCORES).snapshot, work.grid
        day = max(scores.by_day, default=0)
        bins, scope = grid.bins(range(day, day + 1)), serving(usable_versions(work), day).scope
        normals = within(work.table(NORMALS).snapshot, grid, bins)
        retired = {verdict.ne for verdict in read_verdicts(work, "retire")}
        elements, context = Elements.load(work), Context.load(work)
        nes = len(elements.nes_before(bins.stop))
        settings = {"day": day, "retired": sorted(retired), "nes": nes, "context": context.stamp(day)}
        # They are few and quick to find, and rest on three tables, so they stand in the basis themselves.
        surprises = dict(_surprises(work, within(scores, grid, bins), day)) if load_roles(work) else {}
        if surprises:
            settings["surprises"] = surprises
        basis = [Basis(_VERSION, [normals], settings).since()]
        if not changes(table.snapshot, basis):
            return Outcome()
        chronic = _chronic(work, normals, scope, context.on(day))
        notes = {(ne, "chronic"): reason for ne, reason in chronic if ne not in retired}
        notes |= {(ne, "surprise"): reason for ne, reason in surprises.items() if ne not in retired}
        notes |= {(ne, "unscored"): reason for ne, reason in _unscored(work, elements, normals, bins)}
        notes |= {(ne, "unscored"): "retired" for ne in retired}
        since = {(note.ne, note.kind): note.since for note in Note.read(table)}
        rows = [
            Note(ne=ne, kind=kind, reason=reason, since=since.get((ne, kind), day))
            for (ne, kind), reason in sorted(notes.items())
        ]
        table.replace(Note.to_table(rows), basis)
        kinds = [note.kind for note in rows]
        return Outcome(len(rows), facts={kind: kinds.count(kind) for kind in ("chronic", "surprise", "unscored")})


def _surprises(work: Work, scores: Snapshot, day: int) -> Iterator[tuple[str, str]]:
    """Each NE's highest score that reached the day's threshold outside its alarms."""
    thresholds = {row.day: row.raise_at for row in DriftDay.read(work.table(DRIFT))}
    if day not in thresholds:
        return
    alarms, display = defaultdict(list), CounterNames.load(work).display
    for alarm in read_standing(work.table(ALARMS)):
        alarms[alarm.ne].append(alarm)
    high = (pc.field("score") >= thresholds[day]) & ~pc.field("fading")
    rows = scores.read(["ne", "time", "score", "kpis", "observed", "expected"], where=high)
    rows = rows.sort_by([("score", "descending"), ("time", "ascending")])
    named = set()
    for row, (ne, time_s) in enumerate(zip(rows["ne"].to_pylist(), seconds(rows["time"]).tolist(), strict=True)):
        if ne in named or any(alarm.overlaps(time_s, time_s + 1) for alarm in alarms[ne]):
            continue
        named.add(ne)
        when = local(time_s, work.domain.timezone)
        if kpis := rows["kpis"][row].as_py():
            observed, expected = apart(rows["observed"][row].as_py()[0], rows["expected"][row].as_py()[0])
            yield ne, f"{display(kpis[0])} was {observed} at {when}, expected {expected}"
        else:
            yield ne, f"it gave no value at {when}"


def _unscored(work: Work, elements: Elements, normals: Snapshot, bins: range) -> Iterator[tuple[str, str]]:
    rows = normals.read(["ne", "days_held"])
    known_days = dict(zip(rows["ne"].to_pylist(), unlisted(rows["days_held"], ()).tolist(), strict=True))
    young = [ne for ne in elements.nes_before(bins.stop) if known_days.get(ne, 0) < FEWEST_DAYS_HELD]
    reported = within(work.table(COUNTERS).snapshot, work.grid, bins).read(["ne"], young)["ne"]
    valued = within(work.table(SCORES).snapshot, work.grid, bins).read(["ne"], young, ~pc.field("silent"))["ne"]
    empty = set(reported.unique().to_pylist()).difference(valued.unique().to_pylist())
    for ne in young:
        if ne in empty:
            yield ne, "it reports, but none of the watched KPIs"
        elif bins.start - elements.first_bin[ne] < 2 * FEWEST_DAYS_HELD * len(bins):
            yield ne, f"it is new, and needs {FEWEST_DAYS_HELD} days of values"
        else:
            yield ne, f"it has reported too rarely: {known_days.get(ne, 0) * 24:.0f} hours in the last two weeks"


def _chronic(work: Work, normals: Snapshot, scope: Scope, context: dict[str, Attributes]) -> Iterator[tuple[str, str]]:
    bad, shape = Quality.load(work).sides(scope).astype(int), (work.grid.per_day, len(scope.kpis))
    if not bad.any():
        return
    nes, levels, spreads = [], [], []
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for batch in normals.batches(["ne", "ordinary", "spread", "days_held"]):
            batch = batch.filter(unlisted(batch["days_held"], ()) >= 2 * FEWEST_DAYS_HELD)
            nes += batch["ne"].to_pylist()
            levels.append(np.nanmean(unlisted(batch["ordinary"], shape), axis=1))
            spreads.append(np.nanmean(unlisted(batch["spread"], shape), axis=1))
    if not nes:
        return
    alike = [name for name in Vocabulary.fit(list(context.values())).categories if name not in work.domain.parents]
    _, group = np.unique([repr([context.get(ne, {}).get(name) for name in alike]) for ne in nes], return_inverse=True)
    level, display = np.concatenate(levels), CounterNames.load(work).display
    for row, kpi, usual in find_chronic(level, np.concatenate(spreads), bad, group):
        yield nes[row], f"{display(scope.kpis[kpi])} is usually {level[row, kpi]:.4g}; on others like it, {usual:.4g}"
