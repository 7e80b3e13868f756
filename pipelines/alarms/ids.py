"""The ids of alarms and incidents. People put them in tickets, so how they are made must never change."""

from collections.abc import Container

from pipelines.config.days import to_datetime
from pipelines.lake.spans import digest


def new_id(prefix: str, start_s: int, subject: tuple[str, str] | list[str], taken: Container[str]) -> str:
    """The same for the same subject and start, unless an episode that has since moved still has that id."""
    attempt = 0
    while True:
        name = f"{prefix}-{to_datetime(start_s):%Y%m%d}-{digest(subject, start_s, attempt) >> 32:08x}"
        if name not in taken:
            return name
        attempt += 1


def named_after(alarm_id: str) -> str:
    """The id of the incident that this alarm founds."""
    return f"I{alarm_id[1:]}"


def founder_of(incident_id: str) -> str:
    """The id of the alarm that this incident was named after."""
    return f"A{incident_id[1:]}"
