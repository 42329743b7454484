"""Giving the priors more weight in a finished round."""

from functools import partial

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.curriculum.loop import Round
from dist_smmcl.learners.prior_learner import PriorLearner
from dist_smmcl.learners.priors import chunks
from dist_smmcl.learners.problem import Problem
from dist_smmcl.learners.scores import Scores, normalised
from dist_smmcl.linalg.top import top_columns
from dist_smmcl.store import ArrayWriter


def reweighed_round(work: Workspace, problem: Problem, last: Round, extra: float, writer: ArrayWriter) -> Round:
    """Return the round with its probabilities times the priors to the power `extra`."""
    if not extra or problem.priors is None:
        return last
    scores = work.map(partial(_reweigh_block, problem.priors, extra, writer), range(len(last.scores)), last.scores)
    return structs.replace(last, scores=scores)


def reweighed(
    classes: np.ndarray, probabilities: np.ndarray, logs: np.ndarray, extra: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's top classes and probabilities, times the priors to the power `extra`, and with the same sum."""
    logs = np.take_along_axis(logs, classes, 1)
    weighed = normalised(probabilities * np.exp(extra * (logs - logs.max(1, keepdims=True))))
    order, weighed = top_columns(weighed.astype(probabilities.dtype), classes.shape[1])
    return np.take_along_axis(classes, order, 1), weighed * probabilities.sum(1, keepdims=True)


def _reweigh_block(priors: PriorLearner, extra: float, writer: ArrayWriter, block: int, scores: Scores) -> Scores:
    classes, probabilities = scores.classes.get().copy(), scores.probabilities.get().copy()
    score, count = priors.scorer(block), len(priors.taught.get())
    for rows in chunks(len(classes), count):
        score(rows, logs := np.empty((rows.stop - rows.start, count)))
        classes[rows], probabilities[rows] = reweighed(classes[rows], probabilities[rows], logs, extra)
    return Scores(writer.put(classes), writer.put(probabilities))
