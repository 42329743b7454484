"""Algorithm 1: merge the teachers' difficulties into one curriculum.

Eq. 8 separates by row. For the difficulties R of one candidate under V teachers it reads

    min Σ_v (R_v·S_v² − γ·S_v) + α‖S*‖₂ + β‖E‖₁   subject to   S = S* + E;  S, S*, E ≥ 0.

Two steps differ from the printed algorithm, which does not reach the optimum: the multipliers Z follow the
Lagrangian of Eq. 10, and the penalty μ stays at 1 until a row has had time to converge.
"""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.errors import ConvergenceError
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.linalg.simd import SIMD_WIDTH, below, load, maximum, splat, sqrt, store

MAX_ITERATIONS = 20_000
PATIENCE = 500
"""μ doubles after this many iterations, again and again: a teacher with a far larger R than the others needs that."""


@dataclass(frozen=True)
class Merged:
    selections: np.ndarray
    """S, shape (candidates, teachers): how strongly each teacher recommends each candidate."""
    common: np.ndarray
    """S*, the part of S that the teachers share. A row is non-zero exactly when √V·min(β, γ) > α."""
    settled: np.ndarray
    """How many rows stopped at each iteration, from 0 to the last."""

    @property
    def iterations(self) -> int:
        return len(self.settled) - 1


def merge(difficulty: np.ndarray, alpha: float, beta: float, gamma: float, tolerance: float) -> Merged:
    """Solve Eq. 8 for positive `difficulty`, shape (candidates, teachers); infinity marks a teacher who abstains.

    Each row stops by itself, once no constraint is violated and no variable moves by more than `tolerance`, so
    the way rows are blocked does not matter.
    """
    rows, teachers = difficulty.shape
    # Dividing a row's R by c multiplies its solution by c. With its least R at 1, μ = 1 suits every row.
    least = difficulty.min(1, keepdims=True).astype(float)
    least[~np.isfinite(least)] = 1
    padded = np.ones((teachers, -(-rows // SIMD_WIDTH) * SIMD_WIDTH))
    padded[:, :rows] = (difficulty / least).T
    selections, common = np.empty_like(padded), np.empty_like(padded)
    stops = np.full(padded.shape[1], -1)
    _admm(padded, float(alpha), float(beta), float(gamma), tolerance, selections, common, stops)
    if (stops[:rows] < 0).any():
        raise ConvergenceError("ADMM did not converge; move alpha away from √V·min(beta, gamma), or raise `tolerance`")
    return Merged(selections[:, :rows].T / least, common[:, :rows].T / least, np.bincount(stops[:rows], minlength=1))


@compiled()
def _admm(
    difficulty: np.ndarray,
    alpha: float,
    beta: float,
    gamma: float,
    tolerance: float,
    selections: np.ndarray,
    common: np.ndarray,
    stops: np.ndarray,
) -> None:
    """Iterate on SIMD_WIDTH rows at a time. `difficulty` is (teachers, rows). Multipliers are kept divided by μ."""
    teachers, rows = difficulty.shape
    inverse = np.empty(teachers * SIMD_WIDTH)
    state = np.empty((9, teachers * SIMD_WIDTH))
    s_ = state[0]
    star_ = state[1]
    e_ = state[2]
    j_ = state[3]
    l1_ = state[4]
    l2_ = state[5]
    z1_ = state[6]
    z2_ = state[7]
    z3_ = state[8]
    zero, one = splat(0.0), splat(1.0)
    for first in range(0, rows, SIMD_WIDTH):
        state.fill(0)
        running, iteration, mu = (1 << SIMD_WIDTH) - 1, 0, 0.5
        while running and iteration < MAX_ITERATIONS:
            if iteration % PATIENCE == 0:
                mu *= 2
                for at in range(teachers * SIMD_WIDTH):
                    inverse[at] = 1 / (2 * difficulty[at // SIMD_WIDTH, first + at % SIMD_WIDTH] / mu + 2)
                    for multiplier in range(4, 9):
                        state[multiplier, at] /= 2
            iteration += 1
            length = splat(1e-300)
            for at in range(0, teachers * SIMD_WIDTH, SIMD_WIDTH):
                target = load(star_, at) - load(l2_, at)
                length = length + target * target
            shrink, worst = maximum(zero, one - splat(alpha / mu) / sqrt(length)), zero
            for v in range(teachers):
                at = v * SIMD_WIDTH
                old_s, old_star, old_e = load(s_, at), load(star_, at), load(e_, at)
                l1, l2, z1, z2, z3 = load(l1_, at), load(l2_, at), load(z1_, at), load(z2_, at), load(z3_, at)
                t1, t2, t3 = maximum(zero, old_s + z1), maximum(zero, old_star + z2), maximum(zero, old_e + z3)
                j = shrink * (old_star - l2)  # Eq. 13
                star = (l1 + l2 - old_e + old_s + j - z2 + t2) * splat(1 / 3)  # Eq. 15
                b = (l1 - star + old_s - z3 + t3) * splat(0.5)
                e = maximum(zero, b - splat(beta / mu / 2)) - maximum(zero, splat(-beta / mu / 2) - b)  # Eq. 19
                s = load(inverse, at) * (splat(gamma / mu) - l1 + star + e - z1 + t1)  # Eq. 21
                store(s_, at, s)
                store(star_, at, star)
                store(e_, at, e)
                store(j_, at, j)
                store(l1_, at, l1 + s - star - e)
                store(l2_, at, l2 + j - star)
                store(z1_, at, z1 + s - t1)
                store(z2_, at, z2 + star - t2)
                store(z3_, at, z3 + e - t3)
                for gap in (s - star - e, j - star, s - t1, star - t2, e - t3, s - old_s, star - old_star, e - old_e):
                    worst = maximum(worst, gap * gap)
            settled = running & below(worst, splat(tolerance**2))
            running -= settled
            for lane in range(SIMD_WIDTH if settled else 0):
                if settled >> lane & 1:
                    stops[first + lane] = iteration
                    for v in range(teachers):
                        # J equals S* at the optimum, and is exactly zero where a row is rejected.
                        selections[v, first + lane] = max(s_[v * SIMD_WIDTH + lane], 0.0)
                        common[v, first + lane] = max(j_[v * SIMD_WIDTH + lane], 0.0)
