"""Features that let a linear classifier bend, and whose mean describes a whole distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dist_smmcl.adapt.affine import Affine
from dist_smmcl.adapt.model import similarities

LANDMARKS, VARIANCE_ROWS = 512, 5000


@dataclass(frozen=True)
class Kernel:
    """Nyström features of a Gaussian kernel, with a total variance of 1 on the source."""

    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, source: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> Kernel:
        drawn = rng.permutation(len(source) + len(target))[:LANDMARKS]
        landmarks = np.vstack([source[drawn[drawn < len(source)]], target[drawn[drawn >= len(source)] - len(source)]])
        gram = similarities(*[landmarks.astype(float)] * 2) + 1e-3 * np.eye(len(landmarks))
        whitening = linalg.solve_triangular(linalg.cholesky(gram), np.eye(len(gram))).astype(source.dtype)
        variance = cls(landmarks, whitening)(source[:: len(source) // VARIANCE_ROWS + 1]).var(0, dtype=float).sum()
        return cls(landmarks, whitening / max(float(variance), 1e-6) ** 0.5)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return similarities(rows, self.landmarks) @ self.whitening

    def beside(self, rows: np.ndarray, mean: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows beside their kernel features, less `mean` or else their own mean, and that mean."""
        features = np.hstack([rows, self(rows)])
        mean = features.mean(0, dtype=float).astype(rows.dtype) if mean is None else mean
        features -= mean
        return features, mean

    def folded(self, classifier: Affine, mean: np.ndarray) -> Affine:
        """Return a classifier of `beside(rows, mean)` as one of the rows beside their plain similarities."""
        linear, curved = np.split(classifier.weights.astype(float), [self.landmarks.shape[1]])
        return Affine(np.vstack([linear, self.whitening @ curved]), classifier(-mean.astype(float)))
