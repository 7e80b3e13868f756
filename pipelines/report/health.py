"""Whether to believe the alarms: the state of the feed and of the model."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ml.alarms.policy import DRIFTED_RATIO
from ml.series.grid import DAY_S
from pipelines.alarms.thresholds import in_force
from pipelines.config.days import TIMESTAMP, day_number, to_date
from pipelines.config.errors import some
from pipelines.config.text import local
from pipelines.lake.tables import CHECKS, FILES, SCORES
from pipelines.models.versions import model_versions, serving
from pipelines.report.domain import DomainView
from pipelines.report.window import Window
from pipelines.training.retraining import unstable_nes

_FULL_COVERAGE = 0.95


class Finding(NamedTuple):
    fine: bool
    text: str


def feed_health(view: DomainView, window: Window) -> Iterator[Finding]:
    work, elements, grid = view.work, view.elements, view.work.grid
    if not elements.due:
        yield Finding(False, "There are no readings yet.")
        return
    newest_s = int(grid.start_s(elements.due.stop))
    yield Finding(newest_s >= window.stop_s - work.domain.grace_s, f"Readings reach {local(newest_s, grid.timezone)}.")
    bins = range(int(grid.bin_at(window.start_s)), min(int(grid.bin_at(window.stop_s)), elements.due.stop))
    if bins and view.nes:
        share = min(elements.readings_per_bin(bins).mean() / len(view.nes), 1)
        yield Finding(share >= _FULL_COVERAGE, f"{len(view.nes):,} NEs sent {share:.1%} of their readings.")
    for incident in view.alarm_list.incidents(window.wanted()):
        if not incident.alarms:
            yield Finding(False, f"From {local(incident.started_at, grid.timezone)}: {incident.summary}.")
    days = range(window.start_s // DAY_S, -(-window.stop_s // DAY_S))
    flagged = [row for row in work.table(CHECKS).records() if not row["passed"] and day_number(row["day"]) in days]
    for row in {row["check"]: row for row in sorted(flagged, key=lambda row: row["day"])}.values():
        yield Finding(False, f"On {row['day']}, {row['findings'][0]}.")
    lately = pc.field("read_at") >= pa.scalar(window.start_s * 1_000_000, TIMESTAMP)
    files = work.table(FILES).snapshot.read(["path", "problem", "batch"], where=lately).sort_by("batch").to_pylist()
    last_problem = {file["path"]: file["problem"] for file in files}
    if refused := [path.rpartition("/")[2] for path, problem in last_problem.items() if problem]:
        yield Finding(False, f"Refused in whole or part: {some(refused, 3)}. The table `files` says why.")


def model_health(view: DomainView, window: Window) -> Iterator[Finding]:
    work, day = view.work, (window.stop_s - 1) // DAY_S
    if not (versions := model_versions(work)) or not work.table(SCORES).snapshot.files:
        yield Finding(False, "Nothing has been scored yet.")
        return
    version = serving(versions, day)
    learned = f"{to_date(version.trained_from)} to {to_date(version.validated_until - 1)}"
    yield Finding(
        True, f"Model {version.number} learned from {learned}, and watches {len(version.scope.columns)} KPIs."
    )
    if window.start_s < version.validated_until * DAY_S:
        yield Finding(True, "It has seen days of this report, so they are no test of it.")
    if rule := in_force(work).get(version.number):
        raised = sum(alarm.started_at >= window.start_s for alarm in view.alarm_list.alarms(window.wanted()))
        yield Finding(True, f"Alarms raised: {raised:,}. The budget allows {rule.budget:.3g} false ones a day.")
    measured = [(row, row.ratio) for on, row in sorted(view.drift.items()) if on <= day and row.ratio]
    if measured:
        latest, ratio = measured[-1]
        yield Finding(ratio <= DRIFTED_RATIO, f"On {to_date(latest.day)} scores ran at {ratio:.1f}× their usual level.")
        if moved := [view.display(kpi) for kpi in latest.kpis or () if "/" not in kpi]:
            yield Finding(False, f"The level of {some(moved, 4)} has moved across the fleet.")
    if unstable := sorted(unstable_nes(work)):
        yield Finding(False, f"The model is unsure of {some(unstable, 3)}, which calls for retraining.")
    unscored = (note for note in view.notes if note.kind == "unscored" and note.reason != "retired")
    for reason, count in Counter(note.reason.partition(":")[0] for note in unscored).items():
        yield Finding(False, f"{count:,} of the NEs cannot alarm: {reason}. The table `notes` lists them.")
