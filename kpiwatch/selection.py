"""The domains and the times that a command is about."""

from argparse import Namespace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from pipelines.config.errors import ConfigError, nearest, some
from pipelines.config.load import load_config
from pipelines.lake.format import require_known_format
from pipelines.runtime.work import Work


def chosen_domains(options: Namespace) -> list[Work]:
    config = load_config(options.config, options.lake)
    require_known_format(config.lake)
    if options.domain and options.domain not in config.domains:
        raise ConfigError(f"{config.file} has no domain {options.domain!r}. {nearest(options.domain, config.domains)}")
    return [Work(config, name) for name in config.domains if options.domain in (None, name)]


def one_domain(options: Namespace) -> Work:
    works = chosen_domains(options)
    if len(works) > 1:
        raise ConfigError(f"There are several domains: {some(work.name for work in works)}. Name one with --domain.")
    return works[0]


def local_instant(work: Work, flag: str, text: str, whole_day: bool = False) -> int:
    """With `whole_day`, a date without a time means that day's end."""
    try:
        instant = datetime.fromisoformat(text) + timedelta(days=whole_day and len(text) <= len("2026-09-01"))
    except (ValueError, OverflowError):
        raise ConfigError(f"{flag}: {text!r} is not a time. Write it as '2026-09-01 02:00'.") from None
    return int(instant.replace(tzinfo=instant.tzinfo or ZoneInfo(work.domain.timezone)).timestamp())
