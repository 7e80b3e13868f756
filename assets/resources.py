"""What assets are given to reach the pipeline."""

from logging import Logger

from dagster import ConfigurableResource

from pipelines.config.load import load_config
from pipelines.work import Work


class Project(ConfigurableResource):
    """A `kpiwatch.yaml` and its lake. Each step reads the file anew, so an edit needs no reload of the UI."""

    config_file: str
    lake: str

    def work(self, domain: str, log: Logger) -> Work:
        return Work(load_config(self.config_file, self.lake), domain, log)
