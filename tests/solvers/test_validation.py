"""Rows validate a fit only if they are new to it."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from fastelm import CascadeELMRegressor, ELMRegressor
from fastelm._design.holdout import within_noise


def coverage(model, X, y):
    low, high = model.predict_interval(X)
    return np.mean((low <= y) & (y <= high))


def visits(rng, jitter):
    """Twelve visits by each of 200 people, and 2,000 other people."""
    X = rng.standard_normal((2200, 5))
    y = X[:, 0] + 0.5 * rng.standard_normal(len(X))
    person = rng.permutation(np.arange(2400) % 200)
    return X[person] + jitter * rng.standard_normal((2400, 5)), y[person], person, X[200:], y[200:]


MODELS = [
    ELMRegressor(600),
    ELMRegressor(3000),
    ELMRegressor(600, solver="iterative"),
    ELMRegressor(300, solver="qr"),
    CascadeELMRegressor(100, n_stages=4),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("jitter", "named"), [(0, False), (0.005, False), (0.1, True)])
def test_copies_near_copies_and_groups_stay_on_one_side(rng, model, jitter, named):
    X, y, person, X_test, y_test = visits(rng, jitter)
    model.set_params(random_state=0).fit(X, y, groups=[f"p{k}" for k in person] if named else None)
    assert coverage(model, X_test, y_test) > 0.78
    assert model.score(X_test, y_test) > 0.7


@pytest.mark.parametrize(("n_groups", "held"), [(2, 1), (90, 30), (400, 100), (1000, 200)])
def test_more_of_a_few_groups_are_held_out(rng, n_groups, held):
    X, groups = rng.random((2 * n_groups, 2)), np.arange(n_groups).repeat(2)
    model = ELMRegressor(5).fit(X, X[:, 0], groups=groups)
    assert len(model._state.solution.out_of_sample.scores) == 2 * held


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "shape"), ([1, None] * 10, "missing"), ([1, np.nan] * 10, "missing")],
)
def test_bad_groups(rng, groups, message):
    with pytest.raises(ValueError, match=f"groups has {message}"):
        ELMRegressor(5).fit(rng.random((20, 2)), rng.random(20), groups=groups)


def windows(rng, n):
    """The mean of the next 30 values of a slow, noisy series, from the 60 before."""
    series = np.convolve(rng.standard_normal(n + 289), 0.97 ** np.arange(200), "valid")
    rows = sliding_window_view(series, 90)
    return rows[:, :60], rows[:, 60:].mean(axis=1)


@pytest.mark.parametrize("validation", ["auto", "time"])
def test_later_rows_validate_overlapping_windows(rng, validation):
    (X, y), (X_test, y_test) = windows(rng, 3000), windows(rng, 20_000)
    model = ELMRegressor(1500, validation=validation, random_state=0).fit(X, y)
    naive = ELMRegressor(1500, validation="random", random_state=0).fit(X, y)
    assert (model.validation_, naive.validation_) == ("time", "random")
    assert model.score(X_test, y_test) > naive.score(X_test, y_test)
    assert coverage(model, X_test, y_test) > 0.75
    assert model.partial_fit(X_test[:4000], y_test[:4000]).validation_ == "time"


@pytest.mark.parametrize("key", ["none", "target", "column"])
def test_independent_rows_are_not_taken_for_a_series_when_sorted(rng, key):
    X = rng.standard_normal((2000, 6))
    y = 3 * X[:, 0] + rng.standard_normal(2000)
    order = np.argsort({"none": np.arange(2000), "target": y, "column": X[:, 0]}[key])
    assert ELMRegressor(random_state=0).fit(X[order], y[order]).validation_ == "random"


def test_a_steady_excess_is_not_noise(rng):
    best = rng.random((32, 1))
    swings = np.tile([[0.3], [-0.3]], (16, 1))
    assert within_noise(best + 0.001 + np.c_[0 * swings, swings], best).tolist() == [False, True]


@pytest.mark.parametrize("alpha", [1e-5, 1.0])
def test_copies_are_left_out_together_however_small_alpha_is(rng, alpha):
    X = rng.standard_normal((60, 20))
    y, picks = X[:, 0] + rng.standard_normal(60), rng.integers(60, size=90)
    model = ELMRegressor(500, alpha=alpha, random_state=0).fit(X[picks], y[picks])
    H, y = model.features_.transform(X[picks]), y[picks]
    expected = cross_val_predict(Ridge(alpha), H, y, groups=picks, cv=LeaveOneGroupOut())
    held = model._state.solution.out_of_sample
    assert_allclose(held.targets[:, 0] - held.scores[:, 0], y - expected, atol=1e-3)
