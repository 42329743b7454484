"""How much memory this process may use. `distributed` knows too, but takes a sixth of a small job to import."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CGROUP_LIMITS = "memory.max", "memory.high", "memory/memory.limit_in_bytes", "memory/memory.soft_limit_in_bytes"


@cache
def available_memory(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the least of the machine's memory, its container's limits, and the limit of `ulimit -m`."""
    limits = [psutil.virtual_memory().total]
    for name in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # "max" means none
            limits.append(int((cgroup / name).read_text()))
    if sys.platform != "win32":
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_RSS)[1])
    return min(limit for limit in limits if limit > 0)
