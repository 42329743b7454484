"""The one curriculum loop (Algorithm 2): teach, merge, select, learn, and commit, round after round."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Protocol

import numpy as np
from msgspec import Struct, structs

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.admm import merge
from dist_smmcl.learners.inductive import InductiveModel
from dist_smmcl.learners.scores import Scores, labels_of
from dist_smmcl.store import ArrayWriter, Ref, Vector, fingerprint


class Summary(Struct, frozen=True):
    """What one round did."""

    candidates: int = 0
    admitted: int = 0
    admm_iterations: int = 0
    cg_iterations: int = 0
    admm_settled: list[int] = []
    """How many candidates converged at each iteration."""


class Round(Struct, frozen=True):
    """A checkpoint: all that the next round needs. Round 0 knows only the seeds."""

    number: int
    finished: bool
    scores: list[Scores]
    admitted: Vector
    """The round in which each row was first learned: 0 for a seed, -1 for none yet."""
    opinions: list[Ref]
    """For each block, the weights that Eq. 26 gives the teachers. Empty if the parts keep none."""
    summary: Summary
    inductive_model: InductiveModel | None = None

    @property
    def labels(self) -> Vector:
        return labels_of(self.scores)


@dataclass(frozen=True)
class Assessment:
    """The teachers' verdict on one block."""

    candidates: Ref
    """Positions."""
    difficulty: Callable[[], np.ndarray]
    """Returns R, shape (candidates, teachers); infinite where a teacher abstains."""


@dataclass(frozen=True)
class Curriculum:
    """The merged verdict on all candidates, in order of position."""

    size: int
    unanimous: bool
    """Whether S* has non-zero rows."""
    candidates: Vector
    """Their positions. The other vectors have an entry for each of them."""
    recommendations: Vector
    """The rows of S*, or of S if S* is zero throughout."""
    ease: Vector
    """The norms of those rows."""


@dataclass(frozen=True)
class Selection:
    """The rows that a round admits."""

    size: int
    chosen: Vector
    """A mask of positions."""


class Parts(Protocol):
    """A preset: its teachers, its selection rule, and its learners with their fusion."""

    def begin(self, writer: ArrayWriter) -> Round: ...

    def teach(self, previous: Round, writer: ArrayWriter) -> list[Assessment]: ...

    def select(self, previous: Round, curriculum: Curriculum, writer: ArrayWriter) -> Selection: ...

    def learn(self, previous: Round, curriculum: Curriculum, selected: Selection, writer: ArrayWriter) -> Round: ...


def run_curriculum(work: Workspace, parts: Parts, settings: Settings, key: str) -> tuple[Round, list[Summary]]:
    """Return the last round, and what each round did. Rounds committed under `key` before are not run again."""
    current = work.stage("round 0", fingerprint(key, 0), Round, parts.begin)
    history = [current.summary]
    while not current.finished:
        number = current.number + 1
        current = work.stage(
            f"round {number}", fingerprint(key, number), Round, partial(advance, work, parts, settings, current)
        )
        history.append(current.summary)
    return current, history


def advance(work: Workspace, parts: Parts, settings: Settings, previous: Round, writer: ArrayWriter) -> Round:
    """Run one round."""
    with work.scratch() as scratch:
        curriculum, settled = merge_assessments(work, parts.teach(previous, scratch), settings, scratch)
        if settings.order == "random":
            curriculum = _shuffled(curriculum, [settings.random_state, previous.number])
        selected = parts.select(previous, curriculum, scratch)
        current = parts.learn(previous, curriculum, selected, writer)
    counts = curriculum.size, selected.size, len(settled) - 1, current.summary.cg_iterations
    summary = Summary(*counts, settled)
    return structs.replace(current, summary=summary)


def merge_assessments(
    work: Workspace, assessments: list[Assessment], settings: Settings, writer: ArrayWriter
) -> tuple[Curriculum, list[int]]:
    """Run Algorithm 1 on each block of candidates, and return the curriculum and how many rows stopped when."""

    def merge_block(assessment: Assessment) -> tuple[list[Ref], bool, list[int]]:
        merged = merge(assessment.difficulty(), settings.alpha, settings.beta, settings.gamma, settings.tolerance / 10)
        both = [matrix.astype(settings.dtype) for matrix in (merged.selections, merged.common)]
        return [writer.put(matrix) for matrix in both], bool(both[1].any()), merged.settled.tolist()

    matrices, common, settled = zip(*work.map(merge_block, assessments), strict=True)
    recommendations = Vector([both[any(common)] for both in matrices])
    candidates, stops = (
        Vector([each.candidates for each in assessments]),
        list(map(sum, zip_longest(*settled, fillvalue=0))),
    )
    ease = recommendations.map(lambda rows: np.sqrt(np.einsum("ij,ij->i", rows, rows)))
    return Curriculum(sum(stops), any(common), candidates, recommendations, ease), stops


def _shuffled(curriculum: Curriculum, seed: list[int]) -> Curriculum:
    """Return the curriculum in a random order. As many candidates as before have no ease at all."""

    def shuffle(ease: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([*seed, *candidates[:1].tolist()])
        return rng.permutation(ease > 0) * (1 - rng.random(len(ease)))

    return replace(curriculum, ease=curriculum.ease.map(shuffle, curriculum.candidates))
