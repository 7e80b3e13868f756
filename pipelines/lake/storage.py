"""Folders and S3 buckets behind one interface."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from pyarrow import fs

from pipelines.config.errors import KpiwatchError

# Arrow, delta-rs, SQLite and Spark each wrap a failure in types of their own, so it is known by its words.
_OF_S3 = re.compile("AWS Error|Generic S3 error")
_DENIED = re.compile("ACCESS_DENIED|ACCESS_KEY|SIGNATURE|status 40[13]|40[13] (Unauthorized|Forbidden)")
_SILENT = re.compile("NETWORK_CONNECTION|HTTP error")
_FULL = re.compile("No space left|disk is full|quota exceeded")
_ENDPOINTS = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT")
# A secret may hold any character, so the login reaches to the last `@`.
_LOGIN = re.compile(r"\A(https?://)?.*@", re.DOTALL | re.IGNORECASE)
# SQLite and the JVM fail on a full disk without saying so, and free a little as they give up.
_LEAST_FREE_BYTES = 2**20
# By endpoint and bucket. Failures are not kept, so a long-lived process recovers with the server.
_reached: set[tuple[str | None, str]] = set()


class StorageError(KpiwatchError):
    """A disk is full, or S3 is out of reach. No file is at fault, so none is refused for it."""


def is_remote(uri: str) -> bool:
    return uri.startswith("s3://")


def resolve(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system of an absolute path or S3 URI, and the path within it. A bucket is tried on its first use."""
    if not is_remote(uri):
        return fs.LocalFileSystem(), uri
    endpoint, path = _endpoint(), uri.removeprefix("s3://")
    bucket = path.partition("/")[0]
    if ":" in bucket:
        raise StorageError(
            "An s3:// address has a `:` in its bucket's name, and is not shown because that may be a key. "
            "Write s3://BUCKET/PATH, and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    system = _s3(endpoint, os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"))
    if (endpoint, bucket) not in _reached:
        # A listing takes a missing bucket for an empty folder.
        with explained(uri):
            if not _has_bucket(system, bucket, path):
                raise StorageError(f"{uri}: {_server()} has no bucket {bucket!r}. Correct the name, or create it.")
        _reached.add((endpoint, bucket))
    return system, path


def _endpoint() -> str | None:
    """Takes any login out of the endpoints, in the environment itself: delta-rs and Spark's workers read it there.

    S3 has no use for one, and libraries quote the address in their errors and logs, cut and escaped in many ways.
    """
    for name in _ENDPOINTS:
        if "@" in os.environ.get(name, ""):
            os.environ[name] = _LOGIN.sub(r"\1", os.environ[name])
    return os.environ.get("AWS_ENDPOINT_URL")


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
def explained(*places: str | Path) -> Iterator[None]:
    """Gives a full disk, or a failure of S3, a cause and a mend. A missing object stays a FileNotFoundError."""
    try:
        yield
    except (KpiwatchError, FileNotFoundError):
        raise
    except Exception as error:
        if message := explanation(str(error), *places):
            raise StorageError(message) from None
        raise


def explanation(failure: str, *places: str | Path) -> str | None:
    """None if storage is not at fault. `places` are the folders and URIs that were in use."""
    cause = re.sub(r"(https?://)\S*@", r"\1", " ".join(re.sub(r"\x1b\[\d+m", "", failure).split()))
    folders = [Path(place) for place in places if not is_remote(str(place))]
    if _OF_S3.search(cause):
        if _DENIED.search(cause):
            problem = "denied access. Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy"
        elif _SILENT.search(cause):
            problem = f"does not answer ({re.split('operation: |↳ | - ', cause)[-1]}). Check it and AWS_ENDPOINT_URL"
        else:
            problem = f"failed ({cause}). Check the path, AWS_REGION and AWS_ENDPOINT_URL"
        uri = next((place for place in places if is_remote(str(place))), "Reading exports")
        return f"{uri}: {_server()} {problem}, then run again."
    full = next(filter(_is_full, folders), None)
    if full or (folders and _FULL.search(cause)):
        disk = "its disk" if full else "its disk, in its quota, or for temporary files"
        return f"{full or folders[0]}: No space left on {disk}. What was committed is kept. Make room, then run again."
    return None


def _is_full(path: Path) -> bool:
    for place in (path, *path.parents):
        with suppress(OSError):
            usage = shutil.disk_usage(place)
            # Some network file systems report no size at all.
            return usage.free < _LEAST_FREE_BYTES <= usage.total
    return False


def _server() -> str:
    return f"the S3 server at {endpoint}" if (endpoint := _endpoint()) else "Amazon S3"


def read_bytes(uri: str) -> bytes:
    system, path = resolve(uri)
    with explained(uri), system.open_input_file(path) as stream:
        return stream.read()


def write_bytes(uri: str, content: bytes | memoryview) -> None:
    """Returns once the content would outlive a power cut, since a commit may point to it next."""
    system, path = resolve(uri)
    with explained(uri):
        if is_remote(uri):
            with system.open_output_stream(path, compression=None) as stream:
                stream.write(content)
            return
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with Path(path).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
