"""The graph learner: (I − a·D^-½WD^-½) F = D^-½Y, with unit mass per class in Y unless their shares are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dist_smmcl.cluster.solve import Solution, solve
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.adjacency import Adjacency
from dist_smmcl.graph.laplacian import combine, damped_degrees, laplacian_system
from dist_smmcl.graph.right_sides import JoinedRightSide, OneHotRightSide
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.protocol import BlockScorer, Geometry, Predictor, Rows, TrainingLabels
from dist_smmcl.linalg.compiling import compiled
from dist_smmcl.store import ArrayWriter, Vector


@dataclass(frozen=True)
class Walk:
    """How far labels travel."""

    damping: float
    """a, the chance of one step more."""
    tolerance: float
    nearness: float
    """Falls below 1 where rows are many hops from any seed, so that a model of the features would only extrapolate."""

    @classmethod
    def of(cls, problem: Problem) -> Walk:
        recipe = problem.recipe.propagation
        steps = recipe.steps_per_squared_hop * problem.hops.mean_hops**2
        steps = min(max(steps, recipe.fewest_steps), recipe.most_steps)
        nearness = min(recipe.near_steps / steps, 1)
        return cls(1 - 1 / steps, problem.settings.tolerance * nearness**2, nearness)


class VotePredictor(Predictor, frozen=True, tag="votes"):
    """A new row is in no graph, so the votes of its neighbours stand in for what would have reached it."""

    doubt: float

    def load(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        def predict(_: np.ndarray, votes: np.ndarray | None) -> np.ndarray:
            assert votes is not None
            return np.log(votes + self.doubt / votes.shape[1])

        return predict


@dataclass(frozen=True)
class Potentials:
    """Scores are the logarithms of each class's share of the mass that reached a row."""

    solution: Solution
    columns: slice
    """Those of the solution that are this model's."""
    right_side: OneHotRightSide
    degrees: Vector
    own_share: float
    """The part of a labelled row's own mass, over its degree, that is added to the solution."""
    doubt: float
    predictor: Predictor | None

    def scorer(self, block: int) -> BlockScorer:
        pieces = self.solution.parts(block, self.columns)
        degrees = self.degrees.block(block)
        labels = self.right_side.labels.block(block)
        strengths = self.right_side.strengths.block(block)

        def score(rows: Rows, out: np.ndarray) -> np.ndarray:
            np.concatenate([piece[rows] for piece in pieces], 1, out=out)
            own = np.flatnonzero((labels[rows] >= 0) & (degrees[rows] > 0))
            out[own, labels[rows][own]] += self.own_share * strengths[rows][own] / degrees[rows][own]
            mass = np.empty(len(out), out.dtype)
            _to_shares(out, out.dtype.type(self.doubt / out.shape[1]), mass)
            np.log(out, out=out)
            return mass > 0

        return score


@compiled(fastmath={"reassoc"})
def _to_shares(potentials: np.ndarray, floor: float, mass: np.ndarray) -> None:
    """Clip each row at zero, scale it to sum 1 and add `floor`, in place. Write the sums to `mass`."""
    real = potentials.dtype.type
    for number in range(len(potentials)):
        row, total = potentials[number], real(0)
        for column in range(len(row)):
            total += row[column] if row[column] > 0 else real(0)
        factor = real(1) / max(total, real(1e-30))
        for column in range(len(row)):
            row[column] = (row[column] if row[column] > 0 else real(0)) * factor + floor
        mass[number] = total


@dataclass(frozen=True)
class Propagation:
    work: Workspace
    problem: Problem
    graphs: Sequence[Adjacency] = ()
    """Those to sum and walk on, in place of the round's joint graph. They know nothing of new rows."""

    def fit(self, trainings: Sequence[TrainingLabels], geometry: Geometry, writer: ArrayWriter) -> list[Potentials]:
        problem, walk = self.problem, Walk.of(self.problem)
        graph = combine(self.work, self.graphs or [geometry.graph], writer)
        diagonal = damped_degrees(graph, walk.damping)
        sides = [self._right_side(training, writer) for training in trainings]
        joined = JoinedRightSide(sides, problem.classes)
        system = laplacian_system(graph, diagonal, joined, len(sides) * problem.classes, walk.tolerance)
        (solution,) = solve(self.work, [system], writer)
        doubt = problem.recipe.propagation.doubt
        own_share = -walk.damping  # a learned row does not vote for itself
        predictor = None if self.graphs else VotePredictor(doubt)
        return [
            Potentials(solution, joined.columns_of(number), side, graph.degrees, own_share, doubt, predictor)
            for number, side in enumerate(sides)
        ]

    def _right_side(self, training: TrainingLabels, writer: ArrayWriter) -> OneHotRightSide:
        mass = training.mass(self.problem.classes)
        if training.shares is not None:  # or a small class would drown the others far around it
            mass /= training.shares * len(mass)
        mass = np.maximum(mass, 1e-9).astype(self.problem.settings.dtype)
        labels, weights = training.by_position(self.problem.dataset.bounds)
        strengths = weights.map(lambda weights, labels: weights / mass[labels], labels)
        return OneHotRightSide.of(self.work, labels, strengths, writer)
