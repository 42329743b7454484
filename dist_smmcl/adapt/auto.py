"""The `auto` preset: find out how the domains differ, and adapt only to that. It is fitted on their samples."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dist_smmcl.adapt.calibration import sharpness_for
from dist_smmcl.adapt.domain import Drawn, draw_evenly
from dist_smmcl.adapt.model import Adaptation, similarities
from dist_smmcl.adapt.ridge import Affine, class_means, fit_supervised
from dist_smmcl.adapt.scaling import fit_scalings
from dist_smmcl.adapt.self_training import SelfTraining
from dist_smmcl.adapt.shift import Gap, share_bias, shares_explain
from dist_smmcl.settings import Settings
from dist_smmcl.store import Shelf

LANDMARKS = 512
GAP_ROWS = 5000


@dataclass(frozen=True)
class Kernel:
    """Nyström features of a Gaussian kernel, with a total variance of 1 on the source."""

    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, source: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> "Kernel":
        drawn = rng.permutation(len(source) + len(target))[:LANDMARKS]
        landmarks = np.vstack([source[drawn[drawn < len(source)]], target[drawn[drawn >= len(source)] - len(source)]])
        gram = similarities(*[landmarks.astype(float)] * 2) + 1e-3 * np.eye(len(landmarks))
        whitening = linalg.solve_triangular(linalg.cholesky(gram), np.eye(len(gram))).astype(source.dtype)
        variance = cls(landmarks, whitening)(source[:: len(source) // GAP_ROWS + 1]).var(0, dtype=float).sum()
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


def fit_auto(source: Drawn, labels: np.ndarray, target: Drawn, settings: Settings, shelf: Shelf) -> Adaptation:
    """`labels` are those of the source's sample."""
    rng, shares = np.random.default_rng(settings.random_state), np.bincount(labels) / len(labels)
    shared, own = fit_scalings(source, target, settings, shelf)
    known, unaligned, aligned = source.scaled(shared), target.scaled(shared), target.scaled(own)

    kernels = [Kernel.fit(known, rows, rng) for rows in (unaligned, aligned)]
    some, others = draw_evenly(labels, GAP_ROWS, rng), rng.permutation(len(aligned))[:GAP_ROWS]
    before, after = (
        Gap.between(kernel(known[some]), labels[some], kernel(rows[others]))
        for kernel, rows in zip(kernels, (unaligned, aligned), strict=True)
    )
    is_shifted = before.calls_for(after)
    kernel = kernels[is_shifted]
    known, mean = kernel.beside(known)
    supervised = fit_supervised(known, labels)
    as_they_are = supervised(kernel.beside(unaligned, mean)[0])

    if not is_shifted:
        approach = "the domains differ in class shares at most, so only those were estimated"
        classifier, sharpness = supervised.plus(share_bias(as_they_are, shares)), 1.0
    else:
        aligned, mean = kernel.beside(aligned)
        centred = supervised(aligned)
        bias = share_bias(centred, shares, class_means(known, labels) @ supervised.weights)
        if shares_explain(as_they_are.argmax(1), centred.argmax(1), (centred + bias).argmax(1), shares):
            approach = "the domains were aligned, allowing for very different class shares"
            classifier, sharpness = supervised.plus(bias), 1.0
        else:
            training = SelfTraining(known, labels, aligned)
            free, carried = training.run(with_transport=False), training.run(with_transport=True)
            best = carried if carried.source_loss < free.source_loss else free
            approach = (
                f"the domains were aligned, then self-trained {'with' if best is carried else 'without'} transport"
            )
            classifier = best.classifier
            sharpness = sharpness_for(classifier(aligned), centred + np.log(shares))

    final = kernel.folded(classifier, mean)
    landmarks, weights, offsets = map(shelf.put, (kernel.landmarks, final.weights, final.bias))
    return Adaptation(own if is_shifted else shared, landmarks, weights, offsets, sharpness, approach)
