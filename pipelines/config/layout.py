"""How a source's files are laid out. `init` works it out once; reading converts by it and guesses nothing."""

from typing import Literal

from pydantic import Field

from pipelines.config.values import Duration, Names, Settings, Zone


class Layout(Settings):
    time: Names = Field((), description="The column with the stamp, or a date and an hour column. XML needs none.")
    ne: Names = Field((), description="The columns that name the NE together, joined with `/`. XML needs none.")
    context: Names = Field((), description="Columns that describe the NE, such as its site or band.")
    period_s: Duration | None = Field(
        None, alias="period", gt=0, description="What one row covers, if it is finer than the domain's period."
    )
    stamps: Literal["start", "end"] = Field("start", description="Which end of its period a stamp marks.")
    timezone: Zone | None = Field(None, description="Of stamps without an offset. Default: the domain's.")
    object: str | None = Field(None, description="XML: the object class to take, such as `EUtranCellFDD`.")
