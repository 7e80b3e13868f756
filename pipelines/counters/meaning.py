"""What the configuration says of the counters, resolved to columns: kinds, factors, renames and formulas."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from pipelines.config.formulas import Formula
from pipelines.config.schema import MOST_WATCHED
from pipelines.config.source import Change, Source
from pipelines.ingest.names import CounterNames
from pipelines.lake.tables import READINGS
from pipelines.runtime.work import Work


@dataclass(frozen=True)
class Derived:
    """A KPI, and the column behind each name in its formula."""

    name: str
    formula: Formula
    inputs: dict[str, str]

    def spelled(self) -> list[object]:
        """As plain values, for a `Basis`."""
        return [self.name, self.formula.text, self.inputs]


@dataclass(frozen=True)
class Era:
    """All the renames and factors that are in force from an instant on."""

    since_s: int
    rename: dict[str, str]
    scale: dict[str, float]


@dataclass(frozen=True)
class SourceRules:
    period_s: int | None
    kinds: dict[str, str]
    eras: tuple[Era, ...]
    kpis: tuple[Derived, ...]

    def spelled(self) -> list[object]:
        eras = [[era.since_s, era.rename, era.scale] for era in self.eras]
        return [self.period_s, self.kinds, eras, [kpi.spelled() for kpi in self.kpis]]


AS_READ = SourceRules(None, {}, (Era(0, {}, {}),), ())


@dataclass(frozen=True)
class Meaning:
    counters: tuple[str, ...]
    """The columns of `readings`."""
    rules: tuple[SourceRules, ...]
    rules_of: dict[str, int]
    """By the label that readings are stored under."""
    kpis: tuple[Derived, ...]
    columns: tuple[str, ...]
    """The columns of `counters`."""

    def rules_for(self, label: str) -> int:
        """Another engine may have stored readings under a label that no file had."""
        return self.rules_of.get(label, _without_source(len(self.rules) - 1))

    @property
    def derived(self) -> list[Derived]:
        """Each after those that it reads."""
        return [*(kpi for rules in self.rules for kpi in rules.kpis), *self.kpis]

    def behind(self, columns: Iterable[str]) -> list[str]:
        """The counters that these columns are, or are computed from."""
        needed = set(columns)
        for kpi in reversed(self.derived):
            if kpi.name in needed:
                needed |= set(kpi.inputs.values())
        computed = {kpi.name for kpi in self.derived}
        return [column for column in self.columns if column in needed - computed]

    def affected_by(self, counters: Iterable[str]) -> list[str]:
        affected = set(counters)
        for kpi in self.derived:
            if affected.intersection(kpi.inputs.values()):
                affected.add(kpi.name)
        return [column for column in self.columns if column in affected]


def _without_source(source_count: int) -> int:
    """The rules for a label that no source has. A lone source may move without being named; the last are `AS_READ`."""
    return 0 if source_count == 1 else source_count


def resolve_meaning(work: Work) -> Meaning:
    return _Resolver(work).meaning()


def watched(work: Work) -> list[str]:
    """The columns of `counters` that are modelled."""
    meaning = resolve_meaning(work)
    if work.domain.watch is not None:
        names = CounterNames.load(work)
        for name in work.domain.watch:
            if names.column(name) not in meaning.columns:
                raise work.misconfigured("watch", names.unknown(name, meaning.columns))
        return list(dict.fromkeys(map(names.column, work.domain.watch)))
    # A name that an upgrade brought, and `changes` maps back, leaves an empty column.
    renames = [rules.eras[-1].rename.items() - rules.eras[0].rename.items() for rules in meaning.rules]
    emptied = {old for pairs in renames for old, _ in pairs} - {new for pairs in renames for _, new in pairs}
    columns = dict.fromkeys([*(kpi.name for kpi in meaning.derived), *meaning.columns])
    return [column for column in columns if column not in emptied][:MOST_WATCHED]


class _Resolver:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.names = CounterNames.load(work)
        self.counters = work.table(READINGS).open_columns
        self.known = dict.fromkeys(self.counters)

    def meaning(self) -> Meaning:
        sources, labels = self.work.domain.sources, sorted({s for of in self.names.sources.values() for s in of})
        own = {source.label: index for index, source in enumerate(sources)}
        rules_of = {label: own.get(label, _without_source(len(sources))) for label in labels}
        rules = [self._rules(source, index, index in rules_of.values()) for index, source in enumerate(sources)]
        rules.append(AS_READ)

        targets = {new for source in rules for era in source.eras for new in era.rename.values()}
        for counter in self.counters:
            delivered_by = self.names.sources.get(counter) or labels
            if counter not in targets and all(counter in rules[rules_of[s]].eras[0].rename for s in delivered_by):
                del self.known[counter]
        kpis = []
        for name, kpi in self.work.domain.kpis.items():
            if kpi.formula:
                kpis.append(self._derive(f"kpis.{name}", name, kpi.formula))
            else:
                self._column(f"kpis.{name}", name)
        return Meaning(tuple(self.counters), tuple(rules), rules_of, tuple(kpis), tuple(self.known))

    def _rules(self, source: Source, index: int, has_delivered: bool) -> SourceRules:
        setting = f"source.{index + 1}" if len(self.work.domain.sources) > 1 else "source"
        column = self.names.column
        if has_delivered:
            for group, written in ("rename", source.rename), ("scale", source.scale):
                for name in written:
                    self._column(f"{setting}.{group}", name)
        kinds = {
            self._column(f"{setting}.kinds.{kind}", name) if has_delivered else column(name): kind
            for kind, written in source.kinds
            for name in written
        }
        zone = ZoneInfo(source.timezone or self.work.domain.timezone)

        def since_s(change: Change) -> int:
            return int(change.since.replace(tzinfo=change.since.tzinfo or zone).timestamp())

        # A change may be declared before its counters arrive, so its names are not checked.
        changes: list[tuple[int, Mapping[str, str], Mapping[str, float]]] = [(0, source.rename, source.scale)]
        changes += [(since_s(c), c.rename, c.scale) for c in sorted(source.changes, key=since_s)]
        eras = [Era(0, {}, {})]
        for start_s, rename, scale in changes:
            renamed = eras[-1].rename | {column(old): column(new) for old, new in rename.items()}
            eras.append(Era(start_s, renamed, eras[-1].scale | {column(name): by for name, by in scale.items()}))
            self.known |= dict.fromkeys(map(column, rename.values()))
        for old, new in eras[-1].rename.items():
            if new in kinds:
                kinds.setdefault(old, kinds[new])
        if not has_delivered:
            self.known |= dict.fromkeys(map(column, source.kpis))
            return AS_READ
        kpis = [self._derive(f"{setting}.kpis.{n}", column(n), f, own=True) for n, f in source.kpis.items()]
        return SourceRules(source.period_s, kinds, tuple(eras[1:]), tuple(kpis))

    def _derive(self, setting: str, name: str, formula: Formula, own: bool = False) -> Derived:
        """A source's own formula may give a column that another source delivers as a counter."""
        if name in self.counters and not own:
            raise self.work.misconfigured(setting, "the files have a counter of that name. Give the KPI another.")
        inputs = {written: self._column(setting, written) for written in formula.names}
        self.known[name] = None
        return Derived(name, formula, inputs)

    def _column(self, setting: str, written: str) -> str:
        column = self.names.column(written)
        if column not in self.known:
            renamed = f"{written!r} is renamed by its source. Write its new name."
            problem = renamed if column in self.counters else self.names.unknown(written, self.known)
            raise self.work.misconfigured(setting, problem)
        return column
