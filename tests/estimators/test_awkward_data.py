"""Data that is ordinary in practice, and that misleads a plain choice of scale or penalty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from fastelm import CascadeELMRegressor, ELMClassifier, ELMRegressor, kernels


def rows(n, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 8))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + noise * rng.standard_normal(n)


def error(model, unit=1):
    X, y = rows(3000, seed=1, noise=0)
    return np.sqrt(np.mean((model.predict(X) / unit - y) ** 2))


def elm(n_neurons=512, **params):
    return ELMRegressor(n_neurons, random_state=0, **params)


def test_one_heavy_row_does_not_choose_alpha():
    X, y = rows(3000)
    assert error(elm(1100).fit(X, y, np.r_[1000, np.ones(2999)])) < 1.1 * error(elm(1100).fit(X, y))


@pytest.mark.parametrize(("n", "n_neurons"), [(400, 512), (1100, 1200)])
def test_repeated_rows_are_left_out_together(n, n_neurons):
    X, y = rows(n, noise=1)
    twice = elm(n_neurons).fit(np.vstack([X, X]), np.r_[y, y])
    assert error(twice) < 1.05 * error(elm(n_neurons).fit(X, y))


def test_a_few_possible_rows_are_not_taken_for_copies(rng):
    X = rng.integers(2, size=(400, 2))
    assert ELMClassifier(random_state=0).fit(X, X[:, 0] ^ X[:, 1]).score(X, X[:, 0] ^ X[:, 1]) == 1


@pytest.mark.parametrize("n", [3000, 5000])
def test_one_wild_value(n):
    X, y = rows(n)
    clean = error(elm().fit(X, y))
    X[4, 0] = 9999
    assert error(elm().fit(X, y)) < 1.1 * clean


def test_regression_extrapolates_past_the_eight_bit_range(rng):
    X = rng.random((20_000, 5))
    y = X.sum(axis=1) + 0.3 * rng.standard_normal(len(X))
    auto, double = elm().fit(X, y), elm(precision="float64").fit(X, y)
    assert auto.precision_ == "int8"
    assert_allclose(auto.predict(9 * X), double.predict(9 * X), rtol=0.02, atol=0.05)


@pytest.mark.parametrize(("n", "period"), [(3000, 200), (40_000, 7001)])
@pytest.mark.parametrize("units", [1e-4, 1e9])
def test_the_units_of_a_rare_column_do_not_matter(rng, n, period, units):
    X = np.column_stack([rng.standard_normal((n, 4)), np.arange(n) % period == 5])
    y = X[:, 0] + 10 * X[:, 4] + 0.1 * rng.standard_normal(n)
    X[:, 4] *= units
    assert np.std(elm(100).fit(X, y).predict(X) - y) < 0.12


@pytest.mark.parametrize("unit", [1e-50, 1e-6, 1e7, 1e60])
def test_the_units_of_y_do_not_matter(unit):
    X, y = rows(1000)
    for model in (elm(50, precision="float32"), CascadeELMRegressor(n_stages=6, random_state=0)):
        assert error(model.fit(X, y * unit), unit) == pytest.approx(
            error(model.fit(X, y)), rel=1e-3
        )


@pytest.mark.parametrize(
    ("dtype", "units", "offset"), [("f8", 1e7, 0), ("f4", 1e3, 0), ("f4", 1, 1e3)]
)
def test_ridge_on_unscaled_features(rng, dtype, units, offset):
    H = rng.standard_normal((2000, 20))
    y = H[:, 1:].sum(axis=1) + 0.1 * rng.standard_normal(2000)
    H[:, 0] *= units
    H = (H + offset).astype(dtype)
    found = kernels.ridge(H, y)
    assert np.std(H @ found.coef + found.intercept - y) < 0.11


@pytest.mark.parametrize(("alpha", "weighted"), [(0, False), (1, True)])
def test_a_model_that_memorises_is_not_confident(rng, alpha, weighted):
    X, y = rows(2400, noise=2)
    weights = rng.integers(1, 11, 400) if weighted else None
    model = ELMClassifier(alpha=alpha, random_state=0).fit(X[:400], y[:400] > 0, weights)
    assert log_loss(y[400:] > 0, model.predict_proba(X[400:])) < 0.72


def test_a_placeholder_target_of_no_weight():
    X, y = rows(500)
    weights = np.r_[0, np.ones(499)]
    expected = elm().fit(X, y, weights).predict(X)
    y[0] = 9.97e36
    assert_allclose(elm().fit(X, y, weights).predict(X), expected)
