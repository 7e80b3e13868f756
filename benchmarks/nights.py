"""A simulated fleet through the command line, with default settings: `python -m benchmarks.nights --nes 5000`.

Memory is the peak of the proportional set sizes summed over the command's processes, Spark's included.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks import features, network
from benchmarks.fleet import FIRST_DAY, Fleet
from benchmarks.measure import family, in_new_process
from pipelines.config.days import to_date
from pipelines.runtime.engine import CORES


def timed(title, fleet, *arguments):
    command = [Path(sys.executable).with_name("kpiwatch"), *map(str, arguments)]
    peak_kb, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=fleet.folder, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(OSError):
                rollups = "".join((member / "smaps_rollup").read_text() for member in family(process.pid))
                peak_kb = max(peak_kb, sum(map(int, re.findall(r"^Pss:\s*(\d+)", rollups, re.MULTILINE))))
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        seconds, said = time.perf_counter() - started, log.seek(0) or log.read()
    if process.returncode:
        sys.exit(said)
    steps = ", ".join(
        f"{name} {s}" for name, s in re.findall(r"(\w+): [\d,]+ rows in ([\d.]+) s", said) if float(s) > 1
    )
    print(f"  {title:28}{seconds:7.1f} s {peak_kb / 2**20:5.1f} GB   {steps}", flush=True)
    return seconds


def days(first, last=None):
    return "--from", to_date(FIRST_DAY + first), "--to", to_date(FIRST_DAY + (first if last is None else last))


def peers_night_s(nes):
    """tsfresh and the concatenating network, each timed on a sample on one core, and given all the cores."""
    windows, _ = in_new_process(features.measure, features.tsfresh_extract, 4, 1440)
    (_, bins), _ = in_new_process(network.scoring, network.Peer, "large", 1, 96)
    return nes * 96 * (1 / windows + 1 / bins) / CORES


def backfill(fleet, first):
    """The single days are timed on a sample of two."""
    for day in range(first, first + 32):
        fleet.write(day)
    timed("(reading 32 more days)", fleet, "run", "--through", "elements")
    single_s = sum(timed("a single day", fleet, "run", *days(day)) for day in (first, first + 1)) / 2
    print(f"  {30 * single_s / timed('30 days at once', fleet, 'run', *days(first + 2, first + 31)):.1f}× as fast")


def main(options, folder):
    fleet, history = Fleet(folder, options.nes).configure(options.history), options.history
    print(f"{options.nes:,} NEs × {fleet.counters} counters × 96 bins, after {history} days", flush=True)
    for day in range(history):
        fleet.write(day)
    timed("first training, from files", fleet, "run", "--through", "thresholds")
    timed("(the evening before)", fleet, "run", *days(history - 1))
    fleet.write(history, suffix="csv")
    night_s = timed("one night, from CSV", fleet, "run", *days(history))
    print(f"  {peers_night_s(options.nes) / night_s:.0f}× as fast as tsfresh and the concatenating network")
    for newest in range(2):
        fleet.write(history + 1, range(newest, newest + 1), "csv")
        timed(f"the newest bin, 00:{15 * newest:02}", fleet, "run", *days(history + 1))
    timed("nothing new", fleet, "run", *days(history - 1, history + 1))
    timed("alarms", fleet, "alarms")
    timed("report", fleet, "report")
    print(f"  {(fleet.folder / 'report.html').stat().st_size / 2**20:.1f} MB")
    timed("--help", fleet, "--help")
    if options.backfill:
        backfill(fleet, history + 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nes", type=int, default=5000)
    parser.add_argument("--history", type=int, default=15, help="days before the night")
    parser.add_argument("--backfill", action="store_true", help="also time a backfill of 30 days")
    parser.add_argument("--keep", type=Path, help="an empty folder to work in; default: a temporary one")
    with tempfile.TemporaryDirectory() as name:
        main(options := parser.parse_args(), options.keep or Path(name))
