"""Neurons that the data places and refines, and inputs with heavy tails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge

import fastelm
from fastelm import ELMClassifier, ELMRegressor, RandomFeatures


def error(model, X, y):
    """Of the later half of the rows, in deviations, after a fit to the earlier half."""
    half = len(y) // 2
    model.set_params(random_state=0).fit(X[:half], y[:half])
    return np.sqrt(np.mean((model.predict(X[half:]) - y[half:]) ** 2)) / y[half:].std()


def test_anchored_neurons_bend_near_a_row_but_not_at_it(device, rng):
    X = rng.random((50, 6)) * [1, 10, 100, 1, 1, 1]
    features = RandomFeatures(40, init="anchored", activation="tanh", random_state=0).fit_transform(
        X
    )
    nearest = np.abs(features).min(axis=0)
    assert nearest.max() < 0.3
    assert np.median(nearest) > 1e-3
    assert features.std(axis=0).min() > 0.05


def test_pairs_span_rows_of_different_classes(device, rng):
    X = rng.random((60, 3))
    y = X[:, 0] > 0.5
    model = ELMClassifier(100, init="pairs", activation="tanh", random_state=0).fit(X, y)
    features = model.features_.transform(X)
    starts, ends = (np.abs(features - np.tanh(end)).argmin(axis=0) for end in (-1, 1))
    assert_allclose(features[ends, range(100)], np.tanh(1), atol=1e-4)
    assert np.mean(y[starts] != y[ends]) > 0.95


def test_refining_finds_the_columns_that_matter(device):
    X, y = make_friedman1(2000, 40, noise=0.1, random_state=1)
    plain, refined = (error(ELMRegressor(400, n_refine=rounds), X, y) for rounds in (0, 3))
    assert refined < plain / 2


def test_refining_finds_an_oblique_direction(device, rng):
    X = rng.standard_normal((2000, 12))
    y = np.abs(X.sum(axis=1)) + 0.05 * rng.standard_normal(2000)
    plain, refined = (error(ELMRegressor(100, n_refine=rounds), X, y) for rounds in (0, 3))
    assert refined < plain / 2


def test_heavy_tails_do_not_hurt(device, rng):
    z = rng.standard_normal((2000, 4))
    y = np.sin(2 * z[:, 0]) + z[:, 1] * z[:, 2] / 2 + 0.1 * rng.standard_normal(2000)
    X = np.sinh(3 * z) / 3
    plain, robust = (error(ELMRegressor(200, scale=scale), X, y) for scale in (True, "robust"))
    assert robust < min(0.7 * plain, 0.6)


def test_tails_stay_where_the_target_is_linear_in_them(device, rng):
    X = np.exp(1.5 * rng.standard_normal((1200, 3)))
    y = X @ [1, 2, 3] + 0.1 * rng.standard_normal(1200)
    assert error(ELMRegressor(100, scale="robust", n_refine=1), X, y) < 0.05


def test_a_refined_model_is_ridge_on_its_features_and_is_saved_whole(device, rng, tmp_path):
    X = rng.standard_cauchy((400, 5))
    y, weights = np.tanh(X[:, 0]) + np.tanh(X[:, 1]), rng.random(400)
    X[::7, 2] = np.nan
    model = fastelm.fit(X, y, sample_weight=weights, n_neurons=60, alpha=0.01, random_state=0)
    assert model._fitted().encoding.tails
    ridge = Ridge(model.alpha_).fit(model.features_.transform(X), y, weights)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-6)
    model.save(tmp_path / "model.npz")
    assert_array_equal(fastelm.load(tmp_path / "model.npz").predict(X), model.predict(X))


def test_tails_of_gpu_arrays(cupy, rng):
    X = rng.standard_cauchy((200, 3))
    model = ELMRegressor(20, scale="robust", random_state=0).fit(X, np.tanh(X[:, 0]))
    assert_allclose(model.predict(cupy.asarray(X)).get(), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("params", [{"n_refine": 2}, {"init": "pairs"}])
def test_a_stream_says_what_needs_a_second_pass(rng, params):
    X = rng.random((300, 3))
    y = X[:, 0] > 0.5
    model = ELMClassifier(30, **params)
    with pytest.raises(ValueError, match="second pass"):
        model.partial_fit(X, y)
    assert model.fit(X[:100], y[:100]).partial_fit(X[100:], y[100:]).score(X, y) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (4, 1), (30, 2), (5, 400)])
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.filterwarnings("ignore:The features are constant")
def test_the_recipe_takes_tiny_and_constant_tables(rng, shape, task, constant):
    X, y = np.ones(shape) if constant else rng.random(shape), np.arange(shape[0]) % 2
    assert_allclose(fastelm.fit(X, 0 * y + 7, task=task).predict(X), 7)
    predicted = fastelm.fit(X, 100 + y, task=task, random_state=0).predict(X)
    if task == "classification":
        assert set(predicted) <= set(100 + y)
    elif constant:
        assert_allclose(predicted, 100 + y.mean())
    else:  # a ridge fit keeps the mean, and is no farther from its targets than the mean is
        assert predicted.mean() == pytest.approx(100 + y.mean())
        assert np.std(predicted - y) <= y.std() + 1e-9


@pytest.mark.parametrize("y", [lambda x: x > 0.5, lambda x: np.where(x > 0.5, "a", "b"), np.sqrt])
def test_a_transformer_draws_pairs_from_its_targets(rng, y):
    X = rng.random((60, 3))
    kind = ELMRegressor if y is np.sqrt else ELMClassifier
    model = kind(30, init="pairs", random_state=0).fit(X, y(X[:, 0]))
    transformer = RandomFeatures(30, init="pairs", random_state=0)
    assert_allclose(transformer.fit_transform(X, y(X[:, 0])), model.features_.transform(X))
    with pytest.raises(ValueError, match="needs y"):
        transformer.fit(X)


@pytest.mark.parametrize("init", ["uniform", "orthogonal", "pairs"])
def test_refining_keeps_the_kind_of_neuron(init):
    X, y = make_friedman1(2000, 40, noise=0.1, random_state=1)
    plain, refined = (ELMRegressor(400, init=init, n_refine=rounds) for rounds in (0, 3))
    assert error(refined, X, y) < 0.7 * error(plain, X, y)
    assert refined._fitted().features.blocks[0].layer.weights.all()  # none is sparse
