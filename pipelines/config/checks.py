"""Expectations that a user adds to the built-in ones."""

import json
from typing import Any

from pydantic import ConfigDict, Field

from pipelines.config.values import Settings


class Check(Settings):
    model_config = ConfigDict(extra="allow")

    expect: str = Field(
        pattern="^expect_",
        description="One of Great Expectations', such as `expect_column_values_to_be_between`. "
        "Its arguments stand beside it.",
    )

    @property
    def arguments(self) -> dict[str, Any]:
        extra = self.model_extra or {}
        as_written = extra.get("column") == "ne"
        return {
            k: v if k.startswith("column") or (as_written and k != "mostly") else _typed(v) for k, v in extra.items()
        }


def _typed(value: Any) -> Any:
    """The configuration is read as text, and an expectation's bounds are numbers."""
    if isinstance(value, list):
        return [_typed(item) for item in value]
    try:
        return json.loads(value.lower())
    except (ValueError, AttributeError):
        return value
