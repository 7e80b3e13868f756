"""What every detector is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.detectors.account import Account
from ml.series.grid import Grid

# Networks that predict see residuals squashed into this many spreads, so they cannot follow a lasting fault.
INPUT_BOUND = 1.5
# How many of the first fields of `Inputs` have an axis of bins, and how many of those mark no value by NaN.
_BY_BIN, _MEASURED = 7, 3


class Inputs(NamedTuple):
    """A `Series` as a network reads it."""

    residual: Tensor
    """(row, bin, kpi): spreads from what is expected; NaN is no value."""
    unexplained: Tensor
    """(row, bin, kpi): what the other KPIs leave of that."""
    drift: Tensor
    """(row, bin, kpi): spreads from the normal itself, whatever has lasted."""
    level: Tensor
    """(row, bin, kpi): the normal against the fleet's."""
    known: Tensor
    """(row, bin, kpi): whether the normal is the NE's own."""
    features: Tensor
    """(row, bin, feature): scaled by the NE's own; 0 is no value."""
    calendar: Tensor
    """(row, bin, 2): the local hour and weekday."""
    categories: Tensor
    """(row, attribute): codes; 0 is unknown."""
    reals: Tensor
    """(row, attribute): standardised."""

    @classmethod
    def joined(cls, parts: Sequence["Inputs"]) -> "Inputs":
        return cls(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(tensor.to(device) for tensor in self))

    def take(self, rows: slice | Tensor) -> "Inputs":
        return Inputs(*(tensor[rows] for tensor in self))

    def between(self, start: int, stop: int | None = None) -> "Inputs":
        return Inputs(*(tensor[:, start:stop] for tensor in self[:_BY_BIN]), *self[_BY_BIN:])

    def stretches(self, rows: Tensor, starts: Tensor, bins: int) -> "Inputs":
        """One new row, `bins` long, for each row and start. Bins past the end have no values."""
        length = self.residual.shape[1]
        wanted = starts[:, None] + torch.arange(bins, device=starts.device)
        past = (wanted >= length)[..., None]
        at = (rows[:, None] * length + wanted.clamp(max=length - 1)).flatten()
        parts = [tensor.flatten(0, 1).index_select(0, at).unflatten(0, wanted.shape) for tensor in self[:_BY_BIN]]
        measured = (part.masked_fill(past, torch.nan) for part in parts[:_MEASURED])
        return Inputs(*measured, *parts[_MEASURED:], *(tensor[rows] for tensor in self[_BY_BIN:]))


class Examples(NamedTuple):
    """Some NEs' days to learn from. Each row's first `lead` bins are history."""

    inputs: Inputs
    lead: int
    outage: Tensor
    """(row, bin): for how many bins an outage is known to have lasted; 0 outside one."""
    unstable: Tensor
    """(row,)."""


class TrainingData(NamedTuple):
    """Each pair is of the training days and of the validation days."""

    real: tuple[Examples, Examples]
    injected: tuple[Examples, Examples]
    """Copies of real rows with faults injected into them."""


class Assessment(NamedTuple):
    score: Tensor
    """(row, bin); higher is worse."""
    error: Tensor | None = None
    """(row, bin, kpi): squared, in multiples of `mean_error`; NaN where the KPI has no value."""
    expected: Tensor | None = None
    """(row, bin, kpi), in the units of `Inputs.residual`."""
    confidence: Tensor | None = None
    """(row, bin), from 0 to 1."""
    kind: Tensor | None = None
    """(row, bin): which kind of outage the bin is nearest to; -1 for none."""


@dataclass(frozen=True)
class Layout:
    """What a network must know of the data in order to be built."""

    kpis: tuple[str, ...]
    features: tuple[str, ...]
    category_counts: tuple[int, ...]
    reals: int
    grid: Grid
    smoothing: int
    """Bins over which scores gather evidence."""


Draw = Callable[[int, torch.Generator], Any]
"""Gives that many samples, as the network's `loss` takes them. The generator is on the CPU, whatever the device."""
Loop = Callable[[Draw, Draw, float], Account]
"""Trains the network on the first draw, validated on the second, for that share of its budget of steps."""


class Learner(nn.Module, ABC):
    """Built from a layout and its detector's settings, and stored as those and its `state_dict`, calibration included.

    Using it must not change it, so that threads can share it.
    """

    name: ClassVar[str]
    """Its key in scores and its file's name."""
    sample_bins: int
    """The length of a training sample."""
    sample_lead: int
    """How many of a sample's bins come before its first target."""

    @abstractmethod
    def __init__(self, layout: Layout, settings: Any) -> None:
        """`settings` are the detector's own `DetectorSettings`."""
        super().__init__()

    def learn(self, data: TrainingData, loop: Loop) -> Account:
        train, validation = map(self.sampler, data.real)
        return loop(train, validation, 1.0)

    def sampler(self, examples: Examples, outages: bool = False) -> Draw:
        """Draws the stretches whose first target has a value, and is in no known outage unless `outages`."""
        usable = (~examples.inputs.residual.isnan()).any(2)
        if not outages and (usable & (examples.outage == 0))[:, examples.lead :].any():
            usable &= examples.outage == 0
        rows, targets = usable[:, examples.lead :].nonzero(as_tuple=True)

        def draw(count: int, generator: torch.Generator) -> Inputs:
            picks = torch.randint(len(rows), (count,), generator=generator).to(rows.device, non_blocking=True)
            starts = targets[picks] + examples.lead - self.sample_lead
            return examples.inputs.stretches(rows[picks], starts, self.sample_bins)

        return draw

    @abstractmethod
    def loss(self, samples: Any, epoch: float | Tensor) -> Tensor:
        """One step's loss. Epochs count from 1. A GPU replays it, so whatever is random belongs in the draw."""


class Detector(Learner):
    lead_bins: int
    """How many bins before a scored bin it reads."""
    floats_per_bin: int
    """Roughly the largest tensor that one scored bin needs; sizes the chunks."""
    mean_error: Tensor
    """(kpi,): the mean validation error, once calibrated."""

    @abstractmethod
    def __init__(self, layout: Layout, settings: Any) -> None:
        super().__init__(layout, settings)
        self.smoothing = layout.smoothing
        self.register_buffer("mean_error", torch.ones(len(layout.kpis)))

    @abstractmethod
    def assess(self, inputs: Inputs) -> Assessment:
        """Of the bins after the first `lead_bins`."""


class Forecaster(Learner):
    """A network that a detector brings in order to forecast. A `Reconstructor` judges what it foresees."""

    horizon: int
    """How many bins it forecasts at a time."""

    @abstractmethod
    def forecast(self, inputs: Inputs) -> Tensor:
        """(row, bin, kpi, quantile) of `drift`, for the bins after `sample_lead`: low, median and high.

        They are forecast `horizon` at a time, each lot from the bins before it.
        """


class Reconstructor(Detector):
    """A detector that needs residuals alone, and so can judge a forecast."""

    @abstractmethod
    def reconstruct(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        """The error and the expected residual, each (row, bin, kpi), of the bins after `sample_lead`."""


def squashed(residual: Tensor) -> Tensor:
    return (residual.nan_to_num() / INPUT_BOUND).tanh() * INPUT_BOUND


def masked_loss(predicted: Tensor, observed: Tensor) -> Tensor:
    """Huber's loss over the values that there are, since the training days hold faults too."""
    return masked_mean(functional.huber_loss(predicted, observed.nan_to_num(), reduction="none"), ~observed.isnan())


def masked_mean(losses: Tensor, present: Tensor) -> Tensor:
    return (losses * present).sum() / present.sum().clamp(min=1)
