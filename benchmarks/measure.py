"""Runs a job in a process of its own, so that its peak memory is its own too."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def in_new_process(job, *arguments):
    """The job's result, and the process's peak memory in MB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, job, arguments).result()


def _with_peak(job, arguments):
    result = job(*arguments)
    return result, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024
