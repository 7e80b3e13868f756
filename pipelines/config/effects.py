"""What editing a setting does to the days that are stored. Each setting, or its group, is annotated with one."""

from dataclasses import dataclass
from enum import Enum

from pydantic.fields import FieldInfo


class Reach(Enum):
    """By the words for it in the reference."""

    NONE = "touches no stored day"
    DATED = "applies from the next unscored day"
    NEXT_MODEL = "applies with the next model"
    RECOMPUTES = "recomputes"
    DELETES = "deletes older rows for good"
    SOURCE = "see [Changing a source](sources.md#changing-a-source)"


@dataclass(frozen=True)
class OnEdit:
    reach: Reach
    recomputes: str = ""
    """What a run then computes again."""
    retrains: bool = False
    """The model that serves was fitted to the old value."""


def recomputes(what: str, retrains: bool = False) -> OnEdit:
    return OnEdit(Reach.RECOMPUTES, what, retrains)


def declared_effect(field: FieldInfo) -> OnEdit | None:
    """None for a group whose settings each have their own."""
    return next((note for note in field.metadata if isinstance(note, OnEdit)), None)


HARMLESS = OnEdit(Reach.NONE)
DATED = OnEdit(Reach.DATED)
NEXT_MODEL = OnEdit(Reach.NEXT_MODEL)
OF_SOURCE = OnEdit(Reach.SOURCE)
