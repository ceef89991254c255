import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification, make_multilabel_classification

import reference
from fastelm import ELMClassifier, ELMRegressor


@pytest.mark.parametrize("solver", ["cholesky", "dual", "qr", "svd"])
@pytest.mark.parametrize("n_neurons", [10, 60, 400])
def test_scores_are_those_of_literal_refits(device, rng, solver, n_neurons):
    X, y, weights = rng.random((25, 3)), rng.random(25), rng.random(25)
    model = ELMRegressor(n_neurons, alpha=0.3, solver=solver, random_state=0).fit(X, y, weights)
    expected = reference.leave_one_out(model.features_.transform(X), y, 0.3, weights)
    held = model._fitted().solution.out_of_sample
    assert_allclose(held.scores - held.targets, expected - y[:, None], atol=1e-9)


def calibration_error(probabilities, outcomes):
    bins = np.minimum((probabilities * 10).astype(int), 9)
    return np.abs(np.bincount(bins, probabilities - outcomes)).sum() / len(outcomes)


@pytest.mark.parametrize(
    ("rows", "classes", "params"),
    [
        (800, 2, {"n_neurons": 1500, "alpha": 1}),  # nearly interpolates its training rows
        (2000, 4, {"n_neurons": 1000}),
        (20_000, 4, {"n_neurons": 1000}),
    ],
)
@pytest.mark.too_large_to_emulate
def test_probabilities_are_calibrated(device, rows, classes, params):
    X, y = make_classification(
        rows + 10_000, 12, n_informative=8, n_classes=classes, flip_y=0.1, random_state=0
    )
    model = ELMClassifier(random_state=0, **params).fit(X[:rows], y[:rows])
    probabilities = model.predict_proba(X[rows:])
    right = model.predict(X[rows:]) == y[rows:]
    assert calibration_error(probabilities.max(axis=1), right) < 0.04


@pytest.mark.too_large_to_emulate
def test_multilabel_probabilities_are_calibrated(device):
    X, Y = make_multilabel_classification(6000, random_state=0)
    probabilities = ELMClassifier(random_state=0).fit(X[:2000], Y[:2000]).predict_proba(X[2000:])
    assert calibration_error(probabilities.ravel(), Y[2000:].ravel()) < 0.02
