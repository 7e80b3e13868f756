"""What `kpiwatch.yaml` may hold."""

import re
from datetime import UTC, date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from ml.grid import DAY_S, Grid
from ml.settings import DETECTOR_NAMES, NORMAL_DAYS, DetectorName, ModelSettings
from pipelines.config.checks import Check
from pipelines.config.operations import Address, Expirable, Kept, Receiver, TimeOfDay
from pipelines.config.source import Source
from pipelines.config.values import Duration, FormulaText, Location, Names, Period, Settings, SomeNames, Zone, as_list
from pipelines.days import day_number

CONFIG_FORMAT = 1
MOST_WATCHED = 100


def identifier(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ValueError(f"{name!r} is not a plain name. Start with a letter and use lower case, digits and _")
    return name


def _kpi_name(name: str) -> str:
    if name in ("ne", "time", "day"):
        raise ValueError(f"every table has a column {name!r} already. Choose another name")
    return identifier(name)


def _spark_master(master: str) -> str:
    if not re.fullmatch(r"auto|none|local(\[([1-9]\d*|\*)\])?|(spark|k8s|sc)://.+", master):
        raise ValueError("not a place to run Spark. Write auto, none, local[8], spark://…, k8s://… or sc://…")
    return master


def _feature_choice(choice: Any) -> Any:
    if choice in ("auto", "faro") or (isinstance(choice, list | tuple) and choice):
        return choice
    raise ValueError("write auto, faro, or a list of features such as [mean_dl_volume, skewness_users]")


class Kpi(Settings):
    formula: FormulaText | None = Field(
        None, description="Arithmetic over counters and earlier KPIs. Leave it out to describe a counter."
    )
    bad: Literal["low", "high", "both"] = Field("both", description="The direction in which it is a fault.")


class Inventory(Settings):
    path: Location | None = Field(
        None, description="A table with a row for each NE. Its other columns add to the sources' `context`."
    )
    ne: SomeNames = Field(("ne",), description="The columns that name the NE, as in the source.")
    parents: Names = Field((), description="The columns that group NEs, narrowest first.")


class Training(Settings):
    until: date | None = Field(None, description="Learn and calibrate only on what is before this UTC day.")
    days: int = Field(35, ge=3, le=366, description="How many of the newest days to learn and calibrate on, at most.")
    every_s: Duration = Field(
        28 * DAY_S, alias="every", ge=DAY_S, description="Retrain when there is this much new data, if not before."
    )
    tags: dict[str, str] = Field({}, description="Dagster tags for the retraining job, to send it to a GPU node, say.")


class AlarmRule(Settings):
    budget: float | None = Field(
        None,
        gt=0,
        allow_inf_nan=False,
        description="False alarms a day that the domain can bear. Default: 5, or 1 per 100 NEs if that is more.",
    )
    multiple: float | None = Field(
        None,
        gt=1,
        allow_inf_nan=False,
        description="C-MTAD-GAT's rule instead: flag a KPI at this multiple of its mean validation error.",
    )


class Domain(Settings):
    period_s: Period = Field(alias="period", description="The length of a bin.")
    start: date = Field(description="The first day. Earlier readings are kept, and used once it moves earlier.")
    timezone: Zone = Field("UTC", description="Of stamps without an offset, and of the calendar.")
    sources: Annotated[tuple[Source, ...], BeforeValidator(as_list)] = Field(
        alias="source", min_length=1, description="Where the counter files are: one source or a list."
    )
    context: Inventory | None = Field(None, description="The NE inventory.")
    kpis: dict[Annotated[str, AfterValidator(_kpi_name)], Kpi] = Field({}, description="KPIs by name.")
    watch: SomeNames | None = Field(
        None, max_length=MOST_WATCHED, description="The counters and KPIs to model. Default: the first 100."
    )
    traffic: str | None = Field(
        None, description="The counter that says how much an NE carries. If it is watched, it weighs in on severity."
    )
    checks: tuple[Check, ...] = Field((), description="Further expectations on each day of `counters`.")
    features: Annotated[str | tuple[Any, ...], BeforeValidator(_feature_choice)] = Field(
        "auto", description="`auto`, `faro` or a list."
    )
    feature_window: int | None = Field(None, ge=4, le=1440, description="Bins in a feature's window.")
    labels: Location | None = Field(None, description="A table of known outages: `ne, start, end`.")
    maintenance: Location | None = Field(None, description="A table of planned work: `ne` (or a parent), `start, end`.")
    detectors: Annotated[tuple[DetectorName, ...], BeforeValidator(as_list)] = Field(
        DETECTOR_NAMES, description="Any of `c_mtad_gat`, `usad` (with the forecast) and `faro`. Default: all."
    )
    train: Training = Field(Training(), description="Which days the model learns from.")
    model: ModelSettings = Field(ModelSettings(), description="Sizes, budget and device of the model.")
    alarms: AlarmRule = Field(AlarmRule(), description="How scores become alarms.")
    nightly: TimeOfDay = Field("06:00", validate_default=True, description="The local time of the nightly run.")
    keep_s: dict[Expirable, Kept] = Field(
        {}, alias="keep", description="By table, how long its rows are kept, such as `normals: 60d`. Default: for ever."
    )

    @model_validator(mode="after")
    def _keeps_what_training_reads(self) -> Self:
        needed = self.train.days + NORMAL_DAYS
        if short := [t for t in ("counters", "features") if self.keep_s.get(t, needed * DAY_S) < needed * DAY_S]:
            raise ValueError(f"retraining reads {needed} days of {short[0]}. Keep that many, or lower `train.days`")
        return self

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.period_s, self.timezone)

    @property
    def first_day(self) -> int:
        """East of Greenwich the first local day begins on the UTC day before."""
        midnight = datetime.combine(self.start, time(), ZoneInfo(self.timezone))
        return day_number(min(self.start, midnight.astimezone(UTC).date()))

    @property
    def parents(self) -> tuple[str, ...]:
        return self.context.parents if self.context else ()

    @property
    def grace_s(self) -> int:
        return max(source.grace_s for source in self.sources)


class Config(Settings):
    format: int = Field(CONFIG_FORMAT, ge=1, description="This file's format. A newer one is refused.")
    lake: Location = Field("lake", validate_default=True, description="A folder or `s3://…`.")
    spark: Annotated[str, AfterValidator(_spark_master)] = Field(
        "auto",
        description="`auto` (local Spark for large steps, if Java is there), `none`, "
        "`local[8]`, `spark://…`, `k8s://…`, `sc://…`.",
    )
    shard_nes: int | None = Field(None, ge=1, description="NEs in a task. Default: as many as fit in about 250 MB.")
    notify: dict[Annotated[str, AfterValidator(identifier)], Receiver] = Field({}, description="Receivers by name.")
    heartbeat: Address | None = Field(None, description="A URL, or `$NAME`, to fetch after each run that gets through.")
    step_timeout_s: Duration = Field(
        4 * 3600, alias="step_timeout", ge=1, description="A step that takes longer counts as hung, and is ended."
    )
    history_s: Duration = Field(30 * DAY_S, alias="history", description="How long Dagster keeps finished runs.")
    domains: dict[Annotated[str, AfterValidator(identifier)], Domain] = Field(
        min_length=1, description="Domains by name."
    )
    _file: Path = PrivateAttr()

    @property
    def file(self) -> Path:
        return self._file
