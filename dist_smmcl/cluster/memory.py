"""Handing freed memory back to the system."""

import ctypes
import platform
from functools import cache

WORTH_RELEASING = 1 << 23


def release_freed() -> None:
    """glibc keeps what was freed between live arrays, and can then not use it for larger ones."""
    if (library := _glibc()) is not None:
        library.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
