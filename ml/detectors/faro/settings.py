"""What a user may set under `model.faro`."""

from pydantic import Field

from ml.detectors.spec import DetectorSettings
from ml.series.grid import Grid


class FaroSettings(DetectorSettings):
    margin: float = Field(default=0.5, gt=0, le=2, description="Of the triplet loss and of CL-Clustering (μ).")
    cycles: int = Field(default=3, ge=0, le=20, description="Most cycles of CL-Clustering.")

    def lead_bins(self, grid: Grid, smoothing: int) -> int:
        return 3 * smoothing
