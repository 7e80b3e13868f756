"""What a user may set under `model.c_mtad_gat`."""

from typing import Self

from pydantic import Field

from ml.detectors.spec import DetectorSettings
from ml.series.grid import Grid

# Two convolutions in a row, each over three bins.
CONVOLUTION_LEAD_BINS = 4


class CMtadGatSettings(DetectorSettings):
    """The network's shape. A size left unset follows the data."""

    window: int | None = Field(default=None, ge=2, le=512, description="Bins in a window (W). Default: by the period.")
    horizon: int = Field(default=3, ge=1, le=64, description="Bins that the forecaster predicts (H).")
    hidden: int | None = Field(
        default=None,
        ge=4,
        le=2048,
        description="Width of the GRUs and the forecaster. Default: by the KPIs.",
    )
    attention: int = Field(default=4, ge=1, le=512, description="Width of the GATv2 layers.")
    embedding: int = Field(default=16, ge=1, le=256, description="Width of the context representation.")
    context: bool = Field(default=True, description="Condition on the inventory, the hour and the weekday.")

    def window_bins(self, grid: Grid) -> int:
        return self.window or (8 if grid.per_day >= 24 else 4)

    def hidden_width(self, kpis: int) -> int:
        return self.hidden or (32 if kpis <= 24 else 48)

    def lead_bins(self, grid: Grid, smoothing: int) -> int:
        return smoothing + self.window_bins(grid) + CONVOLUTION_LEAD_BINS

    @property
    def reads_context(self) -> bool:
        return self.context

    def sized(self, grid: Grid, kpis: int) -> Self:
        return self.model_copy(update={"window": self.window_bins(grid), "hidden": self.hidden_width(kpis)})
