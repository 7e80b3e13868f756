"""What assets and sensors are given to reach the pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from logging import Logger
from typing import Self

from dagster import ConfigurableResource, InitResourceContext

from assets.history import sign_of_life
from pipelines.config.load import load_config
from pipelines.config.schema import Config
from pipelines.runtime.work import Work


class Project(ConfigurableResource):
    """A `kpiwatch.yaml` and its lake. Each step reads the file anew, so an edit needs no reload of the UI."""

    config_file: str
    lake: str

    def load(self) -> Config:
        return load_config(self.config_file, self.lake)

    def work(self, domain: str, log: Logger) -> Work:
        return Work(self.load(), domain, log)

    @contextmanager
    def yield_for_execution(self, context: InitResourceContext) -> Iterator[Self]:
        with sign_of_life(self.load(), context.run.run_id) if context.run else nullcontext():
            yield self
