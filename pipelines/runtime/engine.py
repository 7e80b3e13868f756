"""Runs tasks on Spark, or on this process's threads. A task reads and writes its own files: no row enters the JVM."""

import atexit
import os
import pickle
import re
import shutil
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import pyarrow as pa

from pipelines.config.errors import KpiwatchError
from pipelines.runtime import shipping

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Threads get through these in about the time that Spark and its workers take to start.
_FEW_VALUES = 20_000_000
_DEFAULT_PORTS = {"spark": 7077, "sc": 15002}
_local_sessions: list["SparkSession"] = []


def run_on_threads(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    pool = ThreadPoolExecutor(CORES)
    try:
        return list(pool.map(lambda task: task(), tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def run_tasks(tasks: Sequence[Callable[[], Result]], master: str, scratch: Path, values: int) -> list[Result]:
    """Results come in the order of the tasks. `master` is the `spark` setting; `values`, what all the tasks hold."""
    if master == "auto":
        little = len(tasks) <= 1 or values < _FEW_VALUES
        master = "none" if little or not _has_java() else f"local[{CORES}]"
    if master == "none" or not tasks:
        return run_on_threads(tasks)
    session, code = _session(master, scratch)
    # Each task is a row, so that a worker gets only its own. Keys go in the closure: Spark logs and shows its settings.
    packed = pa.table({"id": range(len(tasks)), "task": [pickle.dumps(task) for task in tasks]})
    run = partial(shipping.run_partition, code, shipping.s3_settings() if code else {})
    rows = session.createDataFrame(packed).mapInArrow(run, "id long, result binary").collect()
    results = [pickle.loads(row.result) for row in sorted(rows, key=lambda row: row.id)]
    for result in results:
        if isinstance(result, KpiwatchError | OSError):
            raise result
    return results


def free_local_workers() -> None:
    """Idle ones hold a gigabyte each. The next step that needs them starts them again."""
    if _local_sessions:
        _local_sessions.pop().stop()
        _session.cache_clear()


@cache
def _has_java() -> bool:
    """Spark needs Java 17. The module system's flags tell an older one apart without parsing versions."""
    java = shutil.which("java", path=f"{os.environ['JAVA_HOME']}/bin" if "JAVA_HOME" in os.environ else None)
    probe = [java or "", "-XX:-UsePerfData", "--describe-module", "jdk.incubator.vector"]
    return java is not None and subprocess.run(probe, capture_output=True, check=False).returncode == 0


@cache
def _session(master: str, scratch: Path) -> tuple["SparkSession", str | None]:
    """One for the life of the process, since starting it takes seconds; and the name of the zip that it ships."""
    from pyspark import cloudpickle
    from pyspark.sql import SparkSession

    # Tasks exchange Arrow batches, never pandas frames.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    cloudpickle.register_pickle_by_value(shipping)
    _require_answer(master)
    scratch.mkdir(parents=True, exist_ok=True)
    if master.startswith("sc://"):
        session = SparkSession.builder.remote(master).getOrCreate()
    else:
        session = _start_driver(master, scratch)
    # Local rows get a partition each, up to this many.
    session.conf.set("spark.sql.leafNodeDefaultParallelism", 1_000_000)
    if master.startswith("local"):
        _local_sessions.append(session)
        return session, None
    code = shipping.pack_code(scratch)
    session.addArtifacts(str(code), pyfile=True)
    return session, code.name


def _require_answer(master: str) -> None:
    """Spark would retry in silence for minutes."""
    scheme, _, rest = master.partition("://")
    if scheme not in _DEFAULT_PORTS:
        return
    # A token may follow the address, and a standalone master may have standbys.
    addresses = re.split("[/;]", rest)[0]
    for address in addresses.split(","):
        with suppress(OSError, ValueError):
            url = urlsplit(f"//{address}")
            if url.hostname:
                socket.create_connection((url.hostname, url.port or _DEFAULT_PORTS[scheme]), timeout=10).close()
                return
    raise KpiwatchError(f"Spark does not answer at {scheme}://{addresses}. Start it, or correct the setting `spark`.")


def _start_driver(master: str, scratch: Path) -> "SparkSession":
    from pyspark.sql import SparkSession

    if not _has_java():
        raise KpiwatchError("Spark needs Java 17 or later, and none was found. Install it, or set `spark: none`.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # Workers would otherwise import a user's own `ml/` or `pipelines/` from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    settings: dict[str, Any] = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
        # Above this size, tasks would share partitions.
        "spark.sql.execution.arrow.localRelationThreshold": "1t",
        # A new Python worker imports torch and loads the kernels again.
        "spark.python.worker.reuse": True,
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.driver.extraJavaOptions": _java_options(scratch),
    }
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings |= {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1"}
    session = SparkSession.builder.master(master).appName("kpiwatch").config(map=settings).getOrCreate()
    atexit.register(session.stop)
    return session


def _java_options(scratch: Path) -> str:
    """The JVM only schedules, so it starts with the quick compiler and the small collector."""
    logging = Path(__file__).with_name("log4j2.properties").as_uri()
    return (
        "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData "
        f'"-Djava.io.tmpdir={scratch}" -Dlog4j2.configurationFile={logging}'
    )
