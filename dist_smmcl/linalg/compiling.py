"""How every kernel is compiled: without the GIL, so that tasks run side by side, and cached where that can be."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit


def compiled[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a decorator that compiles with Numba's `options`."""

    def decorate(function: F) -> Any:
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # no folder is writable, as in a container with a read-only root
            return njit(nogil=True, **options)(function)

    return decorate


def read_only(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return a kernel's input in the one form that serves for files, stores and memory. Each form is compiled apart."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
