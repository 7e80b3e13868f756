"""What a user may set about a model. Imports neither torch nor numba, so that configuration loads quickly."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ml.grid import Grid

# Two of each weekday: the fewest in which a weekly rhythm can be told from a fault.
NORMAL_DAYS = 14
# Two convolutions in a row, each over three bins.
CONVOLUTION_LEAD_BINS = 4

Device = Literal["auto", "cpu", "cuda"]


class TrainingError(Exception):
    """No usable model could be had. The message gives the cause and the mend."""


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class CMtadGatSettings(_Settings):
    """The network's shape. A size left unset follows the data and the device."""

    window: int | None = Field(default=None, ge=2, le=512, description="Bins in a window (W). Default: by the period.")
    horizon: int = Field(default=3, ge=1, le=64, description="Bins that the forecaster predicts (H).")
    hidden: int | None = Field(
        default=None,
        ge=4,
        le=2048,
        description="Width of the GRUs and the forecaster. Default: by the KPIs and the device.",
    )
    attention: int | None = Field(
        default=None, ge=1, le=512, description="Width of the GATv2 layers. Default: 4 on a CPU, 16 on a GPU."
    )
    embedding: int = Field(default=16, ge=1, le=256, description="Width of the context representation.")
    context: bool = Field(default=True, description="Condition on the inventory, the hour and the weekday.")
    smoothing: int | None = Field(
        default=None, ge=1, le=256, description="Bins over which the score gathers evidence. Default: by the period."
    )

    def window_bins(self, grid: Grid) -> int:
        return self.window or (8 if grid.per_day >= 24 else 4)

    def smoothing_bins(self, grid: Grid) -> int:
        # Half an hour where the period allows, but so few bins that an alarm still clears promptly.
        return self.smoothing or min(max(1800 // grid.period_s, 2 if grid.per_day >= 24 else 1), 6)

    def lead_bins(self, grid: Grid) -> int:
        # The oldest smoothed bin was forecast from the window that ends just before it.
        return self.smoothing_bins(grid) - 1 + self.window_bins(grid) + CONVOLUTION_LEAD_BINS


class ModelSettings(_Settings):
    """How a domain's model is trained."""

    seed: int = Field(default=0, ge=0, lt=2**32, description="Decides the first weights and the order of the samples.")
    device: Device = Field(default="auto", description="`auto` takes a GPU when there is one; `cuda` insists.")
    steps: int | None = Field(
        default=None,
        ge=1,
        le=10_000_000,
        description="Most training steps per detector. Default: by the data and the device.",
    )
    c_mtad_gat: CMtadGatSettings = Field(default_factory=CMtadGatSettings, description="The C-MTAD-GAT detector.")

    def lead_bins(self, grid: Grid) -> int:
        """The most bins before a scored bin that any detector reads."""
        return self.c_mtad_gat.lead_bins(grid)
