"""The settings under `model`: the shared ones, and a group for each detector. Imports no torch."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from pydantic import Field, create_model

from ml.detectors.registry import DETECTORS
from ml.detectors.spec import DetectorSettings
from ml.series.grid import Grid
from ml.settings import SharedSettings

if TYPE_CHECKING:
    _WithGroups = SharedSettings
else:
    _groups = {
        name: (spec.settings, Field(default_factory=spec.settings, description=spec.description))
        for name, spec in sorted(DETECTORS.items())
    }
    _WithGroups = create_model("_WithGroups", __base__=SharedSettings, **_groups)


class ModelSettings(_WithGroups):
    """How a domain's model is trained."""

    def of(self, detector: str) -> DetectorSettings:
        return getattr(self, detector)

    @property
    def reads_context(self) -> bool:
        return any(self.of(name).reads_context for name in DETECTORS)

    def lead_bins(self, grid: Grid) -> int:
        """The most bins before a scored bin that any detector reads."""
        smoothing = self.smoothing_bins(grid)
        return max(self.of(name).lead_bins(grid, smoothing) for name in DETECTORS)

    def sized(self, detectors: Iterable[str], grid: Grid, kpis: int) -> Self:
        return self.model_copy(update={name: self.of(name).sized(grid, kpis) for name in detectors})
