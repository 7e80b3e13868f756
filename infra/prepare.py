"""Runs before Compose's other services: creates the lake's bucket, Dagster's settings and its tables."""

import os
import shutil
import sys
from pathlib import Path

from pyarrow import fs

from assets.instance import open_instance
from pipelines.config.errors import ConfigError, KpiwatchError
from pipelines.config.load import load_config
from pipelines.lake import storage
from pipelines.runtime.work import state_folder


def prepare() -> None:
    config = load_config()
    if not storage.is_remote(config.lake):
        raise ConfigError(f"{config.file}, lake: Compose keeps the lake on its S3 server. Write s3://kpiwatch/lake.")
    with storage.explained(config.lake):
        system = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
        bucket = config.lake.removeprefix("s3://").partition("/")[0]
        if system.get_file_info(bucket).type == fs.FileType.NotFound:
            system.create_dir(bucket)
    if not (settings := state_folder(config) / "dagster.yaml").exists():
        shutil.copyfile(Path(__file__).with_name("dagster.yaml"), settings)
    open_instance(config).dispose()


if __name__ == "__main__":
    try:
        prepare()
    except KpiwatchError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
