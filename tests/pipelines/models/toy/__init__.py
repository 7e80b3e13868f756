"""The smallest whole detector: a linear guess of each bin from the few before it."""

from pydantic import Field

from ml.detectors.spec import DetectorSettings, DetectorSpec


class ToySettings(DetectorSettings):
    window: int = Field(default=2, ge=1, description="Bins that a guess is made from.")

    def lead_bins(self, grid, smoothing):
        return self.window


def _networks():
    from .network import Toy

    return [Toy]


DETECTOR = DetectorSpec(description="A toy.", settings=ToySettings, networks=_networks, weight=2, nan_score=7.0)
