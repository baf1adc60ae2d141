"""Giving back the memory that a library needed only to load a heavy graph."""

import ctypes
import mmap
import platform
from pathlib import Path

_MAPPINGS = Path("/proc/self/maps")


def hand_back_pages(file: Path) -> None:
    """Nothing is lost: a page that is needed again is read again. Only Linux lists its mappings."""
    if not _MAPPINGS.is_file():
        return
    ending = b" " + bytes(file.resolve())
    for line in _MAPPINGS.read_bytes().splitlines():
        addresses, permissions = line.split()[:2]
        if line.endswith(ending) and b"w" not in permissions:
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def hand_back_freed_memory() -> None:
    """glibc keeps what a program has freed, unless it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
