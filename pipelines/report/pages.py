"""Fills the templates."""

from dataclasses import replace
from datetime import date
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import jinja2
import numpy as np

from ml.alarms.policy import SEVERITIES
from ml.series.grid import DAY_S
from pipelines.alarms.listing import ListedAlarm, Wanted
from pipelines.config.days import to_datetime
from pipelines.config.errors import ConfigError, nearest
from pipelines.config.text import amount, apart, lasting, printable
from pipelines.feedback.verdicts import PAST_TENSE
from pipelines.ingest.context import Attributes
from pipelines.ingest.elements import Elements
from pipelines.lake.records import EarlyWarning, Note
from pipelines.lake.tables import WARNINGS
from pipelines.report import plots
from pipelines.report.domain import DomainView
from pipelines.report.health import Finding, feed_health, model_health
from pipelines.report.heat import Heat, fleet_heat
from pipelines.report.incidents import Offender, Plot, ranked_entries, repeat_offenders
from pipelines.report.traces import BAND_SPREADS
from pipelines.report.window import Window, judged_rows
from pipelines.runtime.work import Work

_LIMITS = {"plotted": 12, "listed": 200, "nes": 30, "rows": 10, "offender_days": 14}
_ELEMENT_DAYS = 7


class _FleetSection(NamedTuple):
    """One domain on the fleet's page."""

    view: DomainView
    heat: Heat | None
    offenders: list[Offender]
    chronic: list[Note]
    surprises: list[Note]
    warnings: list[EarlyWarning]
    health: dict[str, list[Finding]]


class _ElementSection(NamedTuple):
    """One domain on an NE's page."""

    view: DomainView
    attributes: Attributes
    notes: list[Note]
    alarms: list[ListedAlarm]
    warnings: list[EarlyWarning]
    score: str | None
    plots: list[Plot]


def fleet_page(works: list[Work], first: date | None = None, last: date | None = None) -> str:
    window = Window.asked(works, first, last)
    views = [DomainView(work, window.stop_s) for work in works]
    domains = [_fleet(view, window) for view in views]
    doubts = sum(not finding.fine for domain in domains for findings in domain.health.values() for finding in findings)
    return _render("fleet.html", window, entries=ranked_entries(views, window), domains=domains, doubts=doubts)


def _fleet(view: DomainView, window: Window) -> _FleetSection:
    return _FleetSection(
        view=view,
        heat=fleet_heat(view, window) if view.nes and view.drift else None,
        offenders=repeat_offenders(view, window, _LIMITS["offender_days"], _LIMITS["rows"]),
        chronic=[note for note in view.notes if note.kind == "chronic"],
        surprises=[note for note in view.notes if note.kind == "surprise" and window.reaches_now],
        warnings=_warnings(view, window),
        health={"Feed": list(feed_health(view, window)), "Model": list(model_health(view, window))},
    )


def element_page(works: list[Work], ne: str, first: date | None = None, last: date | None = None) -> str:
    known = {work.name: Elements.load(work).first_bin for work in works}
    if not (its_domains := [work for work in works if ne in known[work.name]]):
        raise ConfigError(f"--ne: no NE is called {ne!r}. {nearest(ne, [n for nes in known.values() for n in nes])}")
    window = Window.asked(its_domains, first, last, _ELEMENT_DAYS)
    domains = [_element(DomainView(work, window.stop_s), ne, window) for work in its_domains if judged_rows(work).files]
    return _render("element.html", window, ne=ne, domains=domains)


def _element(view: DomainView, ne: str, window: Window) -> _ElementSection:
    window, period_s = replace(window, timezone=view.work.domain.timezone), view.work.grid.period_s
    alarms = sorted(view.alarm_list.alarms(Wanted(nes=[ne])), key=lambda alarm: -alarm.started_at)
    shown = view.alarm_list.alarms(window.wanted([ne]))
    episodes = [(alarm.started_at, alarm.last_abnormal_at) for alarm in shown]
    blamed = [kpi for alarm in shown for kpi in alarm.kpis[:3]]
    traces = view.tracer.kpis(ne, window, also=[*blamed, *view.role_kpis])
    names = dict.fromkeys([*(kpi for kpi in blamed if kpi in traces), *traces])
    time_s, score = view.tracer.score(ne, window)
    excess = score / np.array([view.threshold(day) for day in (time_s // DAY_S).tolist()])
    return _ElementSection(
        view=view,
        attributes=view.context.of(ne, window.stop_s // DAY_S),
        notes=[note for note in view.notes if note.ne == ne],
        alarms=alarms,
        warnings=[warning for warning in _warnings(view, window) if warning.ne == ne],
        score=plots.score_plot(time_s, excess, window, episodes, period_s) if view.drift else None,
        plots=[Plot(view.display(name), plots.kpi_plot(traces[name], window, episodes, period_s)) for name in names],
    )


def _warnings(view: DomainView, window: Window) -> list[EarlyWarning]:
    """The strongest first. One that is issued as the window ends belongs to it."""
    rows = view.work.table(WARNINGS).snapshot.between(window.start_s + 1, window.stop_s + 1).read()
    return EarlyWarning.from_table(rows.sort_by([("score_usad", "descending"), ("ne", "ascending")]))


def _render(template: str, window: Window, **content: Any) -> str:
    return _environment().get_template(template).render(window=window, **content)


def _clock(epoch_s: int, timezone: str, form: str = "%a %d %b %H:%M") -> str:
    return to_datetime(epoch_s).astimezone(ZoneInfo(timezone)).strftime(form)


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pipelines.report"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"clock": _clock, "lasting": lasting, "amount": amount}
    environment.globals |= {
        "limits": _LIMITS,
        "plots": plots,
        "apart": apart,
        "severities": SEVERITIES,
        "said": PAST_TENSE,
        "spreads": BAND_SPREADS,
    }
    return environment
