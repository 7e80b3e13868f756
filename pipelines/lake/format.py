"""The lake's format version: the highest name in its folder `.format`. An empty file cannot be half written."""

from pyarrow import fs

from pipelines.config.errors import ConfigError
from pipelines.lake import storage

# 2 has retractions and dated settings, which format 1 would ignore. A lake of format 1 opens as it is.
LAKE_FORMAT = 2


def require_known_format(lake: str) -> None:
    if (stored := _stored_format(lake)) > LAKE_FORMAT:
        raise ConfigError(
            f"{lake}: a newer kpiwatch has stored this lake in format {stored}, and this one reads up to "
            f"{LAKE_FORMAT}. Upgrade kpiwatch. Nothing was changed."
        )


def record_format(lake: str) -> None:
    if _stored_format(lake) < LAKE_FORMAT:
        storage.write_bytes(f"{lake}/.format/{LAKE_FORMAT}", b"")


def _stored_format(lake: str) -> int:
    system, root = storage.resolve(lake)
    with storage.explained(lake):
        marks = system.get_file_info(fs.FileSelector(f"{root}/.format", allow_not_found=True))
    return max((int(mark.base_name) for mark in marks if mark.base_name.isdecimal()), default=0)
