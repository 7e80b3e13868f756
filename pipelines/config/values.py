"""The kinds of value that settings take."""

import re
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from ml.series.grid import DAY_S
from pipelines.config.errors import nearest
from pipelines.config.formulas import Formula

_UNIT_S = {"s": 1, "min": 60, "m": 60, "h": 3600, "d": DAY_S}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


def parse_duration(text: Any) -> int:
    match = re.fullmatch(r"(\d{1,6})\s*(s|min|m|h|d)", str(text).strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a duration. Write a whole number and s, min, h or d, such as 15min")
    return int(match[1]) * _UNIT_S[match[2]]


def spell_duration(duration_s: int) -> str:
    unit = next(unit for unit in ("d", "h", "min", "s") if duration_s % _UNIT_S[unit] == 0)
    return f"{duration_s // _UNIT_S[unit]}{unit}"


def _divides_a_day(period_s: int) -> int:
    if period_s < 60 or DAY_S % period_s:
        raise ValueError("a period must divide a day and be at least a minute. Write 1min, 5min, 15min or 1h, say")
    return period_s


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no IANA time zone. {nearest(name, sorted(available_timezones()))}") from None
    return name


def locate(path: str, folder: Path) -> str:
    """An absolute path or an S3 URI."""
    if "://" not in path:
        return str(folder / Path(path).expanduser())
    if not path.startswith("s3://"):
        raise ValueError("only folders and s3:// are supported. Copy the files to one of those")
    if "@" in path.split("/")[2]:
        raise ValueError("keys in a URI would reach the logs. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
    return path.rstrip("/")


def _beside_the_file(path: str, info: ValidationInfo) -> str:
    return locate(path, (info.context or {}).get("folder", Path.cwd()))


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Duration = Annotated[int, BeforeValidator(parse_duration)]
Period = Annotated[Duration, AfterValidator(_divides_a_day)]
Zone = Annotated[str, AfterValidator(known_zone)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_beside_the_file)]
FormulaText = Annotated[Formula, BeforeValidator(lambda text: Formula.parse(str(text)))]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
SomeNames = Annotated[Names, Field(min_length=1)]
