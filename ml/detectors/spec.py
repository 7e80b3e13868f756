"""What a detector's folder declares about it. Imports no torch, so that configuration loads quickly."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ConfigDict

from ml.series.grid import Grid, Singles

if TYPE_CHECKING:
    from ml.detectors.protocol import Learner


class DetectorSettings(BaseModel, ABC):
    """What a user may set under `model.<name>`. Each setting has a default and a description."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @abstractmethod
    def lead_bins(self, grid: Grid, smoothing: int) -> int:
        """How many bins before a scored bin its networks may read."""

    @property
    def reads_context(self) -> bool:
        """Whether its networks need the inventory's attributes."""
        return False

    def sized(self, grid: Grid, kpis: int) -> Self:
        """With the sizes that follow the data filled in, so that a stored model outlives a change of defaults."""
        return self


@dataclass(frozen=True, kw_only=True)
class DetectorSpec:
    description: str
    """For the configuration reference."""
    settings: type[DetectorSettings]
    networks: Callable[[], Sequence[type["Learner"]]]
    """Imports them when called. One is a `Detector` with the folder's name; any others help it."""
    weight: float = 1.0
    """In the mean of the detectors' scores, each divided by its usual one. 0 leaves it out of that mean."""
    addition: Callable[[Singles, bool], Singles] | None = None
    """What it adds on top of the combined score, given its own score and whether it had labels to learn from."""
    nan_score: float | None = None
    """Stored in place of a score that is not a number. Default: the score of a silent NE."""
    gives_confidence: bool = False
    """Its assessments hold a confidence. Where that has stayed low, its `addition` is left out."""
    reads_features: bool = False
    """Features are computed only if a chosen detector reads them."""
