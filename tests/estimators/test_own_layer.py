import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastelm
from fastelm import ELMRegressor, RandomFeatures, kernels


def test_the_textbook_elm_on_given_weights(device, rng):
    X, y = rng.standard_normal((200, 6)), rng.standard_normal(200)
    weights, bias = rng.uniform(-1, 1, (6, 30)), rng.random(30)
    textbook = {"activation": "tanh", "alpha": 0, "fit_intercept": False, "precision": "float64"}
    model = clone(ELMRegressor(init=(weights, bias), **textbook)).fit(X, y)
    H = np.tanh(X @ weights + bias)
    model.save(file := io.BytesIO())
    assert_allclose(
        fastelm.load(io.BytesIO(file.getvalue())).coef_, np.linalg.pinv(H) @ y, atol=1e-7
    )
    assert_array_equal(model.hidden_weights_, weights)


@pytest.mark.parametrize(
    ("n_inputs", "precision", "tolerance"), [(5, "float64", 1e-9), (200, "int8", 0.1)]
)
def test_the_hidden_layer_can_be_read_and_given_back(rng, n_inputs, precision, tolerance):
    X = 100 * rng.standard_normal((300, n_inputs)) + 7
    drawn = RandomFeatures(70, precision=precision).fit(X)
    layer = drawn.hidden_weights_, drawn.hidden_bias_
    expected = np.maximum(X @ layer[0] + layer[1], 0)
    assert_allclose(drawn.transform(X), expected, atol=tolerance)
    assert_allclose(RandomFeatures(init=layer).fit_transform(X), expected, atol=1e-9)


def test_a_model_that_grows_keeps_the_given_neurons(rng):
    X, weights = rng.standard_normal((2000, 4)), rng.standard_normal((4, 9))
    model = fastelm.fit(X, X[:, 0] * X[:, 1] + 0.1 * rng.standard_normal(2000), init=(weights, 0.5))
    assert_array_equal(model.hidden_weights_, weights)
    assert model.score(X, X[:, 0] * X[:, 1]) > 0.8


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"init": (np.ones((4, 5)), np.ones(5))}, "4 inputs, but X gives 3"),
        ({"init": (np.ones((3, 5)), np.ones(3))}, "bias of"),
        ({"init": (np.ones((3, 5)), np.nan)}, "not finite"),
        ({"init": (np.ones((3, 5)) * 1j, 0)}, "real numbers"),
        ({"init": (np.ones((3, 5)),)}, "a pair"),
        ({"init": np.ones((3, 5))}, "init must be"),
        ({"init": (np.ones((3, 5)), 0), "n_neurons": 6}, "n_neurons is 6"),
        ({"init": (np.ones((3, 5)), 0), "weight_scale": 2}, "weight_scale"),
    ],
)
def test_a_bad_layer_is_named(rng, params, cause):
    with pytest.raises(ValueError, match=cause):
        ELMRegressor(**params).fit(rng.random((20, 3)), rng.random(20))


def test_no_weights_are_given_for_encoded_columns(rng):
    X = pd.DataFrame({"a": rng.random(40), "b": ["x", "y"] * 20})
    assert not hasattr(ELMRegressor(5).fit(X, X.a), "hidden_weights_")


def test_the_identity_activation(instruction_set, rng):
    X, weights = rng.standard_normal((9, 5)), rng.standard_normal((5, 70))
    assert_allclose(kernels.project(X, weights, 2, activation="identity"), X @ weights + 2)
