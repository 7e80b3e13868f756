"""What `kpiwatch.yaml` may hold."""

import re
from datetime import UTC, date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from ml.alarms.policy import Role
from ml.model.settings import ModelSettings
from ml.series.grid import DAY_S, Grid
from ml.settings import DETECTOR_NAMES, NORMAL_DAYS
from pipelines.config.checks import Check
from pipelines.config.days import day_number
from pipelines.config.effects import DATED, HARMLESS, NEXT_MODEL, OF_SOURCE, OnEdit, Reach, recomputes
from pipelines.config.operations import Address, Expirable, Kept, Receiver, TimeOfDay
from pipelines.config.source import Source
from pipelines.config.values import Duration, FormulaText, Location, Names, Period, Settings, SomeNames, Zone, as_list

CONFIG_FORMAT = 1
MOST_WATCHED = 100
# A KPI's `bad` as a sign. `both` has none.
BAD_SIDES = {"low": -1, "high": 1}

if TYPE_CHECKING:
    DetectorName = str
else:
    DetectorName = Literal[DETECTOR_NAMES]
_ROLE_CHOICES = ", ".join(f"`{role}`" for role in get_args(Role))
_DETECTOR_CHOICES = ", ".join(f"`{name}`" for name in DETECTOR_NAMES)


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
    formula: Annotated[FormulaText | None, recomputes("`counters` and all that follows", retrains=True)] = Field(
        None, description="Arithmetic over counters and earlier KPIs. Leave it out to describe a counter."
    )
    bad: Annotated[Literal["low", "high", "both"], OnEdit(Reach.DATED, "`feed_faults`", retrains=True)] = Field(
        "both", description="The direction in which it is a fault."
    )
    role: Annotated[Role | None, recomputes("`harm`, `scores`, `alarms` and `incidents`")] = Field(
        None, description=f"What it means for users, which decides its [harm](harm.md#roles): {_ROLE_CHOICES}."
    )
    attempts: Annotated[str | None, recomputes("`harm`, `scores`, `alarms` and `incidents`")] = Field(
        None, description="The counter that weighs a ratio. Default: its formula's divisor, or else an estimate."
    )


class Inventory(Settings):
    path: Annotated[Location | None, DATED] = Field(
        None, description="A table with a row for each NE. Its other columns add to the sources' `context`."
    )
    ne: Annotated[SomeNames, DATED] = Field(("ne",), description="The columns that name the NE, as in the source.")
    parents: Annotated[Names, recomputes("`incidents`, and what verdicts on parents cover")] = Field(
        (), description="The columns that group NEs, narrowest first."
    )


class Training(Settings):
    until: Annotated[date | None, NEXT_MODEL] = Field(
        None, description="Learn and calibrate only on what is before this UTC day."
    )
    days: Annotated[int, NEXT_MODEL] = Field(
        35, ge=3, le=366, description="How many of the newest days to learn and calibrate on, at most."
    )
    every_s: Annotated[Duration, HARMLESS] = Field(
        28 * DAY_S, alias="every", ge=DAY_S, description="Retrain when there is this much new data, if not before."
    )
    tags: Annotated[dict[str, str], HARMLESS] = Field(
        {}, description="Dagster tags for the retraining job, to send it to a GPU node, say."
    )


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
    period_s: Annotated[Period, OF_SOURCE] = Field(alias="period", description="The length of a bin.")
    start: Annotated[date, OF_SOURCE] = Field(
        description="The first day. Earlier readings are kept, and used once it moves earlier."
    )
    timezone: Annotated[Zone, recomputes("`features` and all that follows", retrains=True)] = Field(
        "UTC",
        description="Of the calendar, and of stamps without an offset, for which an edit is "
        "[refused](sources.md#changing-a-source).",
    )
    sources: Annotated[tuple[Source, ...], BeforeValidator(as_list), OF_SOURCE] = Field(
        alias="source", min_length=1, description="Where the counter files are: one source or a list."
    )
    context: Inventory | None = Field(None, description="The NE inventory.")
    kpis: dict[Annotated[str, AfterValidator(_kpi_name)], Kpi] = Field({}, description="KPIs by name.")
    watch: Annotated[SomeNames | None, OnEdit(Reach.NEXT_MODEL, "`checks` and `feed_faults`")] = Field(
        None, max_length=MOST_WATCHED, description="The counters and KPIs to model. Default: the first 100."
    )
    traffic: Annotated[str | None, OnEdit(Reach.DATED, "`feed_faults`")] = Field(
        None,
        description="The counter that says how much an NE carries. It weighs harm, and is the unit of `lost_traffic`.",
    )
    checks: Annotated[tuple[Check, ...], recomputes("`checks`")] = Field(
        (), description="Further expectations on each day of `counters`."
    )
    features: Annotated[
        str | tuple[Any, ...],
        BeforeValidator(_feature_choice),
        OnEdit(Reach.NEXT_MODEL, "`features`, with the old columns unchanged"),
    ] = Field("auto", description="`auto`, `faro` or a list.")
    feature_window: Annotated[int | None, recomputes("`features` and all that follows", retrains=True)] = Field(
        None, ge=4, le=1440, description="Bins in a feature's window."
    )
    labels: Annotated[Location | None, NEXT_MODEL] = Field(
        None, description="A table of known outages: `ne, start, end`."
    )
    maintenance: Annotated[Location | None, recomputes("`scores` and `alarms` around the planned work")] = Field(
        None, description="A table of planned work: `ne` (or a parent), `start, end`."
    )
    detectors: Annotated[tuple[DetectorName, ...], BeforeValidator(as_list), NEXT_MODEL] = Field(
        DETECTOR_NAMES, description=f"Any of {_DETECTOR_CHOICES}. Default: all."
    )
    train: Training = Field(Training(), description="Which days the model learns from.")
    model: Annotated[ModelSettings, NEXT_MODEL] = Field(
        ModelSettings(), description="Sizes, budget and device of the model."
    )
    alarms: Annotated[AlarmRule, recomputes("`thresholds`, `alarms`, `incidents` and `warnings`")] = Field(
        AlarmRule(), description="How scores become alarms."
    )
    nightly: Annotated[TimeOfDay, HARMLESS] = Field(
        "06:00", validate_default=True, description="The local time of the nightly run."
    )
    keep_s: Annotated[dict[Expirable, Kept], OnEdit(Reach.DELETES)] = Field(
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
    format: Annotated[int, HARMLESS] = Field(
        CONFIG_FORMAT, ge=1, description="This file's format. A newer one is refused."
    )
    lake: Annotated[Location, HARMLESS] = Field("lake", validate_default=True, description="A folder or `s3://…`.")
    spark: Annotated[str, AfterValidator(_spark_master), HARMLESS] = Field(
        "auto",
        description="`auto` (local Spark for large steps, if Java is there), `none`, "
        "`local[8]`, `spark://…`, `k8s://…`, `sc://…`.",
    )
    shard_nes: Annotated[int | None, HARMLESS] = Field(
        None, ge=1, description="NEs in a task. Default: as many as fit in about 250 MB."
    )
    notify: Annotated[dict[Annotated[str, AfterValidator(identifier)], Receiver], HARMLESS] = Field(
        {}, description="Receivers by name."
    )
    heartbeat: Annotated[Address | None, HARMLESS] = Field(
        None, description="A URL, or `$NAME`, to fetch after each run that gets through."
    )
    step_timeout_s: Annotated[Duration, HARMLESS] = Field(
        4 * 3600, alias="step_timeout", ge=1, description="A step that takes longer counts as hung, and is ended."
    )
    history_s: Annotated[Duration, HARMLESS] = Field(
        30 * DAY_S, alias="history", description="How long Dagster keeps finished runs."
    )
    domains: dict[Annotated[str, AfterValidator(identifier)], Domain] = Field(
        min_length=1, description="Domains by name."
    )
    _file: Path = PrivateAttr()

    @property
    def file(self) -> Path:
        return self._file
