"""Dagster's own state, which lives in the lake so that the command line and the UI share one history."""

from importlib.resources import files
from pathlib import Path

import yaml
from dagster import DagsterInstance
from filelock import FileLock

from pipelines.config.errors import ConfigError
from pipelines.config.schema import Config
from pipelines.lake import storage
from pipelines.lake.format import require_known_format
from pipelines.runtime.work import state_folder


def open_instance(config: Config) -> DagsterInstance:
    home = state_folder(config)
    require_known_format(config.lake)
    try:
        # Two first runs would otherwise both create Dagster's databases.
        with storage.explained(home), FileLock(home / "locks" / "instance"):
            _add_missing_sections(home / "dagster.yaml", files("assets").joinpath("dagster.yaml").read_text())
            return DagsterInstance.from_config(str(home))
    except OSError as error:
        raise ConfigError(f"Cannot write to {home}: {error.strerror}. Choose another lake with --lake.") from None


def _add_missing_sections(path: Path, shipped: str) -> None:
    """As text, which keeps the user's comments."""
    own = path.read_text() if path.exists() else ""
    heading, *sections = shipped.strip().split("\n\n")
    if missing := [section for section in sections if section.partition(":")[0] not in (yaml.safe_load(own) or {})]:
        draft = path.with_suffix(".draft")
        draft.write_text("\n\n".join([own.rstrip() or heading, *missing]) + "\n")
        draft.replace(path)
