"""Folders and S3 buckets behind one interface."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pyarrow import fs

from pipelines.errors import KpiwatchError

_DENIED = re.compile("ACCESS_DENIED|ACCESS_KEY|SIGNATURE|status 40[13]")
# By endpoint and bucket. Failures are not kept, so a long-lived process recovers with the server.
_reached: set[tuple[str | None, str]] = set()


class StorageError(KpiwatchError):
    """S3 is out of reach. No file is at fault, so none is refused for it."""


def is_remote(uri: str) -> bool:
    return uri.startswith("s3://")


def resolve(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system of an absolute path or S3 URI, and the path within it. A bucket is tried on its first use."""
    if not is_remote(uri):
        return fs.LocalFileSystem(), uri
    endpoint, path = os.environ.get("AWS_ENDPOINT_URL"), uri.removeprefix("s3://")
    system = _s3(endpoint, os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"))
    bucket = path.partition("/")[0]
    if (endpoint, bucket) not in _reached:
        # A listing takes a missing bucket for an empty folder.
        with explained(uri):
            if not _has_bucket(system, bucket, path):
                raise StorageError(f"{uri}: {_server()} has no bucket {bucket!r}. Correct the name, or create it.")
        _reached.add((endpoint, bucket))
    return system, path


@cache
def _s3(endpoint: str | None, region: str | None) -> fs.FileSystem:
    return fs.S3FileSystem(endpoint_override=endpoint, region=region)


def _has_bucket(system: fs.FileSystem, bucket: str, path: str) -> bool:
    try:
        return system.get_file_info(bucket).type != fs.FileType.NotFound
    except OSError as error:
        if not _DENIED.search(str(error)):
            raise
    # A policy may grant one prefix, and not the bucket itself.
    system.get_file_info(path)
    return True


@contextmanager
def explained(uri: str) -> Iterator[None]:
    """Gives a failure of S3 a cause and a mend. A missing object stays a FileNotFoundError, as on disk."""
    try:
        yield
    except OSError as error:
        if not is_remote(uri) or isinstance(error, FileNotFoundError):
            raise
        cause = _without_login(" ".join(str(error).split()))
        if _DENIED.search(cause):
            problem = "denied access. Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy"
        elif "NETWORK_CONNECTION" in cause:
            problem = f"does not answer ({cause.rpartition('operation: ')[2]}). Check it and AWS_ENDPOINT_URL"
        else:
            problem = f"failed ({cause}). Check the path, AWS_REGION and AWS_ENDPOINT_URL"
        raise StorageError(f"{uri}: {_server()} {problem}, then run again.") from None


def _server() -> str:
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    return f"the S3 server at {_without_login(endpoint)}" if endpoint else "Amazon S3"


def _without_login(text: str) -> str:
    return re.sub(r"[^/\s]*@", "", text)


def read_bytes(uri: str) -> bytes:
    system, path = resolve(uri)
    with explained(uri), system.open_input_file(path) as stream:
        return stream.read()


def write_bytes(uri: str, content: bytes | memoryview) -> None:
    """Returns once the content would outlive a power cut, since a commit may point to it next."""
    system, path = resolve(uri)
    if is_remote(uri):
        with explained(uri), system.open_output_stream(path, compression=None) as stream:
            stream.write(content)
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
