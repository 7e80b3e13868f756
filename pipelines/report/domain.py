"""One domain as the report sees it: its NEs, their parents, and the operator's own names."""

from functools import cached_property

from ml.alarms.roles import RATIO_ROLES
from ml.series.grid import DAY_S
from pipelines.alarms.listing import AlarmList
from pipelines.counters.roles import load_roles
from pipelines.feedback.verdicts import read_verdicts
from pipelines.ingest.context import Context
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.lake.records import DriftDay, Note
from pipelines.lake.tables import DRIFT, NOTES
from pipelines.report.traces import Tracer
from pipelines.runtime.work import Work


class DomainView:
    def __init__(self, work: Work, until_s: int) -> None:
        self.work, self.name, self.elements, self.context = work, work.name, Elements.load(work), Context.load(work)
        self.drift = {row.day: row for row in DriftDay.read(work.table(DRIFT))}
        self.alarm_list = AlarmList(work)
        self.notes = Note.read(work.table(NOTES))
        retired = {verdict.ne for verdict in read_verdicts(work, "retire") if verdict.start_s < until_s - DAY_S}
        self.nes = [ne for ne in self.elements.nes_before(int(work.grid.bin_at(until_s))) if ne not in retired]
        self.display = CounterNames.load(work).display

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.work, self.elements)

    @cached_property
    def role_kpis(self) -> list[str]:
        """The columns that harm is measured by, the traffic first."""
        if not (roles := load_roles(self.work)):
            return []
        columns = [roles.traffic, *(kpi.column for kpi in roles.having("availability", *RATIO_ROLES))]
        return [roles.columns[column] for column in columns if column is not None]

    def lineage(self, ne: str, at_s: int) -> list[str]:
        return self.context.parents_of(ne, at_s // DAY_S, self.work.domain.parents)

    def threshold(self, day: int) -> float:
        """A day that a run is still working on has its nearest day's."""
        if not self.drift:
            return float("nan")
        if day not in self.drift:
            day = min(self.drift, key=lambda other: abs(other - day))
        return self.drift[day].raise_at
