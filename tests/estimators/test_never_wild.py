"""An untuned fit is never much worse than a linear ridge, and says when rows are unlike its own."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

import fastelm
from fastelm import ELMClassifier, ELMRegressor


def fit(X, y, **params):
    return fastelm.fit(X, y, **{"random_state": 0, "n_neurons": 400, **params})


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def wave(rng, n, columns=5, noise=0.1):
    X = rng.standard_normal((n, columns))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + noise * rng.standard_normal(n)


def awkward_table(seed):
    """Training and test rows with a random few of the troubles that real tables have."""
    rng = np.random.default_rng(seed)
    n, d = int(rng.choice([150, 700, 3000])), int(rng.choice([3, 10, 40]))
    heavy, rare, copies, drift, dead, bent = rng.random(6) < 0.5
    X = rng.standard_normal((n + 2000, d))
    if heavy:
        X[:, 0] = rng.lognormal(0, 1.2, len(X))
    if drift:
        X[:, 1] += 6 * np.minimum(np.arange(len(X)) / n, 1 + np.arange(len(X)) / len(X) / 4)
    if rare:
        X = np.c_[X, np.eye(30)[rng.zipf(2, len(X)).clip(max=30) - 1]]
    y = X @ rng.standard_normal(X.shape[1]) + bent * np.abs(X[:, 2])
    y += rng.choice([0.03, 0.5, 3]) * rng.standard_normal(len(X))
    X *= 10.0 ** rng.integers(-3, 6, X.shape[1])
    if dead:
        X = np.c_[X, np.full(len(X), 7.0), np.full(len(X), np.nan)]
    train = np.arange(n)
    if copies:
        train = np.sort(rng.choice(train, n))
    return X[train], y[train], X[n:], y[n:]


@pytest.mark.parametrize("seed", range(24))
def test_awkward_tables_against_a_linear_ridge(seed):
    X, y, X_test, y_test = awkward_table(seed)
    scaler = StandardScaler().fit(np.nan_to_num(X))
    train, test = (scaler.transform(np.nan_to_num(each)) for each in (X, X_test))
    linear = RidgeCV(np.logspace(-3, 4, 15)).fit(train, y)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has values far outside")
        ours = fastelm.fit(X, y, random_state=0).predict(X_test)
    # The mean absolute error, since the bounds give up on a few far rows by design.
    assert np.abs(ours - y_test).mean() < 1.3 * np.abs(linear.predict(test) - y_test).mean()


@pytest.mark.parametrize("n", [500, 30_000])
@pytest.mark.parametrize("sentinel", [-999, 99_999_999])
def test_a_sentinel_spoils_nothing(rng, n, sentinel):
    (X, y), (X_test, y_test) = wave(rng, n), wave(rng, 1000)
    for train in (fit, lambda X, y: ELMRegressor(200, random_state=0).fit(X, y)):
        dirty = X.copy()
        dirty[[7, 301], 0] = sentinel
        clean, spoilt = (rmse(train(each, y).predict(X_test), y_test) for each in (X, dirty))
        assert spoilt < 1.3 * clean


def test_large_values_that_matter_are_kept_and_not_saturated(rng):
    X, y = wave(rng, 60_000, noise=1)
    X[::6000, 1] = y[::6000] = np.linspace(60, 150, 10)
    predicted = ELMRegressor(256, random_state=0).fit(X, y).predict(X[::6000])
    assert_allclose(predicted, y[::6000], rtol=0.05)


@pytest.mark.parametrize("filler", [np.nan, 0.0, 3.0])
def test_a_column_that_never_varied_is_ignored(rng, filler):
    X, y = wave(rng, 600)
    empty, filled = np.c_[X, np.full(600, filler)], np.c_[X, np.linspace(1e3, 1e5, 600)]
    for model in (ELMRegressor(50).fit(empty, y), ELMRegressor(50).partial_fit(empty, y)):
        assert_allclose(model.predict(filled), model.predict(empty), atol=1e-9)


def test_a_stream_learns_a_column_once_it_varies(rng):
    X, y = wave(rng, 2000)
    first = X[:100] * [1, 0, 1, 1, 1]
    model = ELMRegressor(200, random_state=0).partial_fit(first, y[:100] - X[:100, 1])
    assert model.partial_fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize("kind", ["elm", "cascade"])
def test_the_trend_goes_on_for_one_range_and_is_then_held(rng, kind):
    X = pd.DataFrame({"age": rng.uniform(0, 10, 1500), "other": rng.uniform(0, 1, 1500)})
    y = 3 * X.age + np.cos(2 * np.pi * X.age / 5) + 40 * X.other
    model, top = fit(X, y, model=kind, n_neurons=40, activation="relu"), X.age.max()

    def at(*ages):
        return model.predict(pd.DataFrame({"age": ages, "other": 0.5}))

    assert_allclose(at(13, 19) - at(top), 3 * (np.array([13, 19]) - top), rtol=0.05)
    with pytest.warns(
        UserWarning, match=r"far outside the training range in column\(s\) \['age'\]"
    ):
        assert_allclose(at(30, 1e9), at(19.9)[0], rtol=0.02)
    with pytest.raises(ValueError, match="infinity in column 'age', row 1"):
        at(30, np.inf)


def test_the_classes_extrapolate_freely(rng):
    X = rng.random((500, 2))
    model = ELMRegressor(20, direct_links=True, alpha=1e-6, random_state=0).fit(X, X[:, 0])
    assert model.predict([[50, 0.5]]) == pytest.approx(50, rel=0.02)


def test_a_fit_that_goes_on_widens_its_range(rng):
    X = rng.random((600, 2))
    model = fit(X, X[:, 0], n_neurons=30).partial_fit(np.add(X, [5, 0]), X[:, 0] + 5)
    assert_allclose(model.predict([[5.5, 0.5]]), 5.5, rtol=0.02)


@pytest.mark.parametrize(
    "params", [{"validation": "time"}, {"extrapolation": "bounded"}, {"direct_links": "auto"}]
)
def test_a_fresh_stream_refuses_what_needs_all_rows(rng, params):
    with pytest.raises(ValueError, match=f"{next(iter(params))}=.* second pass"):
        ELMRegressor(**params).partial_fit(*wave(rng, 50))


@pytest.mark.parametrize("n", [800, 5000])
def test_each_output_is_fitted_as_well_as_alone(rng, n):
    (X, y), (X_test, y_test) = wave(rng, n, noise=0.02), wave(rng, 1000, noise=0)
    money = 1e6 * (X[:, 2] + 5 * rng.standard_normal(n))
    both, alone = (
        fit(X, each, activation="relu", n_rules=0, additive=False) for each in (np.c_[money, y], y)
    )
    assert rmse(both.predict(X_test)[:, 1], y_test) < 1.5 * rmse(alone.predict(X_test), y_test)
    assert both.alphas_[0] > 100 * both.alphas_[1]


def test_a_rare_class_is_calibrated(rng):
    X = rng.standard_normal((200_000, 3))
    chance = 1 / (1 + np.exp(8.5 - 1.5 * X[:, 0]))
    y = rng.random(len(X)) < chance
    found = ELMClassifier(64, random_state=0).fit(X, y).predict_proba(X)[:, 1]
    assert found.mean() == pytest.approx(y.mean(), rel=0.35)
    assert found[X[:, 0] > 2].mean() == pytest.approx(chance[X[:, 0] > 2].mean(), rel=0.5)


@pytest.mark.parametrize("weight", [1e-15, 1e-60])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_class_of_almost_no_weight(rng, weight, method):
    X = rng.standard_normal((300, 3))
    y = np.digitize(X[:, 0], [0, 1])
    model = getattr(ELMClassifier(30, class_weight={2: weight}), method)(X, y)
    assert model.predict_proba(X).shape == (300, 3)
    assert np.mean(model.predict(X)[y < 2] == y[y < 2]) > 0.9


def test_a_lone_sentinel_counts_as_a_gap(rng):
    X = rng.standard_normal((1500, 3))
    y = X[:, 0] + X[:, 1]
    X[7, 1] = 99_999_999
    model = fastelm.ELMRegressor(50, random_state=0).fit(X, y)
    assert model.predict([[1, 99_999_999, 0]]) == model.predict([[1, np.nan, 0]])
