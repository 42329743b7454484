"""What SMMCL and GSL share, against scikit-learn and plain formulas."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics.pairwise import rbf_kernel

from dist_smmcl.linalg.class_shares import ShareCorrection
from dist_smmcl.linalg.lda import LDA, Moments
from dist_smmcl.linalg.nystrom import GaussianKernel, whiten
from dist_smmcl.linalg.stacking import Stacker
from tests.cases import blobs

(POINTS,), LABELS = blobs(300, 3, (4,))


def test_nystrom_features_reproduce_the_kernel():
    kernel = GaussianKernel.around(POINTS[:200], 0.1)
    np.testing.assert_allclose(kernel(POINTS), rbf_kernel(POINTS, POINTS[:200], 0.1), atol=1e-12)
    features = whiten(kernel(POINTS), kernel.whitening(POINTS[:200]))
    assert np.abs(features @ features.T - rbf_kernel(POINTS, gamma=0.1)).mean() < 1e-3


def test_lda_from_added_moments_is_scikit_learns():
    first, second = (Moments.of(POINTS[rows], LABELS[rows], np.ones(150), 3) for rows in (np.s_[:150], np.s_[150:]))
    weights, bias = LDA.fit(first + second, 0, 0).classifier()
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(POINTS, LABELS).predict_log_proba(POINTS)
    np.testing.assert_allclose(log_softmax(POINTS @ weights + bias, 1), expected, atol=1e-8)


def test_the_stackers_loss_and_gradient():
    scores, offset = np.random.default_rng(0).normal(size=(2, 300, 3)), np.log([0.2, 0.3, 0.5])

    def loss(weights):
        return -np.vdot(log_softmax(np.tensordot(weights, scores, 1) + offset, 1), 0.9 * np.eye(3)[LABELS] + 0.1 / 3)

    value, gradient = Stacker(scores, LABELS, offset, 0.1).loss(np.array([0.5, 2.0]))
    assert value == pytest.approx(loss([0.5, 2.0]))
    np.testing.assert_allclose(gradient, approx_fprime([0.5, 2.0], loss), rtol=1e-4)


def test_em_finds_the_shares_of_a_mixture():
    rng = np.random.default_rng(0)
    values = rng.normal(size=5000) + 2 * (rng.random(5000) < 0.8)
    likelihoods = np.exp(-np.square(values[:, None] - [0, 2]) / 2)
    np.testing.assert_allclose(
        ShareCorrection(likelihoods, np.full(2, 0.5), np.ones(5000)).estimated(1, 50), [0.2, 0.8], atol=0.02
    )
