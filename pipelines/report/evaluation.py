"""Judges a domain's scores and alarms against labels, on the days that its first model has not seen."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ml.metrics import Alarmed, AlarmQuality, average_precision, judge_alarms, labelled_bins
from ml.series.grid import DAY_S
from pipelines.config.days import seconds
from pipelines.config.errors import KpiwatchError, some
from pipelines.feedback.labels import Label
from pipelines.lake.arrays import positions, to_floats
from pipelines.lake.records import read_standing
from pipelines.lake.tables import ALARMS, SCORES
from pipelines.models.versions import model_versions
from pipelines.report.window import judged_rows
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Evaluation:
    start_s: int
    stop_s: int
    in_sample: bool
    auc_pr: dict[str, float]
    """By score column: the mean over the NEs that have an event. Empty before there are scores."""
    pooled_auc_pr: dict[str, float]
    alarms: AlarmQuality
    unknown_nes: list[str]


def evaluate(work: Work, labels: Sequence[Label]) -> Evaluation:
    """If the model has seen every scored day, those are judged, and the result says so. Without scores, alarms are."""
    judged, versions, period_s = judged_rows(work), model_versions(work), work.grid.period_s
    spans = {file.span for day, files in judged.by_day.items() if judged.rows_on(day) for file in files}
    if not spans:
        raise KpiwatchError(f"{work.name} has no scores in {work.config.lake}. Run `kpiwatch run` first.")
    is_scored = judged.name == SCORES.name
    unseen = [span for span in spans if not is_scored or span.day >= versions[0].serves_from]
    start_s, stop_s = min(span.start_s for span in unseen or spans), max(span.stop_s for span in spans)
    columns = ["score", *work.table(SCORES).open_columns] if is_scored else []
    rows = judged.between(start_s, stop_s).read(["ne", "time", *columns])
    nes = rows["ne"].unique().to_pylist()
    unknown = sorted({label.ne for label in labels}.difference(nes))
    if labels and len(unknown) == len({label.ne for label in labels}):
        raise KpiwatchError(f"The labels name {some(unknown, 3)}, but the NEs are {some(nes, 3)}. Spell them alike.")
    events = [label for label in labels if label.ne not in unknown and start_s < label.end_s and label.start_s < stop_s]

    days = sum(span.stop_s - span.start_s for span in unseen or spans) / DAY_S
    quality = judge_alarms_between(work, events, start_s, stop_s, days)
    return Evaluation(start_s, stop_s, not unseen, *_auc_pr(rows, nes, columns, events, period_s), quality, unknown)


def judge_alarms_between(
    work: Work, labels: Sequence[Label], start_s: int, stop_s: int, days: float | None = None
) -> AlarmQuality:
    """`days` is how much of that time was watched, if not all."""
    alarms = [
        Alarmed(a.ne, max(a.started_at, start_s), a.raised_at, a.last_abnormal_at)
        for a in read_standing(work.table(ALARMS))
        if a.last_abnormal_at > start_s
    ]
    events = [label for label in labels if start_s < label.end_s and label.start_s < stop_s]
    return judge_alarms(alarms, events, work.grid.period_s, days or (stop_s - start_s) / DAY_S)


def _auc_pr(
    rows: pa.Table, nes: list[str], columns: list[str], events: list[Label], period_s: int
) -> tuple[dict[str, float], dict[str, float]]:
    ne, time_s = positions(rows["ne"], pa.array(nes, pa.string())), seconds(rows["time"])
    order = np.argsort(ne, kind="stable")
    rows_of = dict(zip(nes, np.split(order, np.flatnonzero(np.diff(ne[order])) + 1), strict=False))
    events_of = defaultdict(list)
    for event in events:
        events_of[event.ne].append(event)
    labelled = np.zeros(len(rows), dtype=bool)
    for name, own in events_of.items():
        labelled[rows_of[name]] = labelled_bins(time_s[rows_of[name]], period_s, own)
    struck = [rows_of[name] for name in events_of if labelled[rows_of[name]].any()]
    mean, pooled = {}, {}
    for name in columns:
        score = to_floats(rows[name])
        # A detector that only some of the serving models have cannot be compared with the others.
        if np.isnan(score).any():
            continue
        by_ne = [average_precision(score[own], labelled[own]) for own in struck]
        mean[name] = float(np.mean(by_ne)) if by_ne else np.nan
        pooled[name] = average_precision(score, labelled)
    return mean, pooled
