"""Whether to believe the alarms: the state of the feed and of the model."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ml.series.grid import DAY_S
from pipelines.alarms.drift import DRIFTED_RATIO
from pipelines.alarms.listing import listed_alarms, listed_incidents
from pipelines.alarms.thresholds import in_force
from pipelines.config.days import TIMESTAMP, day_number, to_date
from pipelines.config.errors import some
from pipelines.config.text import local
from pipelines.lake.tables import CHECKS, FILES, NOTES, SCORES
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
    for incident in listed_incidents([window.wanted(work)]):
        if not incident["alarms"]:
            yield Finding(False, f"From {local(incident['started_at'], grid.timezone)}: {incident['summary']}.")
    days = range(window.start_s // DAY_S, -(-window.stop_s // DAY_S))
    flagged = [row for row in work.table(CHECKS).records() if not row["passed"] and day_number(row["day"]) in days]
    for row in {row["check"]: row for row in sorted(flagged, key=lambda row: row["day"])}.values():
        yield Finding(False, f"On {row['day']}, {row['findings'][0]}.")
    lately = pc.field("read_at") >= pa.scalar(window.start_s * 1_000_000, TIMESTAMP)
    files = work.table(FILES).snapshot.read(["path", "problem", "batch"], where=lately).sort_by("batch").to_pylist()
    if refused := [path.rpartition("/")[2] for path, file in {f["path"]: f for f in files}.items() if file["problem"]]:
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
        raised = sum(alarm["started_at"] >= window.start_s for alarm in listed_alarms([window.wanted(work)]))
        yield Finding(True, f"Alarms raised: {raised:,}. The budget allows {rule['budget']:.3g} false ones a day.")
    if measured := [row for on, row in sorted(view.drift.items()) if on <= day and row["ratio"]]:
        ratio = measured[-1]["ratio"]
        yield Finding(ratio <= DRIFTED_RATIO, f"On {measured[-1]['day']} scores ran at {ratio:.1f}× their usual level.")
        if moved := [view.display(kpi) for kpi in measured[-1]["kpis"] if "/" not in kpi]:
            yield Finding(False, f"The level of {some(moved, 4)} has moved across the fleet.")
    if unstable := sorted(unstable_nes(work)):
        yield Finding(False, f"The model is unsure of {some(unstable, 3)}, which calls for retraining.")
    unscored = (row for row in work.table(NOTES).records() if row["kind"] == "unscored" and row["reason"] != "retired")
    for reason, count in Counter(row["reason"].partition(":")[0] for row in unscored).items():
        yield Finding(False, f"{count:,} of the NEs cannot alarm: {reason}. The table `notes` lists them.")
