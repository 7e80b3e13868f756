"""What every step is handed, and what it hands back."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from ml.series.grid import Grid
from pipelines.config.errors import ConfigError
from pipelines.config.schema import Config, Domain
from pipelines.lake import storage
from pipelines.lake.delta import Table
from pipelines.lake.snapshot import DataFile
from pipelines.lake.tables import TableSpec
from pipelines.runtime import engine

# About 250 MB a task, with the copies that it makes.
_VALUES_PER_SHARD = 8_000_000


@dataclass(frozen=True)
class Outcome:
    """`rows` were written by this step, to the `computed` days. `stored` counts what each asked day now holds."""

    rows: int = 0
    stored: dict[int, int] = field(default_factory=dict)
    computed: frozenset[int] = frozenset()
    start_over: bool = False
    """Another run wrote some of the days first, or inputs must be computed again."""
    facts: dict[str, Any] = field(default_factory=dict)
    checks: dict[str, list[str]] = field(default_factory=dict)
    """What each check found; nothing if it passed."""


def state_folder(config: Config) -> Path:
    """For Dagster's history, locks and Spark's scratch files, which all need a real file system."""
    if not storage.is_remote(config.lake):
        return Path(config.lake) / ".dagster"
    if "DAGSTER_HOME" not in os.environ:
        raise ConfigError(f"{config.file}, lake: a lake on S3 needs a local folder for run history. Set DAGSTER_HOME.")
    return Path(os.environ["DAGSTER_HOME"]).absolute()


@dataclass(frozen=True)
class Work:
    """One domain in one run."""

    config: Config
    name: str
    log: logging.Logger = field(default_factory=lambda: logging.getLogger("kpiwatch"))
    now_s: float = field(default_factory=time.time)
    _made_at: float = field(default_factory=time.monotonic)

    def later(self) -> "Work":
        """After a wait. What another run has settled by the clock meanwhile must not be taken back."""
        now = time.monotonic()
        return replace(self, now_s=self.now_s + now - self._made_at, _made_at=now)

    @property
    def domain(self) -> Domain:
        return self.config.domains[self.name]

    @property
    def grid(self) -> Grid:
        return self.domain.grid

    @property
    def settled_bin(self) -> int:
        """Before this bin, `grace` has passed: what has not arrived counts as missing."""
        return int(self.grid.bin_at(int(self.now_s) - self.domain.grace_s))

    def uri(self, path: str) -> str:
        return f"{self.config.lake}/{self.name}/{path}"

    def table(self, spec: TableSpec) -> Table:
        return Table(spec, self.uri(spec.name))

    def lock(self, name: str) -> FileLock:
        """Makes runs on this machine take turns. The system frees it when a run is killed."""
        return FileLock(state_folder(self.config) / "locks" / f"{self.name}.{name}")

    def misconfigured(self, setting: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.config.file}, domains.{self.name}.{setting}: {problem}")

    def shards(self, nes: Sequence[str], values_per_ne: int, at_least: int = engine.CORES) -> list[Sequence[str]]:
        """Runs of the sorted NEs, small enough for a task's memory. Their count is a multiple of `at_least`."""
        rounds = -(-len(nes) * values_per_ne // (_VALUES_PER_SHARD * at_least))
        size = self.config.shard_nes or max(1, -(-len(nes) // (max(rounds, 1) * at_least)))
        return [nes[first : first + size] for first in range(0, len(nes), size)]

    def run(self, tasks: Sequence[Callable[[], engine.Result]], values: int) -> list[engine.Result]:
        """`values` is how many the tasks work through, which says whether Spark is worth starting."""
        return engine.run_tasks(tasks, self.config.spark, state_folder(self.config) / "spark", values)

    def write_in_shards(
        self,
        nes: Sequence[str],
        task: Callable[[Sequence[str]], Callable[[], list[DataFile]]],
        values_per_ne: int,
        held_per_ne: int | None = None,
    ) -> list[DataFile]:
        """`held_per_ne` sizes the shards, where a task holds more values than it works through."""
        tasks = [task(shard) for shard in self.shards(nes, held_per_ne or values_per_ne)]
        return [file for files in self.run(tasks, len(nes) * values_per_ne) for file in files]
