"""The largest few values in each row."""

import numpy as np

from dist_smmcl.linalg.compiling import compiled

CHUNK_VALUES = 1 << 16
SORTED_WIDTH = 256
"""Up to this many values are sorted in the processor's registers, faster than they are partitioned."""


def top_columns(values: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of the `kept` largest values in each row, largest first, ties by column, and the values."""
    columns, top = np.zeros((len(values), kept), np.int16), np.empty((len(values), kept), values.dtype)
    step = max(CHUNK_VALUES // values.shape[1], 1)
    for start in range(0, len(values), step):
        # NumPy sorts values several times faster than it, or a loop of ours, sorts them with their columns.
        rows = slice(start, start + step)
        largest = np.partition(values[rows], -kept, 1)[:, -kept:] if values.shape[1] > SORTED_WIDTH else values[rows]
        top[rows] = np.sort(largest, 1)[:, : -kept - 1 : -1]
        _locate(np.ascontiguousarray(values[rows]), top[rows], columns[rows])
    return columns, top


@compiled()
def _locate(values: np.ndarray, top: np.ndarray, columns: np.ndarray) -> None:
    kept = top.shape[1]
    hits, ties = np.empty(values.shape[1], np.uint32), np.empty(kept, np.int32)
    for row in range(len(values)):
        own, best, count = values[row], top[row], np.uint32(0)
        least = best[kept - 1]
        for column in range(len(own)):
            hits[count] = column
            count = np.uint32(count + (own[column] >= least))
        ties[:] = 0
        for hit in range(count):
            value, larger = own[hits[hit]], np.uint32(0)
            for place in range(kept):
                larger = np.uint32(larger + (best[place] > value))
            if larger + ties[larger] < kept:
                columns[row, larger + ties[larger]] = hits[hit]
            ties[larger] += 1
