"""Scoring a run on labelled rows that it was not shown, and that had no say in its choices."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import make_settings
from dist_smmcl.curriculum import baselines
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.curriculum.methods import METHODS, method_of, run_short
from dist_smmcl.dataset.census import draw
from dist_smmcl.learners.folds import Split, cross_validate, make_folds
from dist_smmcl.learners.fusion import STANDING
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import FEWEST_KEPT
from dist_smmcl.learners.validation import Validation
from dist_smmcl.linalg.kernel_ridge import fit_ridge
from dist_smmcl.linalg.simd import SIMD_WIDTH
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.runs.accuracy import Basis
from dist_smmcl.runs.reweighing import reweighed_round
from dist_smmcl.store import ArrayWriter

CURRICULUM_FOLDS, CURRICULUM_VALUES = 5, 300_000
"""Up to this many rows × classes, each fold runs a curriculum of its own. Beyond, the fusion's folds are used."""
LAPLACE_VALUES = 2_000_000
"""Up to this many rows × classes, or with an audit, Laplace learning is run for comparison."""
NOT_RUN = -2


@dataclass(frozen=True)
class Withheld:
    """What three methods made of labelled rows that they were not shown. Classes are as the problem numbers them."""

    basis: Basis
    positions: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    """The likeliest few of each row, before calibration."""
    laplace: np.ndarray
    supervised: np.ndarray


def is_small(problem: Problem) -> bool:
    return _values(problem) <= CURRICULUM_VALUES


def _values(problem: Problem) -> int:
    """Few classes cost as much as a whole block of a solve's columns."""
    return len(problem.seeds) * max(problem.classes, SIMD_WIDTH)


def on_audit(work: Workspace, problem: Problem, last: Round, audit: np.ndarray) -> Withheld:
    rows = problem.copies.originals_of(audit)
    return _withheld("audit", audit, _verdicts(work, problem, last, rows))


def on_seeds(work: Workspace, problem: Problem, validation: Validation, extra: float = 0.0) -> Withheld | None:
    """`extra` is the weight that the run added to that of the priors."""
    if not len(validation.withheld.get()):
        return None
    small = is_small(problem)
    # Further learners come with many seeds, to which the curriculum adds little, and are slow to fit five times more.
    small &= set(validation.fusion.weights) <= {*STANDING, "harmonic"}
    return (_with_curriculum if small else _before_curriculum)(work, problem, validation, extra)


def _with_curriculum(work: Workspace, problem: Problem, validation: Validation, extra: float) -> Withheld:
    plan, folds = work.plan, make_folds(problem, CURRICULUM_FOLDS)

    def run_fold(split: Split) -> np.ndarray:
        inner = Workspace.inside_task(plan)
        rest = problem.with_seeds(inner, split.seeds)
        last = run_short(inner, rest, validation.without(problem, split.withheld), ArrayWriter())
        return _verdicts(inner, rest, reweighed_round(inner, rest, last, extra, ArrayWriter()), split.withheld)

    verdicts = cross_validate(problem, folds, lambda splits: work.map(run_fold, splits))
    return _withheld("seeds", np.concatenate(folds), verdicts)


def _before_curriculum(work: Workspace, problem: Problem, validation: Validation, extra: float) -> Withheld:
    rows, scores = validation.withheld.get(), {name: each.get() for name, each in validation.scores.items()}
    odd, probabilities = np.arange(len(rows)) % 2 == 1, np.zeros((len(rows), problem.classes), np.float32)
    for half in odd, ~odd:
        fusion = validation.without(problem, rows[half]).fusion
        bias = extra * scores["priors"][half] / fusion.inverse_temperature if extra else 0.0
        probabilities[half] = fusion.probabilities({name: each[half] for name, each in scores.items()}, bias)
    classes, top = top_columns(probabilities, min(FEWEST_KEPT, problem.classes))

    def predict(splits: list[Split]) -> list[np.ndarray]:
        return [_laplace(work, replace(problem, seeds=split.seeds), split.withheld) for split in splits]

    laplace = supervised = np.full(len(rows), NOT_RUN)
    if _values(problem) <= LAPLACE_VALUES:
        laplace = cross_validate(problem, make_folds(problem, problem.recipe.fusion.folds), predict, at_once=1)
    if "ridge" in scores:
        supervised = scores["ridge"].argmax(1)
    return Withheld("seeds before the curriculum", rows, classes[:, 0], top, laplace, supervised)


def _withheld(basis: Basis, positions: np.ndarray, verdicts: np.ndarray) -> Withheld:
    labels, laplace, supervised = verdicts[:, :3].T.astype(int)
    return Withheld(basis, positions, labels, verdicts[:, 3:].astype(np.float32), laplace, supervised)


def _verdicts(work: Workspace, problem: Problem, last: Round, rows: np.ndarray) -> np.ndarray:
    """Return for each row its label, those of Laplace learning and of kernel ridge, and its top probabilities."""
    scores = last.scores
    top = take(work, lambda block: scores[block].probabilities.get()[:, :FEWEST_KEPT], problem.dataset.bounds, rows)
    others = _laplace(work, problem, rows), _supervised(work, problem, rows)
    labels = take(work, last.labels.block, problem.dataset.bounds, rows)
    labels = np.where(labels >= 0, labels, problem.hops.nearest_seed[rows])
    own = problem.real_seeds()[rows]  # an audit row can be a copy of a seed
    return np.column_stack([*(np.where((own < 0) | (each == NOT_RUN), each, own) for each in (labels, *others)), top])


def _laplace(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    if method_of(problem.settings) is METHODS["laplace"]:
        return np.full(len(rows), NOT_RUN)
    settings = structs.replace(problem.settings, tolerance=make_settings(method="laplace").tolerance)
    with work.scratch() as writer:
        last = baselines.propagate(work, replace(problem, settings=settings), baselines.laplace, writer)
        return take(work, last.labels.block, problem.dataset.bounds, rows)


def _supervised(work: Workspace, problem: Problem, rows: np.ndarray) -> np.ndarray:
    if not problem.dataset.names:
        return np.full(len(rows), NOT_RUN)
    recipe, features = problem.recipe.ridge, problem.dataset.features
    seeds = draw(problem.seeds >= 0, problem.keys, recipe.most_seeds)
    points = take(work, lambda block: features[block].get(), problem.dataset.bounds, np.append(seeds, rows))
    ridge = fit_ridge(points[: len(seeds)], problem.seeds[seeds], np.ones(len(seeds)), problem.classes, recipe)
    return ridge(points[len(seeds) :]).argmax(1)
