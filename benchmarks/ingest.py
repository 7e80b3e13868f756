"""Times CSV to `counters` beside bare pyarrow and `write_deltalake`, and one new file among 100,000 known ones.

Run from the checkout: python -m benchmarks.ingest
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv

from benchmarks.measure import in_new_process

DAY = np.datetime64("2026-01-05", "s")
CONFIG = """spark: none
domains:
  ran: {period: 15min, start: 2026-01-01, source: {path: exports, time: time, ne: ne}}
"""


def write_days(folder, days, nes, counters=40):
    """A file a day of simulated whole-number counters, in time order."""
    (folder / "exports").mkdir()
    (folder / "kpiwatch.yaml").write_text(CONFIG)
    rng = np.random.default_rng(0)
    for day in range(days):
        keys = {
            "time": np.repeat(DAY + (day * 96 + np.arange(96)) * 900, nes),
            "ne": np.tile([f"cell{number:06}" for number in range(nes)], 96),
        }
        values = {f"c{n}": rng.lognormal(2 + n % 10, 1, 96 * nes).round() for n in range(counters)}
        csv.write_csv(pa.table(keys | values), folder / "exports" / f"{day}.csv")


def bare(folder):
    from deltalake import write_deltalake

    started = time.perf_counter()
    for path in sorted((folder / "exports").iterdir()):
        rows = csv.read_csv(path)
        rows = rows.append_column("day", rows["time"].cast(pa.date32()))
        write_deltalake(folder / "bare", rows, mode="append", partition_by=["day"])
    return time.perf_counter() - started


def kpiwatch(folder):
    """The steps that `run --through counters` takes, with their checks. Imports are timed on neither side."""
    import great_expectations  # noqa: F401

    from pipelines.config.load import load_config
    from pipelines.counters.build import build_counters
    from pipelines.ingest.elements import Elements, update_elements
    from pipelines.ingest.readings import ingest
    from pipelines.runtime.work import Work

    started = time.perf_counter()
    work = Work(load_config(folder / "kpiwatch.yaml"), "ran")
    ingest(work)
    update_elements(work)
    build_counters(work, Elements.load(work).days)
    return time.perf_counter() - started


def write_small(folder, number):
    path = folder / "exports" / f"{number // 1000}" / f"{number}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"time,ne,calls\n{DAY + number // 1000 * 900},cell{number % 1000},{number}\n")
    os.utime(path, (1_770_000_000 + number,) * 2)


def main():
    for days in (2, 20):
        with tempfile.TemporaryDirectory() as name:
            write_days(Path(name), days, 2000)
            (peer_s, peer_mb), (own_s, own_mb) = (in_new_process(job, Path(name)) for job in (bare, kpiwatch))
        print(
            f"{days * 96 * 2000:>9,} rows × 40: bare {peer_s:.1f} s, {peer_mb} MB; "
            f"kpiwatch {own_s:.1f} s, {own_mb} MB; {peer_s / own_s:.2f} of its speed"
        )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kpiwatch.yaml").write_text(CONFIG)
        for number in range(100_000):
            write_small(folder, number)
        first_s, _ = in_new_process(kpiwatch, folder)
        write_small(folder, 100_000)
        print(f"100,000 files: {first_s:.0f} s; one more: {in_new_process(kpiwatch, folder)[0]:.1f} s")


if __name__ == "__main__":
    main()
