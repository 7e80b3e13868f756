"""Where a domain's files are, and what their counters mean."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from pipelines.config.layout import Layout, layout_id
from pipelines.config.values import Duration, FormulaText, Names, Settings


class Kinds(Settings):
    """How finer readings add up to a bin. A counter that is not listed is summed."""

    mean: Names = Field((), description="Averaged: ratios, rates and levels.")
    max: Names = Field((), description="Peaks.")
    min: Names = Field((), description="Troughs.")
    last: Names = Field((), description="States, of which the last one counts.")
    total: Names = Field((), description="Running totals, which become increments, across resets and wraps.")


class Change(Settings):
    since: datetime = Field(alias="from", description="The local day, or day and time, from which it applies.")
    rename: dict[str, str] = Field({}, description="As the source's `rename`.")
    scale: dict[str, FiniteFloat] = Field({}, description="As the source's `scale`.")


class Source(Layout):
    path: Annotated[str, Field(min_length=1)] = Field(description="A file, a folder or a pattern with `*` and `**`.")
    name: str | None = Field(None, description="What its readings are stored under. Default: `path`.")
    grace_s: Duration = Field(
        3600, alias="grace", description="How long after its end a bin may arrive before an NE counts as silent."
    )
    kinds: Kinds = Field(Kinds(), description="How counters add up, by their names in the files.")
    scale: dict[str, FiniteFloat] = Field({}, description="Factors, by counters' names in the files.")
    rename: dict[str, str] = Field({}, description="From a counter's name in the files to the domain's.")
    changes: tuple[Change, ...] = Field(
        (), description="Renames and factors that apply from a day, as after an upgrade."
    )
    kpis: dict[str, FormulaText] = Field({}, description="This source's own formulas, by the column that they give.")

    @property
    def label(self) -> str:
        return self.name or self.path

    def layout(self, timezone: str, period_s: int) -> Layout:
        """With the domain's zone and period wherever the source has none of its own."""
        own: dict[str, Any] = {name: getattr(self, name) for name in Layout.model_fields}
        own |= {"timezone": self.timezone or timezone, "period_s": self.period_s or period_s}
        return Layout.model_construct(**own)

    def layout_id(self, timezone: str, period_s: int) -> str:
        return layout_id(self.layout(timezone, period_s))
