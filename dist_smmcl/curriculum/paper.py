"""The parts of `preset="paper"`: the published method, with the least that makes it well defined."""

from dataclasses import replace
from math import ceil

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import spans
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.system import Tall
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Assessment, Curriculum, Round
from dist_smmcl.curriculum.paper_teacher import PaperTeacher
from dist_smmcl.errors import ConvergenceError
from dist_smmcl.graph.laplacian import laplacian_system, rough_tolerance
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import Scores, kept_classes, normalised
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter, Ref


class PaperParts:
    def __init__(self, work: Workspace, problem: Problem) -> None:
        self.work, self.problem, self.spans = work, problem, spans(problem.dataset.bounds)
        self.kept = kept_classes(problem.dataset.size, problem.classes)
        self.teachers = [PaperTeacher(work, graph, problem.classes, problem.settings) for graph in problem.graphs.views]

    def begin(self, writer: ArrayWriter) -> Round:
        problem, kept = self.problem, self.kept
        classes, views, dtype = problem.classes, len(problem.graphs.views), problem.settings.dtype

        def seed_block(seeds: np.ndarray) -> tuple[Scores, Ref]:
            weights = np.zeros((len(seeds), views), dtype)
            present, rows = np.unique(seeds, return_inverse=True)
            table = top_columns((present[:, None] == np.arange(classes)).astype(dtype), kept)
            return Scores(*(writer.put(each[rows]) for each in table)), writer.put(weights)

        blocks = self.work.map(seed_block, [problem.seeds[rows] for rows in self.spans])
        return self._round(0, blocks, np.full(problem.dataset.size, -1, np.int32), 0, writer)

    def teach(self, previous: Round, writer: ArrayWriter) -> list[Assessment]:
        """Assess the unlearned rows that have a learned neighbour in any view."""
        graphs, admitted, blocks = self.problem.graphs.views, previous.admitted, self.spans

        def candidates_in(block: int) -> np.ndarray:
            learned = admitted.get() >= 0
            return (sum(graph.weights[block].get() @ learned for graph in graphs) > 0) & ~learned[blocks[block]]

        candidates = np.concatenate(self.work.map(candidates_in, range(len(blocks))))
        difficulty = np.stack([teacher.difficulty(previous.labels.get(), candidates) for teacher in self.teachers], 1)
        positions = [np.flatnonzero(candidates[rows]) + rows.start for rows in blocks]
        return [Assessment(writer.put(rows), writer.put(difficulty[rows]).get) for rows in positions]

    def select(self, previous: Round, curriculum: Curriculum) -> np.ndarray:
        """Take the non-zero rows of S*. If there are none, take the easiest candidates, ties by row number."""
        candidates, dataset = curriculum.candidates, self.problem.dataset
        if curriculum.unanimous:
            return candidates[curriculum.ease > 0]
        recipe = self.problem.recipe.curriculum
        count = ceil(max(recipe.easiest_share * len(candidates), recipe.least_share_of_rows * dataset.size))
        return candidates[np.lexsort((dataset.rows()[candidates], -curriculum.ease))[:count]]

    def learn(self, previous: Round, curriculum: Curriculum, selected: np.ndarray, writer: ArrayWriter) -> Round:
        """Solve (L_QQ + θ·I_L) F = θ·[F̃; 0] in each view (Eq. 25), and fuse the selected rows (Eqs. 26–27)."""
        problem, settings, blocks, kept = self.problem, self.problem.settings, self.spans, self.kept
        classes, admitted = problem.classes, previous.admitted.get()
        chosen = np.zeros(len(admitted), bool)
        chosen[selected] = True
        # Once rows keep only their likeliest classes, F̃ itself is rough.
        tolerance = settings.tolerance if kept == classes else rough_tolerance(settings)

        def right_block(scores: Scores) -> list[Ref]:
            return Tall.cut(scores.dense(classes), scratch)  # the factor θ drops out when rows are normalised

        def fuse_block(block: int, chosen: np.ndarray) -> tuple[Scores, Ref]:
            candidates, recommendations = (ref.get() for ref in curriculum.recommendations[block])
            rows = np.flatnonzero(chosen)
            before = previous.scores[block].classes, previous.scores[block].probabilities, previous.opinions[block]
            likeliest, probabilities, weights = (ref.get().copy() for ref in before)
            views = np.stack([normalised(solution.block(block, rows)) for solution in solutions], 1)
            scores, weights[rows] = fuse(views, recommendations[chosen[candidates - blocks[block].start]])
            likeliest[rows], probabilities[rows] = top_columns(scores, kept)
            return Scores(writer.put(likeliest), writer.put(probabilities)), writer.put(weights)

        with self.work.scratch() as scratch:
            right_side, systems = Tall.of(self.work.map(right_block, previous.scores)), []
            for graph in problem.graphs.views:
                diagonal = np.where(admitted >= 0, graph.degrees.get() + settings.theta, graph.degrees.get() * chosen)
                system = laplacian_system(graph, diagonal, right_side, classes, tolerance, scratch)
                # This leaves δ⁻¹B out of F. It is zero on the selected rows, and with a large θ it would dwarf them.
                systems.append(replace(system, power=1))
            solutions = solve(self.work, systems, scratch)
            fused = self.work.map(fuse_block, range(len(blocks)), [chosen[rows] for rows in blocks])
        current = self._round(previous.number + 1, fused, admitted, max(each.iterations for each in solutions), writer)
        if np.array_equal(current.admitted.get(), admitted):
            raise ConvergenceError("no label reached the rows that the teachers selected; lower `tolerance`")
        return current

    def _round(
        self, number: int, blocks: list[tuple[Scores, Ref]], admitted: np.ndarray, iterations: int, writer: ArrayWriter
    ) -> Round:
        scores, weights = (list(column) for column in zip(*blocks, strict=True))
        current = Round.of(self.work, number, scores, admitted, iterations, writer)
        # A selected row on which every learner abstained has no label yet, and stays a candidate.
        admitted = np.where((admitted < 0) & (current.labels.get() >= 0), number, admitted)
        finished = bool((admitted[self.problem.hops.nearest_seed >= 0] >= 0).all())
        return structs.replace(current, finished=finished, admitted=writer.put(admitted), opinions=weights)


def fuse(views: np.ndarray, recommendations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fused scores and the weights ω, from `views` (rows, views, classes) and the rows of S*.

    A learner with no mass on a row abstains. If all the recommended ones do, the others weigh alike.
    """
    voting = views.any(2).astype(views.dtype)
    weights = recommendations * voting
    weights = normalised(np.where(weights.any(1, keepdims=True), weights, voting))
    return np.einsum("iv,ivc->ic", weights, views), weights
