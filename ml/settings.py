"""What a user may set about a model. Imports neither torch nor numba, so that configuration loads quickly."""

from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from ml.series.grid import Grid

# Two of each weekday: the fewest in which a weekly rhythm can be told from a fault.
NORMAL_DAYS = 14
# With less history than this, an NE is still being learned, and raises no alarm.
FEWEST_DAYS_HELD = 1.5
# Two convolutions in a row, each over three bins.
CONVOLUTION_LEAD_BINS = 4

Device = Literal["auto", "cpu", "cuda"]
DetectorName = Literal["c_mtad_gat", "usad", "faro"]
DETECTOR_NAMES: tuple[DetectorName, ...] = get_args(DetectorName)
# Scores that need no training, and are always there.
VIEW_NAMES = ("seasonal", "relations", "quality")


class TrainingError(Exception):
    """No usable model could be had. The message gives the cause and the mend."""


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class CMtadGatSettings(_Settings):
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


class FaroSettings(_Settings):
    margin: float = Field(default=0.5, gt=0, le=2, description="Of the triplet loss and of CL-Clustering (μ).")
    cycles: int = Field(default=3, ge=0, le=20, description="Most cycles of CL-Clustering.")


class UsadSettings(_Settings):
    window: int | None = Field(default=None, ge=2, le=128, description="Bins in a window. Default: 12, or 4 over 1h.")
    alpha: float = Field(default=0.5, ge=0, le=1, description="The first decoder's weight in the score (α).")
    horizon: int | None = Field(
        default=None,
        ge=1,
        le=1440,
        description="Bins in a forecast; a divisor of the day, or the next below. Default: by the period.",
    )

    def window_bins(self, grid: Grid) -> int:
        return self.window or (12 if grid.per_day >= 24 else 4)

    def history_bins(self, grid: Grid) -> int:
        """What a forecast is made from."""
        return 2 * self.window_bins(grid)

    def horizon_bins(self, grid: Grid) -> int:
        """Six hourly bins, twelve of a quarter of an hour, 45 of a minute."""
        most = self.horizon or int(1.25 * grid.per_day**0.5)
        return max(bins for bins in range(1, most + 1) if grid.per_day % bins == 0)


class ModelSettings(_Settings):
    """How a domain's model is trained."""

    seed: int = Field(default=0, ge=0, lt=2**32, description="Decides the first weights and the order of the samples.")
    device: Device = Field(
        default="auto", description="Where it is trained. `auto` takes a GPU when there is one; `cuda` insists."
    )
    scoring_device: Device = Field(
        default="cpu", description="Where it scores. A GPU's scores differ from a CPU's by rounding."
    )
    batch: int = Field(default=64, ge=4, le=1024, description="Samples in a training step.")
    steps: int | None = Field(
        default=None,
        ge=1,
        le=10_000_000,
        description="Most training steps per detector. Default: by the data and the batch.",
    )
    smoothing: int | None = Field(
        default=None, ge=1, le=256, description="Bins over which scores gather evidence. Default: by the period."
    )
    c_mtad_gat: CMtadGatSettings = Field(default_factory=CMtadGatSettings, description="The C-MTAD-GAT detector.")
    faro: FaroSettings = Field(default_factory=FaroSettings, description="The Faro detector.")
    usad: UsadSettings = Field(default_factory=UsadSettings, description="The USAD detector, and the forecast.")

    def smoothing_bins(self, grid: Grid) -> int:
        # Half an hour where the period allows, but so few bins that an alarm still clears promptly.
        return self.smoothing or min(max(1800 // grid.period_s, 2 if grid.per_day >= 24 else 1), 6)

    def lead_bins(self, grid: Grid) -> int:
        """The most bins before a scored bin that any detector reads."""
        smoothing = self.smoothing_bins(grid)
        gat = self.c_mtad_gat.window_bins(grid) + CONVOLUTION_LEAD_BINS
        return max(smoothing + max(gat, self.usad.window_bins(grid)), 3 * smoothing, self.usad.history_bins(grid))
