"""Puts a domain's settings together from what its exports hold, and says what that was."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ml.series.grid import DAY_S
from pipelines.config.days import to_datetime
from pipelines.config.errors import ConfigError, some
from pipelines.config.layout import SITE
from pipelines.config.values import spell_duration
from pipelines.init.findings import counted
from pipelines.init.kinds import level_kind, running_totals
from pipelines.init.kpis import propose_ratios
from pipelines.init.roles import RoleProposal, propose_roles
from pipelines.init.sample import Sample, join
from pipelines.init.sites import propose_site
from pipelines.init.sources import Export
from pipelines.init.watch import Choice, choose
from pipelines.readers.export import site_in


@dataclass(frozen=True)
class Proposal:
    settings: dict[str, Any]
    """The domain, as `kpiwatch.yaml` spells it."""
    lines: list[str]


def propose(exports: list[Export], timezone: str | None) -> Proposal:
    period_s = _common_period(exports)
    sample = join([chunk for export in exports for chunk in export.excerpt.chunks])
    kinds_of = []
    totals: set[str] = set()
    columns: list[set[str]] = []
    for export in exports:
        own = sample if len(exports) == 1 else join(export.excerpt.chunks)
        kinds = _kinds(own, export, period_s)
        totals.update(own.columns[index] for index, name in enumerate(own.names) if name in kinds.get("total", ()))
        columns.append(set(own.columns))
        kinds_of.append(kinds)

    sample = sample.as_increments([index for index, column in enumerate(sample.columns) if column in totals])
    ratios = propose_ratios(sample)
    choice = choose(sample, ratios)
    roles = propose_roles(sample, ratios, choice, period_s)

    sources = []
    lines: list[str] = []
    # Servers' names have stems too, such as `web-1`, which are no places.
    sites = [propose_site(export, by_stem=bool(roles)) for export in exports]
    for export, kinds, site in zip(exports, kinds_of, sites, strict=True):
        finer = spell_duration(export.period_s) if export.period_s < period_s else None
        source = {**export.findings.layout, "site": site, "period": finer, "kinds": kinds}
        sources += [_present({"path": path, **source}) for path in export.paths]
        lines += _about_source(export, kinds, site)

    first_s = min(export.excerpt.first_s for export in exports if export.excerpt.first_s is not None)
    start = to_datetime(first_s).astimezone(ZoneInfo(timezone or "UTC")).date()
    parents = [SITE] if any(sites) else []
    parents += [parent for export in exports for parent in export.findings.parents]
    settings = {
        "period": spell_duration(period_s),
        "start": start,
        "timezone": timezone or "UTC",
        "source": sources[0] if len(sources) == 1 else sources,
        "context": _present({"parents": list(dict.fromkeys(parents))}),
        "kpis": _kpis(choice, roles),
        "watch": [series.name for series in choice.watched],
        "traffic": choice.traffic,
    }
    lines.append(f"Bins of {settings['period']}, from {start}, in {settings['timezone']}.")
    if first_s > time.time():
        lines.append("The readings are stamped in the future, so `run` will refuse them. Check the stamps.")
    if not set.intersection(*columns):
        lines.append("The sources name their counters differently. Where they mean the same, give one a `rename`.")
    if not all(export.excerpt.whole for export in exports):
        lines.append("Not every row was read: if the files begin earlier, move `start`.")
    return Proposal(_present(settings), [*lines, *_about_choice(choice, sample), *_about_roles(roles)])


def _kpis(choice: Choice, roles: list[RoleProposal]) -> dict[str, dict[str, str]]:
    kpis = {
        kpi.column: _present({"formula": kpi.formula, "bad": kpi.bad, "role": kpi.role, "attempts": kpi.attempts})
        for kpi in roles
    }
    for series in choice.watched:
        kpis.setdefault(series.column, _present({"formula": series.formula, "bad": series.bad}))
    # A name too long to be a YAML key goes undescribed.
    return {column: settings for column, settings in kpis.items() if settings and len(column) < 500}


def _present(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value not in (None, [], {})}


def _common_period(exports: list[Export]) -> int:
    """The shortest that every source's periods fill, of those that a domain may have."""
    step_s = math.lcm(*(export.period_s for export in exports))
    for period_s in range(step_s, DAY_S + 1, step_s):
        if period_s >= 60 and DAY_S % period_s == 0:
            return period_s
    found = " and ".join(sorted({spell_duration(export.period_s) for export in exports}))
    raise ConfigError(f"The files' periods ({found}) do not divide a day. Export them by the hour, or finer.")


def _kinds(sample: Sample, export: Export, period_s: int) -> dict[str, list[str]]:
    """Levels are listed only if several readings make a bin: until then, their kind changes nothing."""
    totals = running_totals(sample)
    kinds: dict[str, list[str]] = defaultdict(list)
    if export.period_s < period_s or (np.diff(sample.time_s)[sample.follows] < period_s).any():
        for index, name in enumerate(sample.names):
            if index not in totals and (kind := level_kind(name, sample.values[index])):
                kinds[kind].append(name)
    return _present({**kinds, "total": [sample.names[index] for index in totals]})


def _about_source(export: Export, kinds: dict[str, list[str]], site: str | None) -> Iterator[str]:
    yield f"{', '.join(export.paths)}: {counted(len(export.uris), 'file')}."
    yield from (f"  {note}" for note in export.notes)
    if site:
        ne = next(ne for ne in export.excerpt.context if site_in(ne, site))
        yield f"  The NEs' names hold their sites: {ne!r} is on {site_in(ne, site)!r}."
    if "total" in kinds:
        yield f"  Running totals, which become increments: {some(kinds['total'], 4)}."


def _about_choice(choice: Choice, sample: Sample) -> Iterator[str]:
    ratios = sum(bool(series.formula) for series in choice.watched)
    what = f"{len(choice.watched) - ratios} of {counted(len(sample.names), 'counter')}"
    families = Counter(series.family for series in choice.watched)
    named = ", ".join(f"{family} {count}" for family, count in families.items())
    covering = "" if set(families) <= {"ratios", "others"} else f": {named}"
    yield f"Watching {what}{' and ' + counted(ratios, 'ratio') if ratios else ''}{covering}."
    reasons = {"mostly empty": choice.empty, "constant": choice.constant, "repeating another": choice.copies}
    if passed := [f"{count} {reason}" for reason, count in reasons.items() if count]:
        yield f"Passed over: {', '.join(passed)}."
    if sample.is_brief:
        yield "The files hold few periods, so this rests mostly on names. A day or more of them shows more."
    yield f"Traffic is {choice.traffic!r}." if choice.traffic else "No counter looks like traffic."


def _about_roles(roles: list[RoleProposal]) -> Iterator[str]:
    if not roles:
        yield "No KPI got a role, so alarms are ranked by how unusual they are, not by harm."
        return
    yield "Roles, by which harm is measured. Check them under `kpis`:"
    for role, kpis in groupby(roles, key=lambda kpi: kpi.role):
        yield f"  {role}: {some([kpi.name for kpi in kpis], 3)}."
