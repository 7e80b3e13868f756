"""The flow of one domain: each step, the assets that it makes and those that it follows."""

from collections.abc import Callable
from dataclasses import dataclass

from pipelines.alarms.drift import update_drift
from pipelines.alarms.notes import update_notes
from pipelines.alarms.thresholds import set_thresholds
from pipelines.alarms.update import update_alarms
from pipelines.alarms.warnings import build_warnings
from pipelines.counters.build import build_counters
from pipelines.counters.checks.suites import CHECKS
from pipelines.features.build import build_features
from pipelines.features.choice import choose_features
from pipelines.feed.faults import update_feed_faults
from pipelines.ingest.context import update_context
from pipelines.ingest.edits import dated, note_edits
from pipelines.ingest.elements import update_elements
from pipelines.ingest.readings import FILES_CHECK, ingest
from pipelines.lake import tables
from pipelines.lake.tables import SETTINGS, TableSpec
from pipelines.models.outage_kinds import list_outage_kinds
from pipelines.normals.build import build_normals
from pipelines.operations.housekeeping import tidy
from pipelines.operations.notifying.outbox import notify
from pipelines.report.nightly import write_report
from pipelines.runtime.work import Outcome
from pipelines.scoring.forecasts import build_forecasts
from pipelines.scoring.scores import build_scores
from pipelines.training.train import train_model
from pipelines.training.windows import build_windows


@dataclass(frozen=True)
class Step:
    """`call` takes the `Work`, then the days if `by_day`, or whether the job `again` is asking for it anew.

    A retraining that nobody launched by hand adds True: only if it is still due.
    """

    assets: dict[str, TableSpec]
    call: Callable[..., Outcome | tuple[Outcome, ...]]
    after: tuple[str, ...] = ()
    by_day: bool = False
    again: str | None = None
    on_spark: bool = False
    checks: tuple[str, ...] = ()
    live: bool = True
    """Whether the runs that follow files by the minute include it."""


STEPS = (
    Step({"readings": tables.READINGS}, ingest, checks=(FILES_CHECK,)),
    Step({"elements": tables.ELEMENTS}, update_elements, ("readings",)),
    Step({"settings": SETTINGS}, note_edits, ("elements",)),
    Step({"context": tables.CONTEXT}, update_context, ("elements",)),
    Step(
        {"counters": tables.COUNTERS}, build_counters, ("readings", "elements", "settings"), by_day=True, checks=CHECKS
    ),
    Step({"feed_faults": tables.FEED_FAULTS}, update_feed_faults, ("counters", "context")),
    Step(
        {"feature_library": tables.FEATURE_LIBRARY},
        choose_features,
        ("counters", "context", "feed_faults"),
        again="choose_features",
    ),
    Step({"features": tables.FEATURES}, build_features, ("counters", "feature_library"), by_day=True, on_spark=True),
    Step(
        {"windows": tables.WINDOWS},
        build_windows,
        ("counters", "features", "context", "feed_faults"),
        again="retrain",
        on_spark=True,
    ),
    Step({"model": tables.MODEL_VERSIONS}, train_model, ("windows",), again="retrain"),
    Step({"outage_kinds": tables.OUTAGE_KINDS}, list_outage_kinds, ("model",)),
    Step({"thresholds": tables.THRESHOLDS}, set_thresholds, ("model",)),
    Step(
        {"normals": tables.NORMALS},
        build_normals,
        ("counters", "features", "feed_faults", "model"),
        by_day=True,
        on_spark=True,
    ),
    Step({"scores": tables.SCORES}, build_scores, ("normals", "context"), by_day=True, on_spark=True),
    Step({"drift": tables.DRIFT}, update_drift, ("scores", "thresholds")),
    Step(
        {"alarms": tables.ALARMS, "incidents": tables.INCIDENTS},
        update_alarms,
        ("scores", "drift", "outage_kinds"),
    ),
    Step({"notifications": tables.NOTIFICATIONS}, notify, ("incidents",)),
    Step({"notes": tables.NOTES}, update_notes, ("scores", "normals", "context")),
    Step({"forecasts": tables.FORECASTS}, dated(build_forecasts), ("normals", "context"), by_day=True, on_spark=True),
    Step({"warnings": tables.WARNINGS}, build_warnings, ("forecasts", "scores", "thresholds"), by_day=True),
    Step({"report": tables.REPORTS}, write_report, ("incidents", "notes", "warnings"), live=False),
    Step({"housekeeping": tables.HOUSEKEEPING}, tidy, ("notifications", "notes", "warnings"), live=False),
)
ASSET_NAMES = tuple(name for step in STEPS for name in step.assets)
