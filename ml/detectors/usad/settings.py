"""What a user may set under `model.usad`."""

from pydantic import Field

from ml.detectors.spec import DetectorSettings
from ml.series.grid import Grid


class UsadSettings(DetectorSettings):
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

    def lead_bins(self, grid: Grid, smoothing: int) -> int:
        return max(smoothing + self.window_bins(grid), self.history_bins(grid))
