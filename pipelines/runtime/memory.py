"""Keeps the C library from handing large arrays back to the system, only to fault their pages in again."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MB = 2**20


@cache
def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, size in (_M_MMAP_THRESHOLD, 32 * _MB), (_M_TRIM_THRESHOLD, 256 * _MB), (_M_TOP_PAD, 64 * _MB):
            ctypes.CDLL(None).mallopt(option, size)
