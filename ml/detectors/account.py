"""How one network's training went. These records are stored as JSON, under the names of their fields."""

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class CurvePoint(Stored):
    step: int
    train_loss: float
    validation_loss: float


class Cycle(Stored):
    """One round of a training that labels its own samples."""

    steps: int
    self_labelled: int
    accuracy: float


class OutageKind(Stored):
    share: float
    """Of the outage bins."""
    inputs: list[str]
    """Those that make the kind, the weightiest first. The next three fields have an entry for each."""
    sides: list[str]
    shap: list[float]
    lime: list[float]
    planted_share: float = 0.0
    """Of its bins, those from injected faults."""


class Account(Stored):
    steps: int
    best_step: int
    validation_loss: float
    curve: list[CurvePoint]
    cycles: list[Cycle] = []
    kinds: list[OutageKind] = []
    """The kinds of outage that the network tells apart, if it does."""
