"""How reduced views are put side by side: what each is worth, which of its directions count, and filling gaps.

None of it uses seeds. The views check each other: rows that are neighbours in the other views are mostly of one
class, so their differences in this view stand in for its within-class scatter.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from msgspec import Struct
from scipy import linalg

from dist_smmcl.cluster.blocks import even_bounds, spans
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import JoiningRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.store import ArrayWriter, Ref

PAIR_TASKS, TILE_ROWS = 4, 128
GAP_DAMPING = 0.05
"""Of the regression that predicts a missing view, in mean variances. Joined columns can be collinear."""
MUTED = 1e-10
"""The variance of a muted view: too small to change a distance, yet it can be scaled back."""


class Joining(Struct, frozen=True):
    variances: list[float]
    """Each view's share of the joined variance."""
    vouched: list[bool]
    """Whether the view agrees with another one."""
    copies: list[int]
    """How many views are the same as this one, which is among them. They share one weight."""
    means: list[Ref]
    mixings: list[Ref]
    """A matrix per view, or a vector of factors per column."""
    covariance: Ref
    """Of the joined columns, from which those of a missing view are predicted."""
    scalings: list[str] = []
    chosen_weights: list[float] = []
    """What the seeds chose for each view, if they chose anything."""

    @property
    def weights(self) -> np.ndarray:
        """The variances, with zero for muted views."""
        return np.array([0 if variance == MUTED else variance for variance in self.variances], float)

    def matrices(self) -> list[np.ndarray]:
        """Return the mixings, each as a matrix."""
        mixings = [ref.get().astype(float) for ref in self.mixings]
        return [mixing if mixing.ndim == 2 else np.diag(mixing) for mixing in mixings]

    def unmixings(self) -> list[np.ndarray]:
        """Return the matrices that take each view's joined columns back to its reduced ones."""
        # Only a chosen scaling can drop a column.
        return [np.linalg.pinv(matrix, 1e-7) if self.scalings else np.linalg.inv(matrix) for matrix in self.matrices()]

    def apply(self, views: Sequence[np.ndarray], present: np.ndarray) -> np.ndarray:
        """Return the joined rows. `present` is (rows, views); the values of an absent view are ignored."""
        covariance = self.covariance.get()
        joined, widths = _mixed(views, self.means, self.mixings, present, np.result_type(covariance, *views))
        incomplete = np.flatnonzero(~present.all(1))
        patterns, pattern_of = np.unique(present[incomplete], axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            rows, known = incomplete[pattern_of == number], np.repeat(pattern, widths)
            damped = covariance[np.ix_(known, known)] + np.eye(known.sum()) * GAP_DAMPING / len(known)
            regression = np.linalg.solve(damped, covariance[np.ix_(known, ~known)])
            joined[np.ix_(rows, ~known)] = joined[np.ix_(rows, known)] @ regression.astype(joined.dtype)
        return joined


def fit_joining(
    work: Workspace, views: Sequence[np.ndarray], present: np.ndarray, settings: Settings, writer: ArrayWriter
) -> Joining:
    """Fit on a sample of reduced views, in random order, whose absent rows are zero."""
    recipe = settings.recipe.joining
    rows = slice(int(recipe.rows * (recipe.views / max(len(views), recipe.views)) ** 0.5))
    present, means, scales, standard = present[rows], [], [], []
    for view, has in zip(views, present.T, strict=True):
        means.append(view[rows][has].sum(0) / max(int(has.sum()), 1))
        centred = (view[rows] - means[-1]) * has[:, None]
        scales.append(1 / _radius(centred[has]))
        standard.append(centred * scales[-1])

    by_agreement = settings.scaling == "auto"
    same, agree = (
        compare_views(standard, present, recipe) if by_agreement and views else [np.eye(len(views), dtype=bool)] * 2
    )
    vouched, copies = np.asarray(agree.any(1) | same.all(1)), same.sum(1)
    variances = variances_of(vouched, copies)

    # A view that agrees with no other is its own judge.
    judges = np.where(agree.any(1, keepdims=True), agree, np.eye(len(views), dtype=bool))
    shared = present.T & (judges @ present.T)
    whiten = by_agreement and recipe.whiten and views
    near = find_pairs(work, standard, judges * variances, shared, recipe.pairs) if whiten else None

    def mixing(number: int) -> Ref:
        view, factor, rows = standard[number], scales[number] * variances[number] ** 0.5, shared[number]
        if near is None or rows.sum() <= 2 * recipe.pairs:
            return writer.put(np.full(view.shape[1], factor, view.dtype))
        matrix = whitener(view[rows], view[near[number, rows]], recipe)
        return writer.put(matrix * (factor / _radius(view[present[:, number]] @ matrix)))

    mixings, centres = work.map(mixing, range(len(views))), [writer.put(mean) for mean in means]
    joined = _mixed([view[rows] for view in views], centres, mixings, present, np.dtype(settings.dtype))[0]
    # Gaps count as zeros, which keeps the covariance positive semi-definite and errs towards the mean.
    return Joining(
        variances, vouched.tolist(), copies.tolist(), centres, mixings, writer.put(joined.T @ joined / len(joined))
    )


def variances_of(kept: np.ndarray, copies: np.ndarray) -> list[float]:
    """Share the variance equally among the `kept` views, or among all if none is, and mute the others."""
    shares = (kept | ~kept.any()) / copies
    return np.where(shares > 0, shares / (shares.sum() or 1), MUTED).tolist()


def compare_views(
    views: Sequence[np.ndarray], present: np.ndarray, recipe: JoiningRecipe
) -> tuple[np.ndarray, np.ndarray]:
    """Return which pairs of views are the same, and which others depend on each other, from their covariances.

    The views are centred, with variance 1.
    """
    overlap, cross = np.maximum(present.T.astype(float) @ present, 1), np.zeros((len(views), len(views)))
    for a, b in combinations_with_replacement(range(len(views)), 2):
        cross[a, b] = cross[b, a] = np.square(views[a].T @ views[b]).sum(dtype=float) / overlap[a, b] ** 2
    size = np.maximum(np.sqrt(np.outer(np.diag(cross), np.diag(cross))), 1e-30)
    same = (cross / size > recipe.copy_correlation) & (overlap > len(present) / 2) | np.eye(len(views), dtype=bool)
    dependence = (overlap * cross - 1) / (2**0.5 * size)  # about N(0, 1) for independent views
    return same, (dependence > recipe.dependence) & ~same


def find_pairs(
    work: Workspace, views: Sequence[np.ndarray], weights: np.ndarray, eligible: np.ndarray, count: int
) -> np.ndarray:
    """Return each row's nearest `eligible[v]` rows when the views count by `weights[v]`, shape (views, rows, count).

    Each view's distances are computed once and then mixed, so the cost does not grow with the square of the views.
    """
    size, dtype = eligible.shape[1], views[0].dtype

    def search(share: slice) -> np.ndarray:
        halves = np.stack([np.einsum("ij,ij->i", view, view) / 2 for view in views])
        offsets, found = np.where(eligible, weights @ halves, np.inf).astype(dtype), []
        for start in range(share.start, share.stop, TILE_ROWS):
            rows = np.arange(start, min(start + TILE_ROWS, share.stop))
            products = np.empty((len(views), len(rows), size), dtype)
            for view, out in zip(views, products, strict=True):
                np.matmul(view[rows], view.T, out=out)
            nearness = np.tensordot(weights.astype(dtype), products, 1)
            nearness -= offsets[:, None]
            picks = [np.broadcast_to(rows[:, None], (len(views), len(rows), 1))]  # a row is not its own neighbour
            for _ in range(count):
                np.put_along_axis(nearness, picks[-1], -np.inf, 2)
                picks.append(nearness.argmax(2, keepdims=True))
            found.append(np.concatenate(picks[1:], 2))
        return np.concatenate(found, 1)

    return np.concatenate(work.map(search, spans(even_bounds(size, min(size, PAIR_TASKS)))), 1)


def whitener(view: np.ndarray, near: np.ndarray, recipe: JoiningRecipe) -> np.ndarray:
    """Return the matrix that whitens differences from each row's `near` rows, and damps what they do not share."""
    rows, width = view.shape
    differences = (view[:, None] - near).reshape(-1, width)
    within, total = (differences.T @ differences / len(differences) / 2).astype(float), view.T @ view / rows
    damping = np.trace(within) / width * (recipe.shrinkage + 4 * width / rows) + 1e-6
    signal, directions = linalg.eigh(total - within, within + damping * np.eye(width))
    signal = np.maximum(signal, 0)
    return (directions * np.sqrt(signal / (1 + signal) + recipe.least_gain)).astype(view.dtype)


def _radius(centred: np.ndarray) -> float:
    return float(np.sqrt(np.square(centred).sum(dtype=float) / max(len(centred), 1))) or 1.0


def _mixed(
    views: Sequence[np.ndarray], means: Sequence[Ref], mixings: Sequence[Ref], present: np.ndarray, dtype: np.dtype
) -> tuple[np.ndarray, list[int]]:
    widths = [view.shape[1] for view in views]
    joined, start = np.empty((len(present), sum(widths)), dtype), 0
    for view, mean, mixing, has in zip(views, means, mixings, present.T, strict=True):
        part = joined[:, start : (start := start + view.shape[1])]
        (np.matmul if mixing.get().ndim == 2 else np.multiply)(view - mean.get(), mixing.get(), out=part)
        part[~has] = 0
    return joined, widths
