"""Runs tasks on Spark, or on this process's threads. A task reads and writes its own files: no row enters the JVM."""

import atexit
import os
import pickle
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from pipelines.errors import KpiwatchError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_on_threads(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    pool = ThreadPoolExecutor(CORES)
    try:
        return list(pool.map(lambda task: task(), tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def run_tasks(tasks: Sequence[Callable[[], Result]], master: str, scratch: Path) -> list[Result]:
    """`master` is the `spark` setting. Results come in the order of the tasks."""
    if master == "auto":
        master = f"local[{CORES}]" if _has_java() else "none"
    if master == "none" or not tasks:
        return run_on_threads(tasks)
    packed = [pickle.dumps(task) for task in tasks]

    def run_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield pa.record_batch({"id": [number], "result": [_run_packed(packed[number])]})

    numbers = _session(master, scratch).range(len(tasks), numPartitions=len(tasks))
    rows = numbers.mapInArrow(run_partition, "id long, result binary").collect()
    results = [pickle.loads(row.result) for row in sorted(rows, key=lambda row: row.id)]
    for result in results:
        if isinstance(result, KpiwatchError):
            raise result
    return results


def _run_packed(packed: bytes) -> bytes:
    """A fault that the user can mend comes back as a value: Spark would bury it in a Java trace."""
    try:
        return pickle.dumps(pickle.loads(packed)())
    except KpiwatchError as error:
        return pickle.dumps(error)


@cache
def _has_java() -> bool:
    """Spark needs Java 17. The module system's flags tell an older one apart without parsing versions."""
    java = shutil.which("java", path=f"{os.environ['JAVA_HOME']}/bin" if "JAVA_HOME" in os.environ else None)
    probe = [java or "", "-XX:-UsePerfData", "--describe-module", "jdk.incubator.vector"]
    return java is not None and subprocess.run(probe, capture_output=True, check=False).returncode == 0


@cache
def _session(master: str, scratch: Path) -> "SparkSession":
    """One for the life of the process, since starting it takes seconds."""
    from pyspark.sql import SparkSession

    # Tasks exchange Arrow batches, never pandas frames.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    if master.startswith("sc://"):
        return SparkSession.builder.remote(master).getOrCreate()
    if not _has_java():
        raise KpiwatchError("Spark needs Java 17 or later, and none was found. Install it, or set `spark: none`.")
    scratch.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    # Workers would otherwise import a user's own `ml/` or `pipelines/` from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    settings: dict[str, Any] = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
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
