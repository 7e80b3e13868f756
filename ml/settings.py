"""What a user may set about a model. Imports neither torch nor numba, so that configuration loads quickly."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from ml.series.grid import Grid

# Two of each weekday: the fewest in which a weekly rhythm can be told from a fault.
NORMAL_DAYS = 14
# With less history than this, an NE is still being learned, and raises no alarm.
FEWEST_DAYS_HELD = 1.5

Device = Literal["auto", "cpu", "cuda"]
# The folders of `ml/detectors`, in the order in which they are trained. A new detector adds its name here.
DETECTOR_NAMES: tuple[str, ...] = ("c_mtad_gat", "usad", "faro")
# Scores that need no training, and are always there.
VIEW_NAMES = ("seasonal", "relations", "quality")


class TrainingError(Exception):
    """No usable model could be had. The message gives the cause and the mend."""


class SharedSettings(BaseModel):
    """What holds for every detector."""

    model_config = ConfigDict(frozen=True, extra="forbid")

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

    def smoothing_bins(self, grid: Grid) -> int:
        if self.smoothing:
            return self.smoothing
        # Half an hour where the period allows, but so few bins that an alarm still clears promptly.
        fewest = 2 if grid.per_day >= 24 else 1
        return min(max(1800 // grid.period_s, fewest), 6)
