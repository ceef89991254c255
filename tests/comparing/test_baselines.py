import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks

import reference
from fastelm._backend.layers import Geometry
from fastelm.baselines import CNNClassifier, MLPClassifier, MLPRegressor
from fastelm.baselines._layers import ACTIVATIONS, Convolution, Dense
from fastelm.baselines._training import Adam, Network, cross_entropy, squared_error

GEOMETRY = Geometry(7, 9, 2, 3, 3, 3, 2, 1)
QUICK = {"max_epochs": 15, "learning_rate": 0.02}


@parametrize_with_checks([MLPClassifier(20, **QUICK), MLPRegressor(20, **QUICK)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", [cross_entropy, squared_error])
@pytest.mark.parametrize(
    "layer", [Convolution(GEOMETRY), *(Dense((126, 2), name) for name in ACTIVATIONS)]
)
def test_gradients_match_finite_differences(rng, layer, loss):
    x = rng.standard_normal((5, 126))
    y = rng.integers(3, size=5) if loss is cross_entropy else rng.random((5, 3))
    network = Network.drawn(layer, 3, rng)
    network.parameters = [np.float64(each) for each in network.parameters]

    def objective():
        squares = sum((weights**2).sum() for weights in network.parameters[::2])
        return loss(network.scores(x), y)[0] + 0.3 / 2 * squares

    gradients = network.gradients(x, y, loss, alpha=0.3)
    for values, gradient in zip(network.parameters, gradients, strict=True):
        for index in np.ndindex(values.shape):
            values[index] += 1e-6
            above = objective()
            values[index] -= 2e-6
            assert (above - objective()) / 2e-6 == pytest.approx(gradient[index], abs=1e-5)
            values[index] += 1e-6


def test_the_convolution_is_an_lrf_elms(rng):
    images, filters = rng.random((4, 7, 9, 2)), rng.standard_normal((3, 3, 3, 2))
    layer = Convolution(GEOMETRY)
    found, _ = layer.forward(images.reshape(4, -1), filters.reshape(3, -1).T, np.zeros(3))
    expected = reference.sqrt_pool(reference.convolve(images, filters), 3, 2, 1)
    assert_allclose(found, np.moveaxis(expected, 3, 1).reshape(4, -1), atol=1e-6)


def test_adam_follows_its_definition(rng):
    values, expected, mean, square = np.zeros((4, 3))
    adam = Adam([values], 0.1)
    for t, gradient in enumerate(rng.standard_normal((20, 3)), 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected -= 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        adam.step([gradient])
    assert_allclose(values, expected)


def test_early_stopping_restores_the_best_epoch(rng):
    X, y = rng.random((200, 20)), rng.random(200)
    model = MLPRegressor(random_state=0).fit(X, y)
    best = np.argmin(model.validation_losses_) + 1
    assert model.n_iter_ == best + 3
    assert_array_equal(
        model.predict(X), MLPRegressor(max_epochs=best, random_state=0).fit(X, y).predict(X)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_as_accurate_as_scikit_learn():
    X, y = make_friedman1(2000, noise=0.5, random_state=0)
    X, y = (X - X.mean(0)) / X.std(0), (y - y.mean()) / y.std()
    shared = {"alpha": 0.01, "batch_size": 32, "random_state": 0}
    ours = MLPRegressor(max_epochs=40, patience=None, **shared)
    theirs = neural_network.MLPRegressor(max_iter=40, tol=0, **shared)
    scores = [m.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) for m in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=0.015)


def test_the_cnn_learns_and_refuses_other_sizes(digits):
    X, X_test, y, y_test = digits
    model = CNNClassifier(filter_size=3, pool_size=2, pool_stride=1, random_state=0, **QUICK)
    assert model.fit(X.reshape(-1, 8, 8), y).score(X_test.reshape(-1, 8, 8), y_test) > 0.94
    with pytest.raises(ValueError, match=r"shape \(8, 9\)"):
        model.predict(np.zeros((1, 8, 9)))
    with pytest.raises(ValueError, match="must hold images"):
        model.fit(X, y)
    assert model.score(X_test.reshape(-1, 8, 8), y_test) > 0.94


@pytest.mark.parametrize(
    "params", [{"patience": 0}, {"alpha": -1}, {"activation": "sine"}, {"validation_fraction": 1}]
)
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        MLPRegressor(**params).fit([[0], [1]], [0, 1])
