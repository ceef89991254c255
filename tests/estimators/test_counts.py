import copy
import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance

import fastelm
from fastelm import ELMRegressor


def counts(rng, n_rows, level=3.0):
    X = rng.standard_normal((n_rows, 5))
    means = level * np.exp(0.7 * X[:, 0] + np.sin(X[:, 1]) - (X[:, 2] > 0.5))
    return X, rng.poisson(means), means


def fit(X, y, **params):
    return fastelm.fit(X, y, task="regression", loss="poisson", random_state=0, **params)


def test_a_given_alpha_reaches_the_optimum(rng):
    X, y, _ = counts(rng, 600)
    weights = rng.uniform(0.5, 2, 600)
    model = ELMRegressor(30, alpha=2, loss="poisson", random_state=0).fit(X, y, weights)
    H = model.features_.transform(X)
    alpha = 2 * np.average(y, weights=weights) / weights.sum()
    peer = PoissonRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-10).fit(H, y, weights)
    assert_allclose(model.predict(X), peer.predict(H), rtol=5e-3)
    assert_allclose(np.exp(H @ model.coef_ + model.intercept_), model.predict(X))


@pytest.mark.parametrize("n_rows", [500, 6000])
@pytest.mark.parametrize("level", [0.2, 50])
def test_it_finds_the_mean_and_is_never_negative(rng, n_rows, level):
    X, y, means = counts(rng, n_rows + 4000, level)
    model, later = fit(X[:n_rows], y[:n_rows]), slice(n_rows, None)
    found, (low, high) = model.predict(X[later]), model.predict_interval(X[later])
    assert model.loss_ == "poisson"
    assert found.mean() == pytest.approx(means[later].mean(), rel=0.15)
    constant = mean_poisson_deviance(means, np.full(len(y), y.mean()))
    assert mean_poisson_deviance(means[later], found) < 0.4 * constant
    assert low.min() >= 0
    assert np.mean((low <= y[later]) & (y[later] <= high)) > 0.85
    with pytest.warns(UserWarning, match="far outside"):
        assert np.isfinite(np.log(model.predict(1e6 * X[:50]))).all()


def test_units_do_not_matter(rng):
    X, y, _ = counts(rng, 400)
    model = ELMRegressor(40, loss="poisson", random_state=0)
    assert_allclose(model.fit(X, 1e6 * y).predict(X), 1e6 * model.fit(X, y).predict(X), rtol=1e-6)


def test_an_output_that_is_always_zero(rng):
    X, y, _ = counts(rng, 2000)
    found = fit(X, np.column_stack([y, 0 * y])).predict(X)
    assert found[:, 0].mean() == pytest.approx(y.mean(), rel=0.05)
    assert 0 <= found[:, 1].min() <= found[:, 1].max() < 1e-2


def test_a_trend_in_the_date_multiplies(rng):
    days = np.arange(900)
    X = pd.DataFrame(
        {"day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "z": rng.random(900)}
    )
    means = 20 * np.exp(days / 400 + X.z)
    model = fit(X[:700], rng.poisson(means[:700]))
    assert_allclose(model.predict(X[700:]), means[700:], rtol=0.2)
    model.partial_fit(X[700:800], rng.poisson(means[700:800]))
    assert_allclose(model.predict(X[800:]), means[800:], rtol=0.2)


def test_it_is_saved_exported_differentiated_and_updated(rng):
    X, y, means = counts(rng, 3000)
    model, file = fit(X[:500], y[:500], n_rules=0, precision="float64"), io.BytesIO()
    model.save(file, statistics=True)
    loaded, rows = fastelm.load(io.BytesIO(file.getvalue())), X[:40] / 2
    runtime = onnxruntime.InferenceSession(loaded.to_onnx("float64").SerializeToString())
    assert_allclose(runtime.run(None, {"X": rows})[0], model.predict(rows), rtol=1e-6)
    step = np.eye(5)[0] * 1e-6
    slopes = (model.predict(rows + step) - model.predict(rows - step)) / 2e-6
    assert_allclose(model.gradient(rows)[:, 0], slopes, rtol=1e-3, atol=1e-5)
    before = mean_poisson_deviance(means, loaded.predict(X))
    loaded.partial_fit(X[500:], y[500:]).merge(copy.deepcopy(model))
    assert mean_poisson_deviance(means, loaded.predict(X)) < 0.8 * before


def test_what_is_refused(rng):
    X, y, _ = counts(rng, 100)
    model = ELMRegressor(10, loss="poisson").fit(X, y)
    with pytest.raises(ValueError, match="row 3 has -1"):
        model.partial_fit(X, np.where(np.arange(100) == 3, -1, y))
    with pytest.raises(ValueError, match="to or from loss='poisson'"):
        model.set_params(loss="squared").partial_fit(X, y)
    with pytest.raises(ValueError, match="loss must be one of"):
        fastelm.ELMClassifier(loss="poisson").fit(X, y > 2)
    with pytest.raises(ValueError, match="loss is for model='elm'"):
        fastelm.AutoELMRegressor(model="series", loss="poisson").fit(X, y)


def test_quantiles_follow_skewed_noise(rng):
    X, levels = rng.standard_normal((14_000, 3)), [0.9, 0.05, 0.5]
    y = X[:, 1] + np.exp(X[:, 0] / 2) * rng.exponential(size=14_000)
    found = fastelm.fit(X[:8000], y[:8000], random_state=0).predict_quantiles(X[8000:], levels)
    assert (found[:, 1] <= found[:, 2]).all()
    assert (found[:, 2] <= found[:, 0]).all()
    for part in (X[8000:, 0] < 0, X[8000:, 0] > 0):
        assert_allclose((y[8000:, None] <= found)[part].mean(axis=0), levels, atol=0.06)


def test_the_shapes_of_quantiles(rng):
    X = rng.standard_normal((50, 3))
    model = ELMRegressor(10).fit(X, X[:, :2])
    assert model.predict_quantiles(X, [1e-9, 0.5, 0.7]).shape == (50, 3, 2)
    assert np.isfinite(model.predict_quantiles(X, 1e-9)).all()
    for bad in ([], [0.5, 1], 50, "median", [[0.5]], [np.nan]):
        with pytest.raises(ValueError, match="quantiles must be"):
            model.predict_quantiles(X, bad)


def test_small_counts_are_not_taken_for_classes(rng):
    X = rng.standard_normal((600, 3))
    means = np.exp(X[:, 0] / 2)
    model = fastelm.fit(X, rng.poisson(means), loss="poisson", random_state=0)
    assert np.abs(model.predict(X) - means).mean() < 0.2


@pytest.mark.parametrize("chunk_rows", [600, 50])
@pytest.mark.parametrize("rise", [0.1, 10])
def test_updates_follow_counts_that_rise_or_fall(rng, rise, chunk_rows):
    X = rng.standard_normal((1200, 4))
    y = rng.poisson(np.exp(1 + 0.6 * X[:, 0]) * np.repeat([1, rise], 600))
    model = fit(X[:600], y[:600])
    for start in range(600, 1200, chunk_rows):
        model.partial_fit(X[start : start + chunk_rows], y[start : start + chunk_rows])
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.15)


def test_one_huge_count_does_not_swamp_an_update(rng):
    X, y, _ = counts(rng, 600)
    model = fit(X, y).partial_fit(X[:1], [10_000])
    assert model.predict(X).mean() < 2 * np.append(y, 10_000).mean()
