"""How far back a model reads."""

from dataclasses import dataclass

from ml.detectors.stability import STABILITY_DAYS
from ml.series.grid import Grid
from ml.settings import NORMAL_DAYS


@dataclass(frozen=True)
class Scope:
    """What a model reads for a bin."""

    grid: Grid
    kpis: tuple[str, ...]
    """Columns of `counters`, and then the ratios found among them, as `successes/attempts`."""
    features: tuple[str, ...]
    lead: int
    in_sample_until: int
    """The days before it are learned from anyway: where an NE lacks earlier days, later ones stand in."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(kpi for kpi in self.kpis if "/" not in kpi)

    @property
    def ratios(self) -> list[list[int]]:
        """Each one's successes and attempts, as places in `kpis`."""
        return [[self.kpis.index(name) for name in kpi.split("/")] for kpi in self.kpis[len(self.columns) :]]

    def led(self, bins: range) -> range:
        return range(bins.start - self.lead, bins.stop)

    def history(self, days: range) -> range:
        """The days of `counters` that those days' normals rest on."""
        first = days.start - max(NORMAL_DAYS, STABILITY_DAYS + self.grid.days_holding(self.lead))
        return range(first, max(days.stop - 1, min(days.stop + NORMAL_DAYS, self._stop_ahead(days))))

    def recent(self, days: range) -> range:
        """The same for `features`."""
        return range(days.start - STABILITY_DAYS, max(days.stop - 1, min(days.stop, self._stop_ahead(days))))

    def _stop_ahead(self, days: range) -> int:
        return self.in_sample_until if days.start < self.in_sample_until else days.start
