"""Rows as 8-bit codes, each with a step of its own, so that a matrix product can be taken in integers."""

import numpy as np

from dist_smmcl.linalg.compiling import compiled


def column_codes(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes in [−63, 63], and for each column the step that they count."""
    steps = np.maximum(np.abs(matrix).max(0), np.finfo(matrix.dtype).tiny * 63) / 63
    return np.rint(matrix / steps).astype(np.int8), steps


@compiled(fastmath={"nnan", "ninf", "nsz"})
def write_row_codes(values: np.ndarray, factors: np.ndarray, codes: np.ndarray, steps: np.ndarray) -> None:
    """Write `values`·`factors` as `codes` in [−127, 127], and each row's step. The float32 `values` are spent."""
    magnitudes = values.view(np.int32)  # without their signs, floats order as their bits do, which vectorises
    largest = np.empty(1, np.int32)
    for number in range(len(values)):
        row, bits, own, most = values[number], magnitudes[number], codes[number], np.int32(0)
        for column in range(len(row)):
            row[column] *= factors[column]
        for column in range(len(row)):
            most = max(most, np.int32(bits[column] & 0x7FFFFFFF))
        largest[0] = most
        steps[number] = max(largest.view(np.float32)[0], np.float32(1e-30)) / np.float32(127)
        scale = np.float32(1) / steps[number]
        for column in range(len(row)):
            own[column] = np.int32(np.rint(row[column] * scale))
