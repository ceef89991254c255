"""Every kind of model goes on learning under its own loss, and is never much the worse for it."""

import copy
import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import fastelm
from fastelm import ELMClassifier, ELMRegressor


def table(rng, n):
    X = rng.standard_normal((n, 6))
    return X, np.sin(X[:, 0] + X[:, 1]) + (X[:, 2] > 0.5) + rng.normal(0, 0.4, n)


def classes(rng, n):
    X = rng.standard_normal((n, 6))
    return X, (X @ rng.standard_normal((6, 5)) + rng.gumbel(0, 0.3, (n, 5))).argmax(axis=1)


def shops(rng, n):
    shop = rng.integers(80, size=n)
    X = pd.DataFrame({"x": rng.standard_normal(n), "shop": [f"s{k}" for k in shop]})
    return X, X.x.to_numpy() + rng.standard_normal(80)[shop] + rng.normal(0, 0.7, n)


def texts(rng, n):
    """Words with Zipf's frequencies, of which a few in each row hint at its topic."""
    y, words = rng.integers(4, size=n), (rng.zipf(1.2, (n, 40)) - 1) % 9000
    hints = np.where(rng.random((n, 3)) < 0.7, y[:, None], rng.integers(4, size=(n, 3)))
    words[:, :3] = 100 + rng.zipf(1.4, (n, 3)) % 300 * 4 + hints
    X = sparse.csr_array((np.ones(words.size), words.ravel(), 40 * np.arange(n + 1)), (n, 9000))
    X.sum_duplicates()
    return X.sign() / 5, y


def series(rng, n):
    y = rng.integers(3, size=n)
    X = np.sin(np.outer(0.4 + 0.1 * y, np.arange(40)) + rng.uniform(0, 7, (n, 1)))
    return X + rng.standard_normal(X.shape), y


def images(rng, n):
    X, y = series(rng, n)
    return X[:, None, :12] + X[:, 12:24, None] + rng.normal(0, 0.3, (n, 12, 12)), y


# The rows, how many the first fit has, and its settings.
KINDS = {
    "trees": (table, 2000, {}),
    "trees and classes": (classes, 2000, {}),
    "log loss": (classes, 2000, {"n_rules": 0, "loss": "log", "n_neurons": 128}),
    "exact sums": (table, 2000, {"keep_statistics": True, "n_neurons": 128}),
    "few rows": (table, 200, {}),
    "target means": (shops, 2000, {"keep_statistics": True, "n_neurons": 128}),
    "cascade": (table, 2000, {"model": "cascade", "n_stages": 3}),
    "sparse classes": (texts, 2000, {"n_neurons": 0}),
    "sparse numbers": (texts, 2000, {"n_neurons": 0, "task": "regression"}),
    "series": (series, 200, {"model": "series"}),
    "many series": (series, 700, {"model": "series"}),
    "prototypes": (images, 1800, {"effort": "quick"}),
}


class Trial:
    def __init__(self, kind, seed):
        make, self.n, params = KINDS[kind]
        self.X, self.y = make(np.random.default_rng(seed), 2 * self.n + 1500)
        self.params = params | {"random_state": seed}
        self._model = self.fit(self.n)
        self.error = self.error_of(self._model)

    def fit(self, count):
        return fastelm.fit(*self.rows(np.arange(count)), **self.params)

    def model(self):
        return copy.copy(self._model)

    def rows(self, index):
        return getattr(self.X, "iloc", self.X)[index], self.y[index]

    def answers(self, model):
        X = self.rows(np.arange(-300, 0))[0]
        return getattr(model, "predict_proba", getattr(model, "predict_interval", None))(X)

    def error_of(self, model):
        return 1 - model.score(*self.rows(np.arange(-1500, 0)))


@pytest.fixture(scope="module", params=KINDS)
def trial(request):
    return Trial(request.param, seed=len(request.param))


def test_rows_of_no_weight_change_nothing(trial):
    X, y = trial.rows(trial.n + np.arange(5))
    model = trial.model().partial_fit(X, y + 100, sample_weight=np.zeros(5))
    assert_array_equal(trial.answers(model), trial.answers(trial.model()))


def test_one_more_row_changes_little(trial):
    before = trial.model()
    known = getattr(before, "classes_", None)
    model = trial.model().partial_fit(*trial.rows([trial.n]), classes=known)
    assert model._solved().loss == before._solved().loss
    assert trial.error_of(model) == pytest.approx(trial.error, rel=0.04)
    answers, earlier = np.array(trial.answers(model)), np.array(trial.answers(before))
    assert np.abs(answers - earlier).mean() < 0.05 * earlier.std()


def test_a_second_half_comes_near_a_refit(trial):
    model = trial.model().partial_fit(*trial.rows(trial.n + np.arange(trial.n)))
    assert trial.error_of(model) < 1.02 * trial.error
    noise = 0.01  # of an error on 1,500 rows
    assert trial.error_of(model) < 1.2 * trial.error_of(trial.fit(2 * trial.n)) + noise


def test_chunks_that_are_sorted_by_their_target_do_little_harm(trial):
    model, order = trial.model(), np.argsort(trial.y[trial.n : 2 * trial.n], kind="stable")
    for chunk in np.array_split(trial.n + order, 8):
        model.partial_fit(*trial.rows(chunk))
    assert trial.error_of(model) < 1.1 * trial.error


def test_forgetting_half_is_no_worse_than_a_fit_of_the_rest_and_its_advice_is_new(trial):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = trial.model().forget(*trial.rows(np.arange(trial.n // 2, trial.n)))
    assert trial.error_of(model) < 1.15 * max(trial.error_of(trial.fit(trial.n // 2)), trial.error)
    for warning in caught:
        assert "only in part" in str(warning.message)
        assert not (model.keep_statistics is True and "keep_statistics" in str(warning.message))


def test_copies_merge(trial):
    first, second = (
        trial.model().partial_fit(*trial.rows(half))
        for half in np.split(trial.n + np.arange(trial.n), 2)
    )
    assert trial.error_of(first.merge(second)) < 1.1 * trial.error


def test_an_updated_model_is_saved_with_what_it_needs_to_go_on(trial):
    first, second = np.split(trial.n + np.arange(100), 2)
    model = trial.model().partial_fit(*trial.rows(first))
    model.save(file := io.BytesIO())
    twins = fastelm.load(file), pickle.loads(pickle.dumps(model))
    expected = trial.answers(model.partial_fit(*trial.rows(second)))
    for twin in twins:
        assert_allclose(trial.answers(twin.partial_fit(*trial.rows(second))), expected, atol=0.02)


def test_a_few_series_go_on_and_forget_exactly(rng):
    X, y = series(rng, 120)
    model = fastelm.SeriesELMRegressor(alpha=300, random_state=0).fit(X[:60], y[:60])
    features = model.features_.transform(X)
    model.partial_fit(X[60:100], y[60:100]).forget(X[:20], y[:20])
    expected = Ridge(300).fit(features[20:100], y[20:100]).predict(features[100:])
    assert_allclose(model.predict(X[100:]), expected, atol=1e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_log_loss_follows_a_new_alpha_and_keeps_its_intercept(rng, fit_intercept):
    X, y = classes(rng, 1000)
    params = {"loss": "log", "fit_intercept": fit_intercept, "random_state": 0}
    model = ELMClassifier(20, alpha=1, **params).fit(X, y)
    size = np.linalg.norm(model.coef_)
    model.set_params(alpha=100).partial_fit(X[:1], y[:1])
    assert (model.alpha_, np.linalg.norm(model.coef_) < size / 2) == (100, True)
    assert model.intercept_.any() == fit_intercept


@pytest.mark.parametrize("first", [10, 24, 168])
def test_a_stream_learns_cycles_that_are_longer_than_its_first_chunk(rng, first):
    X = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=2500, freq="h")})
    y = 2 * (X.when.dt.day_of_week > 4) + np.sin(X.when.dt.hour / 3.82) + rng.normal(0, 0.1, 2500)
    model = ELMRegressor(300, random_state=0).partial_fit(X[:first], y[:first])
    assert model.partial_fit(X[first:2200], y[first:2200]).score(X[2200:], y[2200:]) > 0.9


def test_a_fit_names_the_cycle_that_its_rows_did_not_cover(rng):
    X = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=500, freq="h")})
    y = rng.standard_normal(500)
    with pytest.warns(UserWarning, match="'when' now covers the cycle of the week"):
        ELMRegressor(10).fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])


@pytest.mark.parametrize(
    ("first", "later", "words"),
    [
        (0.0, 1e4, "now varies"),
        (0.0, 1e-4, "now varies"),
        (np.nan, 1e4, "now varies"),
        (None, np.nan, "has gaps"),
    ],
)
def test_a_stream_names_a_column_that_it_cannot_learn(rng, first, later, words):
    X = pd.DataFrame(rng.standard_normal((400, 2)), columns=["a", "b"])
    if first is not None:
        X.loc[:99, "b"] = first
    X.loc[100:, "b"] *= later
    model = ELMRegressor(20, random_state=0).partial_fit(X[:100], X.a[:100])
    with pytest.warns(UserWarning, match=f"Column 'b' {words}"):
        model.partial_fit(X[100:], X.a[100:])


def test_a_streams_intervals_follow_the_noise(rng):
    X = rng.random((5000, 2))
    y = X[:, 0] + rng.normal(0, 0.05 + X[:, 1])
    model = ELMRegressor(30, random_state=0).partial_fit(X[:500], y[:500])
    low, high = model.partial_fit(X[500:3000], y[500:3000]).predict_interval(X[3000:])
    assert np.corrcoef(high - low, X[3000:, 1])[0, 1] > 0.8
    assert np.mean((low < y[3000:]) & (y[3000:] < high)) == pytest.approx(0.9, abs=0.03)
