"""The one curriculum loop (Algorithm 2): teach, merge, select, learn, and commit, round after round."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Protocol

import numpy as np
from msgspec import Struct, structs

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.admm import merge
from dist_smmcl.learners.inductive import InductiveModel
from dist_smmcl.learners.scores import Scores
from dist_smmcl.store import ArrayWriter, Ref, fingerprint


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
    labels: Ref
    confidence: Ref
    """These two are the first column of the scores, for all rows."""
    admitted: Ref
    """The round in which each row was first learned: 0 for a seed, -1 for none yet."""
    opinions: list[Ref]
    """For each block, the weights that Eq. 26 gives the teachers. Empty if the parts keep none."""
    summary: Summary
    inductive_model: InductiveModel | None = None

    @classmethod
    def of(
        cls,
        work: Workspace,
        number: int,
        scores: list[Scores],
        admitted: np.ndarray,
        cg_iterations: int,
        writer: ArrayWriter,
    ) -> Round:
        """Return a round that is not the last, and has no opinions."""
        firsts = work.map(lambda block: (block.labels(), block.probabilities.get()[:, 0].astype(np.float32)), scores)
        labels, confidence = (writer.put(np.concatenate(column)) for column in zip(*firsts, strict=True))
        return cls(
            number, False, scores, labels, confidence, writer.put(admitted), [], Summary(cg_iterations=cg_iterations)
        )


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

    candidates: np.ndarray
    ease: np.ndarray
    """The row norms of S*, or of S if S* is zero throughout."""
    unanimous: bool
    """Whether S* has non-zero rows."""
    recommendations: list[tuple[Ref, Ref]]
    """For each block, its candidates and their rows of that matrix."""


class Parts(Protocol):
    """A preset: its teachers, its selection rule, and its learners with their fusion."""

    def begin(self, writer: ArrayWriter) -> Round: ...

    def teach(self, previous: Round, writer: ArrayWriter) -> list[Assessment]: ...

    def select(self, previous: Round, curriculum: Curriculum) -> np.ndarray:
        """Return the positions that this round admits."""

    def learn(self, previous: Round, curriculum: Curriculum, selected: np.ndarray, writer: ArrayWriter) -> Round: ...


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
            curriculum.ease[:] = np.random.default_rng([settings.random_state, previous.number]).permutation(
                curriculum.ease
            )
        selected = parts.select(previous, curriculum)
        current = parts.learn(previous, curriculum, selected, writer)
    counts = len(curriculum.candidates), len(selected), len(settled) - 1, current.summary.cg_iterations
    summary = Summary(*counts, settled)
    return structs.replace(current, summary=summary)


def merge_assessments(
    work: Workspace, assessments: list[Assessment], settings: Settings, writer: ArrayWriter
) -> tuple[Curriculum, list[int]]:
    """Run Algorithm 1 on each block of candidates, and return the curriculum and how many rows stopped when."""

    def merge_block(assessment: Assessment) -> tuple[np.ndarray, list[np.ndarray], list[Ref], list[int]]:
        merged = merge(assessment.difficulty(), settings.alpha, settings.beta, settings.gamma, settings.tolerance / 10)
        both = [matrix.astype(settings.dtype) for matrix in (merged.selections, merged.common)]
        norms = [np.linalg.norm(matrix, axis=1) for matrix in both]
        return (
            assessment.candidates.get(),
            norms,
            [writer.put(matrix, cached=False) for matrix in both],
            merged.settled.tolist(),
        )

    candidates, norms, matrices, settled = zip(*work.map(merge_block, assessments), strict=True)
    unanimous = any(common.any() for _, common in norms)
    recommendations = [(each.candidates, both[unanimous]) for each, both in zip(assessments, matrices, strict=True)]
    ease = np.concatenate([both[unanimous] for both in norms])
    stops = list(map(sum, zip_longest(*settled, fillvalue=0)))
    return Curriculum(np.concatenate(candidates), ease, unanimous, recommendations), stops
