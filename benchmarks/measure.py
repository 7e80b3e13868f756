"""Measures time and memory."""

import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path


def in_new_process(job, *arguments):
    """The job's result, and the process's peak memory in MB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, job, arguments).result()


def _with_peak(job, arguments):
    return job(*arguments), peak_mb()


def peak_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def rate(work, count):
    """How many of `count` a CPU-second does. It repeats, so that small inputs outlast the clock's tick."""
    start, runs = time.process_time(), 0
    while (spent := time.process_time() - start) < 1.5:
        work()
        runs += 1
    return runs * count / spent


def timed(work, count):
    """The result of a first call, which is not timed, and the `rate` after it."""
    return work(), rate(work, count)


def family(pid=None):
    """The /proc folder and CPU-seconds of a process and of each below it, with those of their ended children."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            stats[path.name] = (path / "stat").read_text().rpartition(")")[2].split()
    members = [str(pid or os.getpid())]
    for member in members:
        members += [pid for pid, stat in stats.items() if stat[1] == member]
    return {Path("/proc", pid): sum(map(int, stats[pid][11:15])) / os.sysconf("SC_CLK_TCK") for pid in members}
