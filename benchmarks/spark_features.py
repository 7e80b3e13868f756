"""`counters` to `features`, Delta to Delta on local Spark, beside `applyInArrow` with NumPy and Spark's writer.

Both run in one warmed session, and their tables are compared. CPU time and memory are summed over the driver, the JVM
and the workers, so memory that one side leaves in the JVM counts for the next. The peer has no rule for gaps, and the
counters have none.

Run from the checkout: python -m benchmarks.spark_features
"""

import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema, convert_to_deltalake
from numpy.lib.stride_tricks import sliding_window_view
from pyspark.sql import SparkSession

from benchmarks.features import COUNTERS, LEAD, WINDOW, numpy_crossings, numpy_entropy, numpy_spectral_entropy, simulate
from benchmarks.measure import family, in_new_process
from ml.features.catalogue import CURRENT, FARO, WEEKDAY
from pipelines.config.load import load_config
from pipelines.counters.build import build_counters
from pipelines.features.build import build_features
from pipelines.features.choice import choose_features
from pipelines.ingest.elements import Elements, update_elements
from pipelines.ingest.readings import ingest
from pipelines.runtime import engine
from pipelines.runtime.work import Work

SIZES = {"small": (10, 2), "large": (100, 7)}
MASTER = f"local[{engine.CORES}]"
CONFIG = f"""spark: {MASTER}
domains:
  main: {{period: 1min, start: 2026-01-01, source: {{path: exports, time: time, ne: ne}}, features: faro}}
"""


def work_in(folder):
    return Work(load_config(folder / "kpiwatch.yaml"), "main")


def write_counters(folders):
    for folder, (nes, days) in zip(folders, SIZES.values(), strict=True):
        (folder / "exports").mkdir(parents=True)
        (folder / "kpiwatch.yaml").write_text(CONFIG)
        values = simulate(nes, days * 1440 - LEAD).reshape(-1, len(COUNTERS))
        keys = {
            "time": np.tile(np.datetime64("2026-01-05", "s") + 60 * np.arange(days * 1440), nes),
            "ne": np.repeat([f"operator{number:04}" for number in range(nes)], days * 1440),
        }
        pq.write_table(pa.table(keys | dict(zip(COUNTERS, values.T, strict=True))), folder / "exports" / "all.parquet")
        work = work_in(folder)
        ingest(work)
        update_elements(work)
        build_counters(work, Elements.load(work).days)
        choose_features(work)


def numpy_features(rows):
    """One NE's features. Each counter's windows are sorted once, for all their order statistics."""
    rows = rows.sort_by("time")
    columns = {name: rows[name] for name in ("ne", "time", "day")}
    for counter in COUNTERS:
        wanted = {feature.statistic: feature.column for feature in FARO if feature.counter == counter}
        # Repeating the first value stands in for the history that the first windows lack.
        windows = sliding_window_view(np.pad(rows[counter].to_numpy(), (WINDOW - 1, 0), "edge"), WINDOW)
        ranked = np.sort(windows, axis=1) if wanted.keys() != {"entropy"} else None
        columns |= {column: STATISTICS[statistic](windows, ranked) for statistic, column in wanted.items()}
    columns[WEEKDAY] = (rows["day"].cast(pa.int32()).to_numpy() + 3.0) % 7
    return pa.table(columns)


def quantile(ranked, q):
    rank, share = divmod(q * (WINDOW - 1), 1)
    return ranked[:, int(rank)] * (1 - share) + ranked[:, int(rank) + 1] * share


STATISTICS = {
    CURRENT: lambda x, ranked: x[:, -1],
    "mean": lambda x, ranked: x.mean(1),
    "lag_mean": lambda x, ranked: np.concatenate([np.full(WINDOW, np.nan), x[:-WINDOW].mean(1)]),
    "std": lambda x, ranked: x.std(1),
    "max": lambda x, ranked: ranked[:, -1],
    "median": lambda x, ranked: quantile(ranked, 0.5),
    "quan95": lambda x, ranked: quantile(ranked, 0.95),
    "quan99": lambda x, ranked: quantile(ranked, 0.99),
    "tot_connline": lambda x, ranked: (x[:, -1] - x[:, 0]) / (WINDOW - 1),
    "tot_energy": lambda x, ranked: np.einsum("wk,wk->w", x, x),
    "medcross": lambda x, ranked: numpy_crossings(x, quantile(ranked, 0.5)).astype(float),
    "meddiffmin": lambda x, ranked: quantile(ranked, 0.5) - ranked[:, 0],
    "meddiffmax": lambda x, ranked: ranked[:, -1] - quantile(ranked, 0.5),
    "medquan90": lambda x, ranked: quantile(ranked, 0.9) - quantile(ranked, 0.5),
    "entropy": lambda x, ranked: numpy_entropy(x),
    "spec_entr": lambda x, ranked: numpy_spectral_entropy(x),
}


def ours(folder):
    work = work_in(folder)
    build_features(work, Elements.load(work).days)
    return folder / "lake/main/features"


def peer(folder):
    spark = SparkSession.active()
    source, target = folder / "lake/main/counters", folder / "peer"
    counters = spark.read.option("basePath", str(source)).parquet(*DeltaTable(source).file_uris())
    schema = ", ".join(["ne string, time timestamp, day date", *(f"{feature.column} double" for feature in FARO)])
    features = counters.groupBy("ne").applyInArrow(numpy_features, schema)
    spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    # Dictionaries of measurements only slow the writer down.
    features.write.option("parquet.enable.dictionary", False).partitionBy("day").parquet(str(target))
    by_day = Schema.from_arrow(pa.schema({"day": pa.date32()}))
    convert_to_deltalake(target, partition_by=by_day, partition_strategy="hive")
    return target


def measure(job, folder):
    """Seconds, CPU-seconds, peak MB, and the table's length with its first NE's whole windows."""
    before, started = family(), time.perf_counter()
    for process in before:
        with suppress(OSError):
            (process / "clear_refs").write_text("5")  # resets the peak
    path = job(folder)
    spent_s, after = time.perf_counter() - started, family()
    peak_kb = sum(
        int(kb) for process in after for kb in re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())
    )
    table = ds.dataset(DeltaTable(path).file_uris())
    first = table.to_table(filter=ds.field("ne") == "operator0000").sort_by("time")[LEAD:]
    written = table.count_rows(), np.array([first[feature.column] for feature in FARO])
    shutil.rmtree(path)
    return spent_s, sum(after.values()) - sum(before.values()), peak_kb // 1024, written


def compare(folders):
    # Ours goes first, and starts the session.
    for job in (ours, peer):
        measure(job, folders[0])
    for folder, (nes, days) in zip(folders, SIZES.values(), strict=True):
        rows = nes * days * 1440
        print(f"{folder.name}: {nes} NEs × {days} days, {rows:,} rows, on {MASTER}")
        own, other = measure(ours, folder), measure(peer, folder)
        assert own[3][0] == other[3][0] == rows
        np.testing.assert_allclose(own[3][1], other[3][1], rtol=1e-9, atol=1e-10)
        for name, (spent_s, cpu_s, peak_mb, _) in {"kpiwatch": own, "applyInArrow": other}.items():
            print(f"  {name:14}{rows / spent_s:10,.0f} rows/s{rows / cpu_s:10,.0f} rows per CPU-s{peak_mb:7,} MB")
        print(f"  kpiwatch is {other[0] / own[0]:.1f}× as fast, and {other[1] / own[1]:.1f}× by CPU time")


def main():
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, size) for size in SIZES]
        in_new_process(write_counters, folders)
        compare(folders)


if __name__ == "__main__":
    main()
