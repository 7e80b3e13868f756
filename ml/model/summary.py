"""How a model's training went. Imports no torch, so that any step can read it."""

import json

from pydantic import Field

from ml.detectors.account import Account, OutageKind, Stored


class Challenge(Stored):
    """Whether a new model may take over from the one that serves, the champion."""

    accepted: bool
    verdict: str
    champion_auc_pr: float | None
    challenger_auc_pr: float | None
    champion: int | None = None
    """Its version."""

    @classmethod
    def waived(cls, reason: str) -> "Challenge":
        return cls(accepted=True, verdict=f"accepted, because {reason}", champion_auc_pr=None, challenger_auc_pr=None)


class Summary(Stored):
    """The defaults are those of an untrained model."""

    parameters: int = 0
    device: str = "cpu"
    steps: int = 0
    categorical: tuple[str, ...] = ()
    """The inventory's attributes that were read as categories."""
    real: tuple[str, ...] = ()
    """Those that were read as numbers."""
    labelled: bool = False
    """Whether the training days held a labelled outage."""
    networks: dict[str, Account] = Field(default_factory=dict)
    challenge: Challenge | None = None

    @property
    def outage_kinds(self) -> list[OutageKind]:
        """Of the first network that tells kinds apart."""
        return next((account.kinds for account in self.networks.values() if account.kinds), [])

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_unset=True))

    @classmethod
    def from_json(cls, text: str) -> "Summary":
        return cls.model_validate(json.loads(text))
