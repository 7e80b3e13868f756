"""The flow of one domain as one table, and the one loop that runs it.

Dagster's assets, `--through` and the manual's diagram all come from `STEPS`. No step calls another: what a step looks
back on, `run_step` brings up to date first.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from pipelines.alarms.drift import update_drift
from pipelines.alarms.harm.build import build_harm
from pipelines.alarms.notes import update_notes
from pipelines.alarms.thresholds import set_thresholds
from pipelines.alarms.update import update_alarms
from pipelines.alarms.warnings import build_warnings
from pipelines.config.days import overlap, spanning
from pipelines.counters.build import build_counters
from pipelines.counters.checks.suites import CHECKS
from pipelines.counters.roles import load_roles
from pipelines.features.build import build_features, features_lookback
from pipelines.features.choice import choice_lookback, choose_features
from pipelines.feed.faults import update_feed_faults
from pipelines.feed.profile import build_profile
from pipelines.ingest.context import update_context
from pipelines.ingest.edits import note_edits
from pipelines.ingest.elements import Elements, update_elements
from pipelines.ingest.readings import FILES_CHECK, ingest
from pipelines.lake import tables
from pipelines.lake.tables import TableSpec
from pipelines.models.outage_kinds import list_outage_kinds
from pipelines.models.versions import model_versions
from pipelines.normals.build import build_normals, normals_lookback
from pipelines.operations.housekeeping import keep_house
from pipelines.operations.notifying.outbox import notify
from pipelines.report.nightly import write_report
from pipelines.runtime.work import Outcome, Work
from pipelines.scoring.forecasts import build_forecasts
from pipelines.scoring.scores import build_scores
from pipelines.scoring.shards import scoring_lookback
from pipelines.training.train import train_model
from pipelines.training.windows import build_windows, windows_lookback

RETRAIN, CHOOSE_FEATURES = "retrain", "choose_features"
# Enough to recall each table between the readings and the scores, and to give way to other runs a few times.
_ATTEMPTS = 8


@dataclass(frozen=True)
class Request:
    """What a run asks of a step."""

    days: range = range(0)
    again: str | None = None
    """`RETRAIN` or `CHOOSE_FEATURES`: do anew what is otherwise done once."""
    if_due: bool = False
    """Nobody launched the retraining by hand, so another run may have made it needless."""


Function = Callable[[Work, Request], Outcome | tuple[Outcome, ...]]


@dataclass(frozen=True)
class Step:
    writes: dict[str, TableSpec]
    """By asset. The first names the step."""
    reads: tuple[str, ...]
    function: Function
    lookback: Callable[[Work, Request], Mapping[str, range]] = lambda work, asked: {}
    """The steps that must be up to date first, each with its days. Those may lie outside the run's."""
    by_day: bool = False
    on_spark: bool = False
    checks: tuple[str, ...] = ()
    live: bool = True
    """Whether the runs that follow files by the minute include it."""

    @property
    def name(self) -> str:
        return next(iter(self.writes))


def _whole(function: Callable[[Work], Outcome | tuple[Outcome, ...]]) -> Function:
    return lambda work, asked: function(work)


def _on_days(function: Callable[[Work, range], Outcome]) -> Function:
    return lambda work, asked: function(work, asked.days)


def _before_a_model(work: Work, asked: Request) -> Outcome:
    """Dagster skips all that follows a model which is not there yet, and an outage cannot wait for one."""
    if model_versions(work) or not load_roles(work):
        return Outcome()
    alarms, _ = update_alarms(work)
    notify(work)
    return alarms


STEPS = (
    Step({"readings": tables.READINGS}, (), _whole(ingest), checks=(FILES_CHECK,)),
    Step({"elements": tables.ELEMENTS}, ("readings",), _whole(update_elements)),
    Step({"settings": tables.SETTINGS}, ("elements",), _whole(note_edits)),
    Step({"context": tables.CONTEXT}, ("elements",), _whole(update_context)),
    Step(
        {"counters": tables.COUNTERS},
        ("readings", "elements", "settings"),
        _on_days(build_counters),
        by_day=True,
        checks=CHECKS,
    ),
    Step({"profile": tables.PROFILE}, ("counters",), _whole(build_profile)),
    Step(
        {"feed_faults": tables.FEED_FAULTS},
        ("profile", "context"),
        _whole(update_feed_faults),
        lambda work, asked: {"profile": asked.days},
    ),
    Step(
        {"harm": tables.HARM},
        ("counters", "context", "feed_faults"),
        _whole(build_harm),
        lambda work, asked: {"feed_faults": asked.days},
    ),
    Step({"early_alarms": tables.EARLY_ALARMS}, ("harm",), _before_a_model),
    Step(
        {"feature_library": tables.FEATURE_LIBRARY},
        ("counters", "context", "feed_faults"),
        lambda work, asked: choose_features(work, asked.again == CHOOSE_FEATURES),
        lambda work, asked: choice_lookback(work, asked.again == CHOOSE_FEATURES),
    ),
    Step(
        {"features": tables.FEATURES},
        ("counters", "feature_library"),
        _on_days(build_features),
        lambda work, asked: features_lookback(work, asked.days),
        by_day=True,
        on_spark=True,
    ),
    Step(
        {"windows": tables.WINDOWS},
        ("counters", "features", "context", "feed_faults"),
        lambda work, asked: build_windows(work, asked.again == RETRAIN, asked.if_due),
        lambda work, asked: windows_lookback(work, asked.again == RETRAIN),
        on_spark=True,
    ),
    Step(
        {"model": tables.MODEL_VERSIONS},
        ("windows",),
        lambda work, asked: train_model(work, asked.again == RETRAIN, asked.if_due),
    ),
    Step({"outage_kinds": tables.OUTAGE_KINDS}, ("model",), _whole(list_outage_kinds)),
    Step({"thresholds": tables.THRESHOLDS}, ("model",), _whole(set_thresholds)),
    Step(
        {"normals": tables.NORMALS},
        ("counters", "features", "feed_faults", "model"),
        _on_days(build_normals),
        lambda work, asked: normals_lookback(work, asked.days),
        by_day=True,
        on_spark=True,
    ),
    Step(
        {"scores": tables.SCORES},
        ("normals", "context", "harm"),
        _on_days(build_scores),
        lambda work, asked: scoring_lookback(work, asked.days),
        by_day=True,
        on_spark=True,
    ),
    Step({"drift": tables.DRIFT}, ("scores", "thresholds"), _whole(update_drift)),
    Step(
        {"alarms": tables.ALARMS, "incidents": tables.INCIDENTS},
        ("scores", "drift", "outage_kinds", "harm"),
        _whole(update_alarms),
        lambda work, asked: {"harm": asked.days, "drift": asked.days},
    ),
    Step({"notifications": tables.NOTIFICATIONS}, ("incidents",), _whole(notify)),
    Step({"notes": tables.NOTES}, ("scores", "normals", "context", "drift", "alarms"), _whole(update_notes)),
    Step(
        {"forecasts": tables.FORECASTS},
        ("normals", "context"),
        _on_days(build_forecasts),
        lambda work, asked: scoring_lookback(work, asked.days),
        by_day=True,
        on_spark=True,
    ),
    Step({"warnings": tables.WARNINGS}, ("forecasts", "scores", "thresholds"), _on_days(build_warnings), by_day=True),
    Step({"report": tables.REPORTS}, ("incidents", "notes", "warnings"), _whole(write_report), live=False),
    Step({"housekeeping": tables.HOUSEKEEPING}, ("notifications", "notes", "warnings"), _whole(keep_house), live=False),
)
ASSET_NAMES = tuple(name for step in STEPS for name in step.writes)
# What each `Request.again` runs.
AGAIN = {RETRAIN: ("windows", "model", "outage_kinds", "thresholds"), CHOOSE_FEATURES: ("feature_library",)}


def steps_through(asset: str | None) -> tuple[Step, ...]:
    """Up to the step that writes it; all for None."""
    last = next((number for number, step in enumerate(STEPS) if asset in step.writes), len(STEPS))
    return STEPS[: last + 1]


def run_steps(work: Work, steps: Iterable[Step] = STEPS, asked: Request | None = None) -> dict[str, Outcome]:
    """Without Dagster. By default, on all the days that have readings."""
    outcomes: dict[str, Outcome] = {}
    for step in steps:
        outcomes |= run_step(work, step, asked or Request(Elements.load(work).days if step.by_day else range(0)))
    return outcomes


def run_step(work: Work, step: Step, asked: Request) -> dict[str, Outcome]:
    """By asset. It starts over, from newer inputs, when another run has got there first or inputs were recalled."""
    outcomes: dict[str, Outcome] = {}
    for attempts_left in reversed(range(_ATTEMPTS)):
        # If another run wins every time, it is keeping those days up to date.
        if _update_lookback(work, step, asked, may_give_up=attempts_left > 0):
            for asset, outcome in _call(work, step, asked).items():
                earlier = outcomes.get(asset, Outcome())
                rows, computed = earlier.rows + outcome.rows, earlier.computed | outcome.computed
                outcomes[asset] = replace(outcome, rows=rows, computed=computed)
            if not outcomes[step.name].start_over:
                break
        work = work.later()
    return outcomes


def _update_lookback(work: Work, step: Step, asked: Request, may_give_up: bool) -> bool:
    """Whether all that the step looks back on is now up to date."""
    needed = dict(step.lookback(work, asked))
    if not needed:
        return True
    with_readings, plan = Elements.load(work).days, []
    for earlier in reversed(STEPS):
        if earlier.name not in needed:
            continue
        request = Request(overlap(needed[earlier.name], with_readings))
        if request.days or not earlier.by_day:
            plan.append((earlier, request))
            for name, days in earlier.lookback(work, request).items():
                needed[name] = spanning([needed.get(name, days), days])
    for earlier, request in reversed(plan):
        if _call(work, earlier, request)[earlier.name].start_over and may_give_up:
            return False
    return True


def _call(work: Work, step: Step, asked: Request) -> dict[str, Outcome]:
    result = step.function(work, asked)
    return dict(zip(step.writes, result if isinstance(result, tuple) else [result], strict=True))
