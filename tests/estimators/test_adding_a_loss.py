"""A loss is one class and one line, as CONTRIBUTING.md says."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastelm
from fastelm._solvers.losses.functions import LOSSES, Loss


class HuberLoss(Loss):
    name = "huber"
    tasks = ("regression",)

    def evaluate(self, scores, targets):
        errors = scores - targets
        slopes = errors.clip(-1, 1)
        return slopes * (errors - slopes / 2), targets + slopes


@pytest.fixture
def spoilt(monkeypatch, rng):
    """Register the loss, and return X, a y of which a tenth is far too high, and the true y."""
    monkeypatch.setitem(LOSSES, HuberLoss.name, HuberLoss)
    X = rng.standard_normal((3000, 3))
    truth = 2 * X[:, 0] + np.abs(X[:, 1])
    return X, truth + 20 * (rng.random(3000) < 0.1), truth


def error(model, X, truth):
    return np.abs(model.predict(X) - truth).mean()


def test_one_solve_minimises_it(spoilt):
    X, y, truth = spoilt
    squared, huber = (
        fastelm.ELMRegressor(50, loss=loss, random_state=0).fit(X, y)
        for loss in ("squared", "huber")
    )
    assert error(huber, X, truth) < error(squared, X, truth) / 4


def test_a_staged_model_is_fitted_saved_and_updated_under_it(spoilt, tmp_path):
    X, y, truth = spoilt
    model = fastelm.fit(X[:2000], y[:2000], loss="huber", random_state=0)
    squared = fastelm.fit(X[:2000], y[:2000], random_state=0)
    model.save(tmp_path / "model.npz", statistics=True)
    loaded = fastelm.load(tmp_path / "model.npz")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.partial_fit(X[2000:], y[2000:]).loss_ == "huber"
    assert error(loaded, X, truth) < error(squared, X, truth) / 2


def test_a_classifier_refuses_it(spoilt):
    X, y, _ = spoilt
    with pytest.raises(ValueError, match="loss"):
        fastelm.ELMClassifier(loss="huber").fit(X, y > 0)
