"""The default's last learners and their fusion, in the form that labels rows which were not in the run."""

import numpy as np
from msgspec import Struct

from dist_smmcl.learners.ensemble import DOUBT
from dist_smmcl.learners.fusion import softmax
from dist_smmcl.learners.kernel_ridge import StoredRidge
from dist_smmcl.store import Ref


class InductiveModel(Struct, frozen=True):
    ridge: StoredRidge
    ridge_weight: float
    graph_weight: float
    bias: Ref
    inverse_temperature: float
    classes: Ref | None = None
    """The run's number for each class, once there is a run."""

    def fuse(self, points: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """Return probabilities. The `votes` of a row's neighbours, which sum to 1, stand in for the graph's learner."""
        taught = slice(None) if self.classes is None else self.classes.get()
        fused = self.ridge_weight * self.ridge.get()(points) + self.bias.get()
        fused += self.graph_weight * np.log(votes[:, taught] + DOUBT / fused.shape[1])
        probabilities = np.zeros_like(votes)
        probabilities[:, taught] = softmax(self.inverse_temperature * fused) * votes.any(1, keepdims=True)
        return probabilities
