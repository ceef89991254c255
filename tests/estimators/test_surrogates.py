import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastelm
from fastelm import CascadeELMRegressor, ELMRegressor


def test_a_function_with_no_noise_is_fitted_to_many_digits(rng):
    X = rng.uniform(-1, 1, (3000, 2))
    y = np.sin(3 * X[:, 0]) * np.exp(X[:, 1])
    model = fastelm.fit(X[:2000], y[:2000], random_state=0)
    assert np.abs(model.predict(X[2000:]) - y[2000:]).mean() < 1e-9
    assert_allclose(model.gradient(X)[:, 1], y, atol=1e-6)
    model.partial_fit(X[2000:], y[2000:])
    # An update solves from HᵀH, which holds half of float64's digits.
    assert np.abs(model.predict(X) - y).mean() < 1e-7


@pytest.mark.parametrize(
    "model",
    [
        *(ELMRegressor(30, activation=name) for name in ("relu", "sigmoid", "tanh", "sine")),
        ELMRegressor(
            9, additive=True, n_rules=20, direct_links=True, scale="robust", extrapolation="bounded"
        ),
        CascadeELMRegressor(5, n_stages=3, activation="tanh"),
    ],
)
@pytest.mark.parametrize("outputs", [0, slice(2)])
def test_gradients_match_finite_differences(rng, model, outputs):
    X = np.c_[rng.normal(500, 100, 400), rng.lognormal(0, 2, 400), rng.random(400)]
    Y = np.c_[X[:, 0] * X[:, 2], np.log(X[:, 1])][:, outputs]
    model.set_params(precision="float64", alpha=1, random_state=0).fit(X, Y)
    at = X[:40] * rng.uniform(0.8, 1.3, (40, 3))
    slopes = [
        (model.predict(at + step) - model.predict(at - step)) / 2e-7 for step in 1e-7 * np.eye(3)
    ]
    assert_allclose(model.gradient(at), np.stack(slopes, axis=-1), rtol=1e-4, atol=1e-4)
