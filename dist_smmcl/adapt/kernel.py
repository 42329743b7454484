"""Features that let a linear classifier bend, and whose mean describes a whole distribution."""

from dataclasses import dataclass

import numpy as np

from dist_smmcl.adapt.model import GAMMA
from dist_smmcl.config.adaptation_recipe import AdaptationRecipe
from dist_smmcl.linalg.affine import Affine
from dist_smmcl.linalg.nystrom import GaussianKernel, whiten


@dataclass(frozen=True)
class KernelFeatures:
    """Nyström features of a Gaussian kernel, with a total variance of 1 on the source."""

    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(
        cls, source: np.ndarray, target: np.ndarray, recipe: AdaptationRecipe, rng: np.random.Generator
    ) -> KernelFeatures:
        drawn = rng.permutation(len(source) + len(target))[: recipe.landmarks]
        landmarks = np.vstack([source[drawn[drawn < len(source)]], target[drawn[drawn >= len(source)] - len(source)]])
        precise = landmarks.astype(float)
        whitening = GaussianKernel.around(precise, GAMMA).whitening(precise).astype(source.dtype)
        variance = (
            cls(landmarks, whitening)(source[:: len(source) // recipe.variance_rows + 1]).var(0, dtype=float).sum()
        )
        return cls(landmarks, whitening / max(float(variance), 1e-6) ** 0.5)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return whiten(GaussianKernel.around(self.landmarks, GAMMA)(rows), self.whitening)

    def beside(self, rows: np.ndarray, mean: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows beside their kernel features, less `mean` or else their own mean, and that mean."""
        features = np.hstack([rows, self(rows)])
        mean = features.mean(0, dtype=float).astype(rows.dtype) if mean is None else mean
        features -= mean
        return features, mean

    def folded(self, classifier: Affine, mean: np.ndarray) -> Affine:
        """Return a classifier of `beside(rows, mean)` as one of the rows beside their plain kernel values."""
        linear, curved = np.split(classifier.weights.astype(float), [self.landmarks.shape[1]])
        return Affine(np.vstack([linear, self.whitening @ curved]), classifier(-mean.astype(float)))
