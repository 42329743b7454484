"""Threads inside one task, for steps that share its arrays or last too short for a Dask task each."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class Crew:
    def __init__(self, threads: int = 1) -> None:
        self._pool = ThreadPoolExecutor(threads, "crew") if threads > 1 else None

    def map[T](self, function: Callable[[int], T], count: int) -> list[T]:
        """Return the function's value for each number below `count`, in order."""
        return list((self._pool.map if self._pool else map)(function, range(count)))

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False)
