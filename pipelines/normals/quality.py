"""The KPIs that say how well an NE works: their bad directions, and how few events a ratio rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ml.features.catalogue import CURRENT, Feature
from ml.series.grid import Floats, Singles
from ml.series.ratios import find_ratios
from pipelines.config.schema import BAD_SIDES
from pipelines.counters.meaning import Derived, resolve_meaning
from pipelines.features.sample import NES, Sampler
from pipelines.ingest.edits import dated_settings
from pipelines.ingest.elements import Elements
from pipelines.ingest.names import CounterNames
from pipelines.models.scope import Scope
from pipelines.runtime.work import Work

_MOST_FOUND = 20


@dataclass(frozen=True)
class _Declared:
    first_day: int
    bad: dict[str, float]
    """By column, as in `Series.bad`."""
    traffic: str | None


@dataclass(frozen=True)
class Quality:
    declared: tuple[_Declared, ...]
    """Oldest first."""
    quotients: tuple[Derived, ...]

    @classmethod
    def load(cls, work: Work) -> "Quality":
        column = CounterNames.load(work).column
        quotients = tuple(
            kpi for kpi in resolve_meaning(work).derived if "/" in kpi.formula.text and len(kpi.inputs) > 1
        )
        declared = []
        for dated in dated_settings(work):
            bad = {column(name): float(BAD_SIDES[side]) for name, side in dated.bad.items()}
            shares = (kpi for kpi in quotients if bad.get(kpi.name) == 1 and "-" not in kpi.formula.text)
            failures = {kpi.inputs[kpi.formula.names[0]]: 0.5 for kpi in shares}
            declared.append(_Declared(dated.first_day, failures | bad, dated.traffic and column(dated.traffic)))
        return cls(tuple(declared), quotients)

    def on(self, day: int | None) -> _Declared:
        """None is now."""
        applied = (own for own in reversed(self.declared) if day is None or own.first_day <= day)
        return next(applied, self.declared[0])

    def sides(self, scope: Scope, day: int | None = None) -> Singles:
        bad = self.on(day).bad
        return np.array([bad.get(name, 0) for name in scope.columns] + [-1] * len(scope.ratios), np.float32)

    def inputs(self, kpis: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(name for kpi in self.quotients if kpi.name in kpis for name in kpi.inputs.values()))

    def grain(self, scope: Scope, columns: Mapping[str, Floats]) -> Singles:
        """`(ne, bin, kpi)`, from each column's `(ne, bin)`: what one more of a quotient's first counter would do."""
        grain = np.zeros((len(scope.kpis), *columns[scope.kpis[0]].shape), dtype=np.float32)
        for kpi in (kpi for kpi in self.quotients if kpi.name in scope.kpis):
            inputs, first = {written: columns[name] for written, name in kpi.inputs.items()}, kpi.formula.names[0]
            step = kpi.formula.evaluate(inputs | {first: inputs[first] + 1}) - kpi.formula.evaluate(inputs)
            counted = np.all([column == np.rint(column) for column in inputs.values()], axis=0)
            np.fmax(own := grain[scope.kpis.index(kpi.name)], np.abs(step), out=own, where=counted)
        for index, (_, whole) in enumerate(scope.ratios, len(scope.columns)):
            grain[index] = 1 / np.fmax(columns[scope.kpis[whole]], 1)
        return grain.transpose(1, 2, 0)


def found_ratios(work: Work, elements: Elements, days: Sequence[int], kpis: Sequence[str]) -> list[str]:
    """Watched counters that are successes of watched attempts, and that no watched formula divides already."""
    sampler = Sampler.of_days(work, elements, days, window=2)
    values, _ = sampler.draw(sorted(sampler.nes[:NES]), [Feature(CURRENT, kpi) for kpi in kpis])
    divided = [set(kpi.inputs.values()) for kpi in Quality.load(work).quotients if kpi.name in kpis]
    pairs = [(kpis[part], kpis[whole]) for part, whole in find_ratios(values.T)]
    return ["/".join(pair) for pair in pairs if not any(inputs.issuperset(pair) for inputs in divided)][:_MOST_FOUND]
