"""Faro."""

from typing import TYPE_CHECKING

from ml.detectors.faro.settings import FaroSettings
from ml.detectors.spec import DetectorSpec
from ml.series.grid import Singles

if TYPE_CHECKING:
    from ml.detectors.protocol import Learner


def _networks() -> list[type["Learner"]]:
    from ml.detectors.faro.network import Faro

    return [Faro]


def _addition(probability: Singles, labelled: bool) -> Singles:
    """A certain outage adds more if there were labelled ones to learn from. A doubtful one adds almost nothing."""
    weight = 8.0 if labelled else 4.0
    return weight * probability**4


DETECTOR = DetectorSpec(
    description="The Faro detector.",
    settings=FaroSettings,
    networks=_networks,
    weight=0,
    addition=_addition,
    nan_score=1.0,
    gives_confidence=True,
    reads_features=True,
)
