import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1

from fastelm import ELMClassifier, ELMRegressor


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("noise", [0, 0.3, 1, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.too_large_to_emulate
def test_auto_is_within_two_percent_of_float64(device, rng, activation, noise, weighted):
    X, y = make_friedman1(15_000, 5, noise=noise, random_state=0)
    weights = rng.random(10_000) if weighted else None
    errors = {}
    for precision in ("auto", "float64"):
        model = ELMRegressor(600, activation=activation, precision=precision, random_state=0)
        model.fit(X[:10_000], y[:10_000], weights)
        errors[precision] = np.sqrt(np.mean((model.predict(X[10_000:]) - y[10_000:]) ** 2))
    assert errors["auto"] <= 1.02 * errors["float64"]


@pytest.mark.too_large_to_emulate
def test_auto_picks_by_size_and_need(device):
    X, y = make_classification(20_000, random_state=0)
    assert ELMClassifier(random_state=0).fit(X, y).precision_ == "int8"
    assert ELMClassifier(random_state=0).fit(X[:500], y[:500]).precision_ == "float64"
    smooth = ELMRegressor(activation="tanh", random_state=0)
    assert smooth.fit(*make_friedman1(20_000, 5, random_state=0)).precision_ == "float64"


@pytest.mark.too_large_to_emulate
def test_half_a_million_float32_rows_agree_with_float64(device):
    X, y = make_friedman1(500_000, noise=1, random_state=0)
    single, double = (
        ELMRegressor(60, alpha=1, precision=precision, random_state=0).fit(X.astype("f"), y)
        for precision in ("float32", "float64")
    )
    assert single.solver_ == "cholesky"
    assert np.abs(single.predict(X[:999]) - double.predict(X[:999])).max() < 1e-4 * y.std()


@pytest.mark.too_large_to_emulate
def test_sorted_rows_do_not_saturate(device):
    x = np.linspace(0, 10, 30_000)[:, None]
    model = ELMRegressor(200, precision="int8", random_state=0).fit(x, x[:, 0] ** 2)
    assert np.abs(model.predict(x) - x[:, 0] ** 2).max() < 0.3
