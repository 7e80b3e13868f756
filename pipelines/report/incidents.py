"""The incidents of a window across domains: ranked, explained, and linked to each other."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ml.series.grid import DAY_S
from pipelines.alarms.listing import ListedAlarm, ListedIncident, Wanted, ranked_incidents
from pipelines.report.domain import DomainView
from pipelines.report.plots import kpi_plot
from pipelines.report.window import Window

_KPIS_PLOTTED = 3
_AROUND_S, _AROUND_BINS, _LONGEST_PLOT_S = 2 * 3600, 24, 7 * DAY_S
_MOST_LINKS = 5


class Plot(NamedTuple):
    kpi: str
    picture: str
    worst: tuple[float, float] | None = None
    """What was observed at the worst, and what was expected then."""


class Offender(NamedTuple):
    ne: str
    alarm_count: int
    alarmed_s: int
    mostly: str
    last_s: int


@dataclass(eq=False)
class Entry:
    view: DomainView
    incident: ListedIncident
    rank: int
    links: list["Entry"] = field(default_factory=list)

    @property
    def alarms(self) -> list[ListedAlarm]:
        return self.incident.alarms

    @cached_property
    def places(self) -> list[str]:
        """Its narrowest parent, and those above it."""
        if self.incident.kind not in ("ne", "parent"):
            return []
        lineage = self.view.lineage(self.alarms[0].ne, self.incident.started_at)
        if self.incident.parent in lineage:
            return lineage[lineage.index(self.incident.parent) :]
        return lineage

    @property
    def extent(self) -> str:
        """What its NEs share. It stands in for the cause where that is not known."""
        kind, count = self.incident.kind, self.incident.ne_count
        if kind == "fleet":
            return f"Something that the whole network shares: {count} of {len(self.view.nes):,} NEs failed together."
        if not self.alarms:
            return "The export, not the network. What it lacks or spoils is not scored."
        at = self.incident.started_at
        under = sum(self.places[0] in self.view.lineage(ne, at) for ne in self.view.nes) if self.places else 0
        if kind == "ne" or not self.places:
            others = f"the rest of {self.places[0]}" if under > 1 else "other NEs"
            return f"Something on this NE alone: {others} did not fail with it."
        return f"Something at {self.places[0]}: {count} of its {max(under, count)} NEs failed together."

    def plots(self) -> list[Plot]:
        """Of the worst NE. For one that fell silent, the gap in what it carries."""
        if not self.alarms:
            return []
        alarm, work = self.alarms[0], self.view.work
        episode = alarm.started_at, alarm.last_abnormal_at
        around_s = max(_AROUND_S, _AROUND_BINS * work.grid.period_s, (episode[1] - episode[0]) // 2)
        stop_s = min(episode[1] + around_s // 2, int(work.grid.start_s(self.view.elements.due.stop)))
        window = Window(max(episode[0] - around_s, stop_s - _LONGEST_PLOT_S), stop_s, work.domain.timezone)
        blamed = alarm.kpis[:_KPIS_PLOTTED]
        traces, plots = self.view.tracer.kpis(alarm.ne, window, also=blamed or self.view.role_kpis[:1]), []
        worst = dict(zip(alarm.kpis, zip(alarm.observed, alarm.expected, strict=True), strict=True))
        for name in blamed or list(traces)[:1]:
            # An alarm names a found ratio by its successes, whose own curve may show nothing.
            if forms := [form for form in traces if form.partition("/")[0] == name]:
                shown = max(forms, key=lambda form: traces[form].excursion(*episode))
                picture = kpi_plot(traces[shown], window, [episode], work.grid.period_s)
                plots.append(Plot(self.view.display(shown), picture, worst.get(shown)))
        return plots


def ranked_entries(views: list[DomainView], window: Window) -> list[Entry]:
    by_name = {view.name: view for view in views}
    incidents = ranked_incidents(incident for view in views for incident in view.alarm_list.incidents(window.wanted()))
    entries = [Entry(by_name[incident.domain], incident, rank) for rank, incident in enumerate(incidents, 1)]
    _link(entries)
    return entries


def _link(entries: list[Entry]) -> None:
    """Across domains, where one's narrowest parent is also the other's, or above it. Two sites of a region are not."""
    at = defaultdict(list)
    for entry in (entry for entry in entries if entry.places):
        at[entry.places[0]].append(entry)
    for entry in entries:
        for other in (other for place in entry.places for other in at[place] if other.view is not entry.view):
            both = entry.incident, other.incident
            if max(each.started_at for each in both) < min(each.last_abnormal_at for each in both):
                for one, two in (entry, other), (other, entry):
                    if two not in one.links and len(one.links) < _MOST_LINKS:
                        one.links.append(two)


def repeat_offenders(view: DomainView, window: Window, days: int, most: int) -> list[Offender]:
    """NEs with the most alarms in so many days before the window's end."""
    by_ne = defaultdict(list)
    for alarm in view.alarm_list.alarms(Wanted(window.stop_s - days * DAY_S, window.stop_s)):
        if alarm.verdict != "dismiss":
            by_ne[alarm.ne].append(alarm)
    offenders = [
        Offender(
            ne=ne,
            alarm_count=len(alarms),
            alarmed_s=sum(alarm.lasted_s for alarm in alarms),
            mostly=Counter(alarm.specific_problem for alarm in alarms).most_common(1)[0][0],
            last_s=max(alarm.started_at for alarm in alarms),
        )
        for ne, alarms in by_ne.items()
        if len(alarms) > 2
    ]
    return sorted(offenders, key=lambda offender: (-offender.alarm_count, -offender.alarmed_s))[:most]
