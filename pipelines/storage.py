"""Folders and S3 buckets behind one interface."""

import os
from functools import cache
from pathlib import Path

from pyarrow import fs


def is_remote(uri: str) -> bool:
    return uri.startswith("s3://")


def resolve(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system of an absolute path or S3 URI, and the path within it."""
    if is_remote(uri):
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return _s3(os.environ.get("AWS_ENDPOINT_URL"), region), uri.removeprefix("s3://")
    return fs.LocalFileSystem(), uri


@cache
def _s3(endpoint: str | None, region: str | None) -> fs.FileSystem:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def read_bytes(uri: str) -> bytes:
    system, path = resolve(uri)
    with system.open_input_file(path) as stream:
        return stream.read()


def write_bytes(uri: str, content: bytes | memoryview) -> None:
    """Returns once the content would outlive a power cut, since a commit may point to it next."""
    system, path = resolve(uri)
    if is_remote(uri):
        with system.open_output_stream(path, compression=None) as stream:
            stream.write(content)
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
