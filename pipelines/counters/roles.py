"""The KPIs' roles as the configuration gives them, resolved to columns of `counters`."""

import re

from ml.alarms.policy import Role
from ml.alarms.roles import RATIO_ROLES, RoleKpi, Roles
from pipelines.config.schema import BAD_SIDES
from pipelines.counters.meaning import Derived, resolve_meaning
from pipelines.ingest.names import CounterNames
from pipelines.runtime.work import Work

# Where `bad` is left out.
_USUAL_SIDE: dict[Role, int] = {
    "availability": -1,
    "accessibility": -1,
    "retainability": 1,
    "mobility": -1,
    "integrity": -1,
    "traffic": -1,
    "utilisation": 1,
    "radio": 0,
}


def load_roles(work: Work) -> Roles | None:
    """None for a domain in which no KPI has a role."""
    declared = {name: kpi for name, kpi in work.domain.kpis.items() if kpi.role}
    if not declared:
        return None
    names, meaning = CounterNames.load(work), resolve_meaning(work)
    derived = {kpi.name: kpi for kpi in meaning.derived}
    columns: dict[str, int] = {}

    def place(setting: str, written: str) -> int:
        column = names.column(written)
        if column not in meaning.columns:
            raise work.misconfigured(setting, names.unknown(written, meaning.columns))
        return columns.setdefault(column, len(columns))

    kpis = []
    for name, kpi in declared.items():
        assert kpi.role
        formula, attempts = derived.get(names.column(name)), [kpi.attempts] if kpi.attempts else []
        if formula and not attempts and kpi.role in RATIO_ROLES:
            attempts = _divisors(formula)
        is_quotient = formula is not None and bool(_divisors(formula))
        kpis.append(
            RoleKpi(
                column=place(f"kpis.{name}", name),
                role=kpi.role,
                bad=BAD_SIDES.get(kpi.bad, _USUAL_SIDE[kpi.role]),
                attempts=tuple(place(f"kpis.{name}.attempts", written) for written in attempts),
                in_percent=bool(re.search(r"\b100\b", formula.formula.text)) if formula and is_quotient else None,
            )
        )
    traffic = next((kpi.column for kpi in kpis if kpi.role == "traffic"), None)
    if work.domain.traffic:
        traffic = place("traffic", work.domain.traffic)
    return Roles(tuple(columns), tuple(kpis), traffic)


def _divisors(kpi: Derived) -> list[str]:
    """The counters that a formula names after its last division."""
    text = kpi.formula.text
    below = text.rpartition("/")[2] if "/" in text else ""
    return [
        column
        for written, column in kpi.inputs.items()
        if re.search(rf"(?<![\w.]){re.escape(written)}(?![\w.])", below)
    ]
