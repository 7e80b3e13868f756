"""Takes our code and the S3 settings to a cluster's workers, which have only our dependencies.

Spark sends this module by value, since it runs before ours can be imported. So it imports none of ours at the top.
"""

import hashlib
import io
import os
import pickle
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

_PACKAGES = ("pipelines", "ml")
# These name a file, a profile or an identity of the driver's machine.
_OF_THIS_MACHINE = re.compile("_FILE$|_PROFILE$|_BUNDLE$|_CONTAINER_|_ROLE_")


def pack_code(folder: Path) -> Path:
    """A zip named after its content, which the sources' dates do not change."""
    root, content = Path(__file__).parents[2], io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(path for package in _PACKAGES for path in (root / package).rglob("*")):
            name = path.relative_to(root)
            if path.is_file() and "__pycache__" not in name.parts:
                archive.writestr(zipfile.ZipInfo(name.as_posix()), path.read_bytes(), zipfile.ZIP_DEFLATED)
    packed = folder / f"kpiwatch-{hashlib.sha256(content.getvalue()).hexdigest()[:16]}.zip"
    # Another run may be serving the same file.
    draft = packed.with_suffix(f".{os.getpid()}")
    draft.write_bytes(content.getvalue())
    return draft.replace(packed)


def s3_settings() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("AWS_") and not _OF_THIS_MACHINE.search(name)
    }


def run_partition(
    code: str | None, settings: dict[str, str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Runs on a worker. `code` names the shipped zip, if there is one."""
    if "AWS_ACCESS_KEY_ID" in settings:
        # The worker's own token would spoil the driver's key.
        os.environ.pop("AWS_SESSION_TOKEN", None)
    os.environ.update(settings)
    if code and "pipelines" not in sys.modules:
        sys.path.insert(0, str(_unpacked(next(Path(entry) for entry in sys.path if entry.endswith(code)))))
    from pipelines.config.errors import KpiwatchError

    for batch in batches:
        for row in batch.to_pylist():
            try:
                result = pickle.loads(row["task"])()
            except (KpiwatchError, OSError) as error:
                # A fault that the user can mend comes back as a value: Spark would bury it in a Java trace.
                result = error
            yield pa.record_batch({"id": [row["id"]], "result": [pickle.dumps(result)]})


def _unpacked(packed: Path) -> Path:
    """numba finds compiled kernels by their source's path, and Spark gives the zip a new path in every run."""
    try:
        return _unpack(packed, Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kpiwatch")
    except (OSError, RuntimeError):
        # Containers often have no home. Not /tmp, where another user could put code under this name.
        return _unpack(packed, packed.parent)


def _unpack(packed: Path, parent: Path) -> Path:
    folder = parent / packed.stem
    if not folder.exists():
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent) as draft, zipfile.ZipFile(packed) as archive:
            archive.extractall(Path(draft, "code"))
            # Another task may have been first.
            with suppress(OSError):
                Path(draft, "code").rename(folder)
    return folder.resolve(strict=True)
