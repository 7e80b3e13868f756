"""What every detector is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.grid import Grid
from ml.settings import ModelSettings


class Inputs(NamedTuple):
    """A `Series` as a network reads it."""

    residual: Tensor
    """(row, bin, kpi): spreads from the normal; NaN is no value."""
    level: Tensor
    """(row, bin, kpi): the normal against the fleet's."""
    known: Tensor
    """(row, bin, kpi): whether the normal is the NE's own."""
    calendar: Tensor
    """(row, bin, 2): the local hour and weekday."""
    categories: Tensor
    """(row, attribute): codes; 0 is unknown."""
    reals: Tensor
    """(row, attribute): standardised."""

    @classmethod
    def joined(cls, parts: Sequence["Inputs"]) -> "Inputs":
        return cls(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))

    def extended(self, bins: int) -> "Inputs":
        """With that many more bins at the end, which have no values."""
        after = (0, 0, 0, bins)
        return self._replace(
            residual=functional.pad(self.residual, after, value=torch.nan),
            level=functional.pad(self.level, after),
            known=functional.pad(self.known, after),
            calendar=functional.pad(self.calendar, after),
        )

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(tensor.to(device) for tensor in self))

    def stretches(self, rows: Tensor, starts: Tensor, bins: int) -> "Inputs":
        """One new row, `bins` long, for each row and start."""
        at = rows[:, None], starts[:, None] + torch.arange(bins, device=starts.device)
        return Inputs(
            self.residual[at],
            self.level[at],
            self.known[at],
            self.calendar[at],
            self.categories[rows],
            self.reals[rows],
        )


class Prediction(NamedTuple):
    """Both are (row, bin, kpi), in the units of `Inputs.residual`."""

    expected: Tensor
    error: Tensor
    """Squared; NaN where the KPI has no value."""


@dataclass(frozen=True)
class Layout:
    """What a detector must know of the data in order to be built."""

    kpis: int
    category_counts: tuple[int, ...]
    reals: int
    grid: Grid


class Detector(nn.Module, ABC):
    """Built from a layout and settings, and stored as those and its `state_dict`, calibration included.

    Scoring must not change it, so that threads can share it.
    """

    name: ClassVar[str]
    """Its key in scores and its file's name."""
    lead_bins: int
    """How many bins before a scored bin it reads."""
    sample_bins: int
    """The length of a training sample."""
    sample_lead: int
    """How many of a sample's bins come before its first target; at most `lead_bins`."""
    floats_per_bin: int
    """Roughly the largest tensor that one scored bin needs; sizes the chunks."""
    mean_error: Tensor
    """(kpi,): the mean validation error, once calibrated."""

    @abstractmethod
    def __init__(self, layout: Layout, settings: ModelSettings) -> None:
        """`settings` have been through `sized`."""
        super().__init__()

    @classmethod
    @abstractmethod
    def sized(cls, settings: ModelSettings, layout: Layout, device: torch.device) -> ModelSettings:
        """The settings with this detector's unset sizes filled in."""

    @abstractmethod
    def loss(self, samples: Inputs, generator: torch.Generator) -> Tensor:
        """One training step's loss. Whatever is random comes from `generator`, which is on the CPU."""

    @abstractmethod
    def assess(self, inputs: Inputs) -> tuple[Tensor, Prediction]:
        """The score (row, bin) and the prediction of the bins after the first `lead_bins`.

        Errors are in multiples of `mean_error`.
        """
