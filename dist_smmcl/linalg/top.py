"""The largest few values in each row."""

import numpy as np
from numba import njit


def top_columns(values: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of the `kept` largest values in each row, largest first, ties by column, and the values."""
    columns, top = np.zeros((len(values), kept), np.int16), np.full((len(values), kept), -np.inf, values.dtype)
    _top(np.ascontiguousarray(values), columns, top)
    return columns, top


@njit(nogil=True, cache=True)
def _top(values: np.ndarray, columns: np.ndarray, top: np.ndarray) -> None:
    last = top.shape[1] - 1
    for row in range(len(values)):
        least = top[row, last]
        for column in range(values.shape[1]):
            value = values[row, column]
            if value > least:
                place = last
                while place > 0 and top[row, place - 1] < value:
                    top[row, place], columns[row, place] = top[row, place - 1], columns[row, place - 1]
                    place -= 1
                top[row, place], columns[row, place] = value, column
                least = top[row, last]
