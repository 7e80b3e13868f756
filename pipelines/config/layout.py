"""How a source's files are laid out. `init` works it out once; reading converts by it and guesses nothing."""

import hashlib
import json
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pipelines.config.values import Duration, Names, Settings, Zone

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]
# The context that `Layout.site` gives.
SITE = "site"


def known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is no text encoding. Write utf-8, cp1251 or gb18030, say") from None
    return name


def _finds_one_part(pattern: str) -> str:
    mend = "Put round brackets around the site alone, as in '^(.+)-[0-9]+$'"
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is no regular expression: {error}. {mend}") from None
    if groups != 1:
        raise ValueError(f"{pattern!r} has {groups} groups, not one. {mend}")
    return pattern


class Layout(Settings):
    time: Names = Field(
        (), max_length=2, description="The column with the stamp, or a date and an hour column. XML needs none."
    )
    ne: Names = Field((), description="The columns that name the NE together, joined with `/`. XML needs none.")
    context: Names = Field((), description="Columns that describe the NE, such as its site or band.")
    site: Annotated[str, AfterValidator(_finds_one_part)] | None = Field(
        None, description="A regular expression whose one group finds the NE's context `site` in its name."
    )
    period_s: Duration | None = Field(
        None, alias="period", gt=0, description="What one row covers, if it is finer than the domain's period."
    )
    stamps: Literal["start", "end"] = Field("start", description="Which end of its period a stamp marks.")
    timezone: Zone | None = Field(None, description="Of stamps without an offset. Default: the domain's.")
    object: str | None = Field(None, description="XML: the object class to take, such as `EUtranCellFDD`.")
    date_order: DateOrder | None = Field(None, description="How to read a date such as `03/04/2026`.")
    decimal: DecimalMark = Field(".", description="The decimal mark. The other one may separate thousands.")
    counter: str | None = Field(None, description="Long tables: the column with the counter's name.")
    value: str | None = Field(None, description="Long tables: the column with its value.")
    ignore: Names = Field((), description="Columns that are not counters, such as a row number.")
    sheet: Names = Field((), description="Workbooks: the sheets to read. Default: all with the declared columns.")
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = Field(
        None, description="Of text files that are neither Unicode nor Windows-1252, such as `cp1251`."
    )

    @model_validator(mode="after")
    def _long_tables_need_both(self) -> Self:
        if (self.counter is None) != (self.value is None):
            raise ValueError("`counter` and `value` describe a long table together. Give both or neither")
        return self


def layout_id(layout: Layout) -> str:
    """Changes when a file would be read differently, so that it is read again.

    Lakes store these ids, so the keys, their order and the values that are left out must stay. A new setting that
    changes how files are read goes last, and is left out where it reads them as before.
    """
    settings = {
        "time": layout.time,
        "ne": layout.ne,
        "context": layout.context,
        # The period moves only a stamp that marks its end.
        "period_s": layout.period_s if layout.stamps == "end" else None,
        "stamps": None if layout.stamps == "start" else layout.stamps,
        "timezone": layout.timezone,
        "object": layout.object,
        "date_order": layout.date_order,
        "decimal": None if layout.decimal == "." else layout.decimal,
        "counter": layout.counter,
        "value": layout.value,
        "ignore": layout.ignore,
        "sheet": layout.sheet,
        "encoding": layout.encoding,
        "site": layout.site,
    }
    given = {key: value for key, value in settings.items() if value not in (None, ())}
    spelled = json.dumps(given, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(spelled.encode()).hexdigest()[:16]
