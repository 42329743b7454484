"""The parts of `preset="paper"`: the published method, with the least that makes it well defined."""

from dataclasses import replace
from math import ceil

import numpy as np

from dist_smmcl.cluster.blocks import gathered, spans, stored, summed
from dist_smmcl.cluster.solve import solve
from dist_smmcl.cluster.system import Tall
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Assessment, Curriculum, Round, Selection, Summary
from dist_smmcl.curriculum.paper_teacher import PaperTeacher
from dist_smmcl.errors import ConvergenceError
from dist_smmcl.graph.halos import Neighbourhood, with_neighbours
from dist_smmcl.graph.laplacian import laplacian_system, rough_tolerance
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import Scores, kept_classes, labels_of, normalised
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter, Ref, Vector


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
        return self._round(0, blocks, problem.cut(np.full(problem.dataset.size, -1, np.int32)), 0, writer)

    def teach(self, previous: Round, writer: ArrayWriter) -> list[Assessment]:
        """Assess the unlearned rows that have a learned neighbour in any view."""
        work, graphs, blocks = self.work, self.problem.graphs.views, self.spans

        def candidates_in(block: int, learned: Neighbourhood) -> np.ndarray:
            reached = np.zeros(blocks[block].stop - blocks[block].start, bool)
            for graph in graphs:
                edges = graph.weights[block].get().tocoo()
                reached[edges.row[learned.values[learned.numbers(edges.col)]]] = True
            return reached & (admitted.block(block) < 0)

        admitted, labels = previous.admitted, gathered(work, previous.labels)
        candidates = np.concatenate(with_neighbours(work, graphs, admitted.map(lambda own: own >= 0), candidates_in))
        difficulty = np.stack([teacher.difficulty(labels, candidates) for teacher in self.teachers], 1)
        positions = [np.flatnonzero(candidates[rows]) + rows.start for rows in blocks]
        return [Assessment(writer.put(rows), writer.put(difficulty[rows]).get) for rows in positions]

    def select(self, previous: Round, curriculum: Curriculum, writer: ArrayWriter) -> Selection:
        """Take the non-zero rows of S*. If there are none, take the easiest candidates, ties by row number."""
        dataset, recipe = self.problem.dataset, self.problem.recipe.curriculum
        candidates, ease = (gathered(self.work, each) for each in (curriculum.candidates, curriculum.ease))
        chosen = np.zeros(dataset.size, bool)
        if curriculum.unanimous:
            chosen[candidates[ease > 0]] = True
        else:
            count = ceil(max(recipe.easiest_share * len(candidates), recipe.least_share_of_rows * dataset.size))
            chosen[candidates[np.lexsort((dataset.rows()[candidates], -ease))[:count]]] = True
        return Selection(int(chosen.sum()), stored(self.work, self.problem.cut(chosen), writer))

    def learn(self, previous: Round, curriculum: Curriculum, selected: Selection, writer: ArrayWriter) -> Round:
        """Solve (L_QQ + θ·I_L) F = θ·[F̃; 0] in each view (Eq. 25), and fuse the selected rows (Eqs. 26–27)."""
        problem, settings, blocks, kept = self.problem, self.problem.settings, self.spans, self.kept
        classes, admitted, theta = problem.classes, previous.admitted, settings.theta
        # Once rows keep only their likeliest classes, F̃ itself is rough.
        tolerance = settings.tolerance if kept == classes else rough_tolerance(settings)

        def right_block(scores: Scores) -> list[Ref]:
            return Tall.cut(scores.dense(classes), scratch)  # the factor θ drops out when rows are normalised

        def diagonal(degrees: np.ndarray, admitted: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            return np.where(admitted >= 0, degrees + theta, degrees * chosen)

        def fuse_block(block: int) -> tuple[Scores, Ref]:
            candidates, recommendations = curriculum.candidates.block(block), curriculum.recommendations.block(block)
            chosen = selected.chosen.block(block)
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
                own = graph.degrees.map(diagonal, admitted, selected.chosen)
                system = laplacian_system(graph, own, right_side, classes, tolerance)
                # This leaves δ⁻¹B out of F. It is zero on the selected rows, and with a large θ it would dwarf them.
                systems.append(replace(system, power=1))
            solutions = solve(self.work, systems, scratch)
            fused = self.work.map(fuse_block, range(len(blocks)))
        current = self._round(previous.number + 1, fused, admitted, max(each.iterations for each in solutions), writer)
        if not summed(self.work, current.admitted.map(lambda now, before: (now != before).sum(), admitted)):
            raise ConvergenceError("no label reached the rows that the teachers selected; lower `tolerance`")
        return current

    def _round(
        self, number: int, blocks: list[tuple[Scores, Ref]], admitted: Vector, iterations: int, writer: ArrayWriter
    ) -> Round:
        scores, weights = (list(column) for column in zip(*blocks, strict=True))
        # A selected row on which every learner abstained has no label yet, and stays a candidate.
        learned = admitted.map(lambda own, labels: np.where((own < 0) & (labels >= 0), number, own), labels_of(scores))
        admitted, nearest_seed = stored(self.work, learned, writer), self.problem.cut(self.problem.hops.nearest_seed)
        waiting = summed(self.work, admitted.map(lambda own, seed: ((own < 0) & (seed >= 0)).sum(), nearest_seed))
        return Round(number, not waiting, scores, admitted, weights, Summary(cg_iterations=iterations))


def fuse(views: np.ndarray, recommendations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fused scores and the weights ω, from `views` (rows, views, classes) and the rows of S*.

    A learner with no mass on a row abstains. If all the recommended ones do, the others weigh alike.
    """
    voting = views.any(2).astype(views.dtype)
    weights = recommendations * voting
    weights = normalised(np.where(weights.any(1, keepdims=True), weights, voting))
    return np.einsum("iv,ivc->ic", weights, views), weights
