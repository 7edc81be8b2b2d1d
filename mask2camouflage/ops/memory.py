"""Keeping freed memory for the next photo."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**30


def reuse_freed_memory() -> None:
    """Tell glibc, for the whole process, to keep up to a gigabyte of freed memory.

    It would hand each large tensor back to the kernel, and a CPU prediction would spend a sixth of
    its time faulting the same pages in again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
