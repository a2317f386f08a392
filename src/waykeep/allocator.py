"""The C allocator's settings for tensor work."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from malloc.h
_HUGE = 2**25  # bytes

_mallopt = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else lambda *_: None


def keep_freed_memory() -> None:
    """glibc hands each large tensor's pages back at once, and the next batch faults them all in again."""
    _mallopt(_M_MMAP_MAX, 0)
    _mallopt(_M_TRIM_THRESHOLD, -1)


@contextmanager
def huge_blocks_apart() -> Iterator[None]:
    """Do not grow the heap for huge blocks made here. Small ones would cut up their gaps, and it would grow again."""
    _mallopt(_M_MMAP_THRESHOLD, _HUGE)
    _mallopt(_M_MMAP_MAX, 2**16)
    try:
        yield
    finally:
        keep_freed_memory()
