"""The exponential of numbers that are at most zero. In float32, NumPy's takes four times as long without AVX-512."""

import numpy as np

from dist_smmcl.linalg.compiling import compiled

LEAST = -87.0
"""The exponential of less is not a normal float32."""


def decay_in_place(values: np.ndarray) -> None:
    """Set each of the contiguous `values` to exp(min(value, 0)). Rounding can lift an exponent above zero."""
    if values.dtype == np.float32:
        _decay(values.reshape(-1))
    else:
        np.exp(np.fmin(values, 0, out=values), out=values)


@compiled(fastmath={"contract"})
def _decay(values: np.ndarray) -> None:
    """eˣ = 2ⁿ·2ʳ for a whole n and |r| ≤ ½. The first is made from its bits, and the second by its Taylor series."""
    real = np.float32
    for i in range(len(values)):
        exponent = values[i] if values[i] < 0 else real(0)
        power = (exponent if exponent > real(LEAST) else real(LEAST)) * real(1.442695041)
        whole = np.rint(power)
        rest = power - whole
        series = real(0.009618129) + rest * (real(0.001333356) + rest * real(0.000154035))
        series = real(1) + rest * (
            real(0.693147181) + rest * (real(0.240226507) + rest * (real(0.055504109) + rest * series))
        )
        values[i] = series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
