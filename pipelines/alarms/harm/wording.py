"""Says harm and cause in the operator's own names and units."""

from collections.abc import Callable
from dataclasses import dataclass

from ml.alarms.policy import Cause
from pipelines.config.text import amount, apart, lasting
from pipelines.lake.records import HarmedBin, Triaged

# What happened, the pattern that says so, and what to check first.
_CAUSES: dict[Cause, tuple[str, str, str | None]] = {
    "site_down": ("site down", "The site's cells were down together", "Power and backhaul at the site."),
    "area_down": ("area down", "Several sites were down together", "Their shared transport, and the controller."),
    "cell_down": ("cell down", "It was down, and its site was not", "The cell's radio unit and its fibre."),
    "sleeping_cell": (
        "sleeping cell",
        "It was not down, yet hardly used",
        "Whether a restart of the cell brings it back.",
    ),
    "access_failures": (
        "set-ups failing",
        "Set-ups failed at an ordinary load",
        "Recent changes, licences and the core link.",
    ),
    "drops": ("sessions dropping", "Sessions dropped, with no sign of why", "Coverage, and the neighbour relations."),
    "handover_failures": ("handovers failing", "Handovers failed", "The neighbour relations, and coverage."),
    "congestion": ("congestion", "Service fell under a high load", "Capacity, and load balancing."),
    "interference": (
        "interference",
        "Service fell as the radio conditions did",
        "An outside source, and the antenna line.",
    ),
    "transport": ("transport fault", "Users were slowed although the load was not high", "The site's backhaul."),
    "traffic_shift": (
        "overloaded by a sibling's traffic",
        "Its load rose while a sibling was out",
        "The sibling's fault.",
    ),
    "unknown": ("service degraded", "The signs fit no known cause", "The KPIs named."),
}


@dataclass(frozen=True)
class Wording:
    display: Callable[[str], str]
    """The operator's own names."""
    traffic: str | None

    def summary(self, record: Triaged) -> str:
        parts = []
        if record.downtime_min:
            parts.append(f"{lasting(round(record.downtime_min) * 60)} of downtime")
        if record.failed_attempts and record.failed_attempts >= 1:
            parts.append(f"{record.failed_attempts:,.0f} failed attempts")
        if record.lost_traffic and self.traffic:
            parts.append(f"{amount(record.lost_traffic)} of {self.display(self.traffic)} lost")
        return ", ".join([_CAUSES[record.cause or "unknown"][0], *parts])

    def finding(self, row: HarmedBin) -> str:
        """Of its first KPI."""
        return self._findings(row)[0]

    def evidence(self, cause: Cause, row: HarmedBin) -> str:
        return f"{_CAUSES[cause][1]}: {'; '.join(self._findings(row))}."

    def _findings(self, row: HarmedBin) -> list[str]:
        if not row.kpis:
            return ["stopped reporting"]
        pairs = zip(row.kpis, row.observed, row.expected, strict=True)
        return ["{} is {}, expected {}".format(self.display(kpi), *apart(value, usual)) for kpi, value, usual in pairs]


def pattern(cause: Cause) -> str:
    return _CAUSES[cause][1]


def check_first(cause: Cause) -> str | None:
    return _CAUSES[cause][2]
