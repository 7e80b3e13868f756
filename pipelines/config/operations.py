"""The settings for running unattended: when, whom to tell, and what to keep."""

import os
import re
from datetime import time
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from ml.alarms.policy import Severity
from ml.series.grid import DAY_S
from pipelines.config.values import Duration, Settings

# A day's normal looks back two weeks, and its alarms up to three.
FINAL_MARGIN_DAYS = 21
_FEWEST_DAYS_KEPT = 30


def _time_of_day(text: Any) -> time:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", str(text).strip())):
        raise ValueError(f"{text!r} is not a time of day. Write it as 06:00")
    return time(int(match[1]), int(match[2]))


def _long_enough(kept_s: int) -> int:
    if kept_s < _FEWEST_DAYS_KEPT * DAY_S:
        raise ValueError(f"later days are computed from these rows. Keep them for {_FEWEST_DAYS_KEPT}d or more")
    return kept_s


def _address(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"\$\w+|\$\{\w+\}|\w+://\S.*", secret.get_secret_value()):
        raise ValueError("not a URL. Write one, or $NAME for the environment variable that holds it")
    return secret


def revealed(address: SecretStr) -> str:
    """Read when it is used, so that commands which send nothing need no secret."""
    text = address.get_secret_value()
    return os.environ.get(text.strip("${}"), "") if text.startswith("$") else text


TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]
Address = Annotated[SecretStr, AfterValidator(_address)]
Expirable = Literal["readings", "counters", "features", "normals", "scores", "forecasts", "warnings"]
Kept = Annotated[Duration, AfterValidator(_long_enough)]


class Receiver(Settings):
    url: Address = Field(description="An Apprise URL, or `$NAME` for the environment variable that holds it.")
    severity: Severity = Field("major", description="The least that it is told of. Failed runs count as `critical`.")
