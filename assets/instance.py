"""Dagster's own state, which lives in the lake so that the command line and the UI share one history."""

from importlib.resources import files
from pathlib import Path

from dagster import DagsterInstance
from filelock import FileLock

from pipelines.config.schema import Config
from pipelines.errors import ConfigError
from pipelines.work import state_folder


def open_instance(config: Config) -> DagsterInstance:
    home = state_folder(config)
    try:
        home.mkdir(parents=True, exist_ok=True)
        # Two first runs would otherwise both create Dagster's databases.
        with FileLock(home / "locks" / "instance"):
            _write_once(home / "dagster.yaml", files("assets").joinpath("dagster.yaml").read_text())
            return DagsterInstance.from_config(str(home))
    except OSError as error:
        raise ConfigError(f"Cannot write to {home}: {error.strerror}. Choose another lake with --lake.") from None


def _write_once(path: Path, text: str) -> None:
    if not path.exists():
        path.write_text(text)
