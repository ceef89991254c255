"""Rules, ramps, the log loss, and the estimators that choose among them."""

import io
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastelm
from fastelm import AutoELMClassifier, AutoELMRegressor, ELMClassifier, ELMRegressor


def steps(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 6))
    y = 2.0 * (X[:, 0] > 0.3) * (X[:, 1] < 0.6) + np.floor(5 * X[:, 2]) % 2 + rng.normal(0, 0.1, n)
    X[rng.random(n) < 0.1, 3] = np.nan
    return X, y


@pytest.mark.filterwarnings("ignore:X has values far outside")
@parametrize_with_checks([AutoELMClassifier(n_neurons=64), AutoELMRegressor(n_neurons=64)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_thresholds_get_rules_and_the_choice_is_told(capsys):
    model = fastelm.fit(*steps(4000), random_state=0, verbose=True)
    assert (model.n_rules_ > 100, model.n_neurons_) == (True, 256)
    assert f"{model.n_rules_:,} rules" in capsys.readouterr().out
    X, y = steps(2000, 1)
    low, high = model.predict_interval(X)
    assert model.score(X, y) > 0.96
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.035)
    with pytest.warns(UserWarning, match="trees cannot forget"):
        model.partial_fit(X, y).forget(X[:50], y[:50])
    assert model.score(*steps(500, 2)) > 0.96


def test_a_smooth_problem_gets_none(rng):
    X = rng.standard_normal((3000, 6))
    assert fastelm.fit(X, np.sin(X.sum(axis=1) / 2) + rng.normal(0, 0.05, 3000)).n_rules_ == 0


@pytest.mark.parametrize("alpha", [3, "auto"])
@pytest.mark.parametrize("weighted", [False, True])
def test_all_blocks_are_one_ridge(device, rng, alpha, weighted):
    (X, y), weights = steps(600), rng.integers(3, size=600) if weighted else None
    model = ELMRegressor(
        20,
        n_rules=50,
        additive=True,
        direct_links=True,
        alpha=alpha,
        precision="int8",
        random_state=0,
    )
    model.fit(X, y, weights)
    assert model.n_rules_ == 50
    assert_allclose(
        model.coef_,
        Ridge(model.alpha_).fit(model.features_.transform(X), y, weights).coef_,
        atol=1e-5,
    )


def test_rows_of_no_weight_choose_no_rule():
    (X, y), weights = steps(600), np.arange(600) % 3
    first, second = (
        ELMRegressor(8, n_rules=40, random_state=0).fit(X, t, weights)
        for t in (y, np.where(weights, y, 99))
    )
    assert_allclose(first.predict(X), second.predict(X))


def test_the_same_on_any_threads_in_a_file_and_in_onnx():
    X, y = steps(3000)
    model, other = (
        ELMRegressor(
            20, n_rules=300, additive=True, precision="int8", n_jobs=n, random_state=0
        ).fit(X, y)
        for n in (1, 2)
    )
    model.save(file := io.BytesIO())
    for twin in (other, fastelm.load(file), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.predict_interval(X), model.predict_interval(X))
    runtime = onnxruntime.InferenceSession(model.to_onnx("float64").SerializeToString())
    assert_allclose(runtime.run(None, {"X": X})[0], model.predict(X), atol=0.01)


def test_a_stream_grows_rules_on_its_first_chunk():
    model = ELMRegressor(10, n_rules=200, additive=True, random_state=0)
    assert model.partial_fit(*steps(1000)).partial_fit(*steps(1000, 1)).score(*steps(500, 2)) > 0.93
    assert model.prepare(steps(500)[0]).n_rules_ == 200


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_log_loss_is_logistic_regression(device, rng, classes, fit_intercept):
    X, weights = rng.standard_normal((400, 3)), rng.random(400)
    y = np.digitize(X[:, 0] + rng.normal(0, 0.5, 400), [0.5, -0.5, -1][: classes - 1])
    model = ELMClassifier(15, loss="log", alpha=2, fit_intercept=fit_intercept, random_state=0).fit(
        X, y, weights
    )
    peer = LogisticRegression(C=0.5, fit_intercept=fit_intercept, tol=1e-10, max_iter=5000)
    assert_allclose(
        model.coef_, peer.fit(model.features_.transform(X), y, weights).coef_, atol=2e-3
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_a_log_loss_update_goes_most_of_the_way_to_a_fit_to_all_the_rows(rng, classes):
    X = rng.standard_normal((1200, 3))
    y = np.digitize(X[:, 0] + rng.normal(0, 0.5, 1200), [0.5, -0.5, -1][: classes - 1])
    model = ELMClassifier(15, loss="log", alpha=2, random_state=0).fit(X[:400], y[:400])
    features = model.features_.transform(X)
    exact = LogisticRegression(C=0.5, tol=1e-10, max_iter=5000).fit(features, y)

    def distance():
        return np.abs(model.decision_function(X) - exact.decision_function(features)).mean()

    before = distance()
    model.partial_fit(X[400:], y[400:])
    assert distance() < before / 2  # the earlier rows are only a quadratic


def test_the_log_loss_is_taken_where_it_helps(rng):
    X = rng.standard_normal((4000, 4))
    y = (X @ rng.standard_normal((4, 9))).argmax(axis=1)
    linear = ELMClassifier(0, direct_links=True, loss="auto")
    squared = ELMClassifier(0, direct_links=True, loss="squared").fit(X, y)
    assert linear.fit(X, y).score(X, y) > max(0.95, squared.score(X, y) + 0.1)
    assert linear.loss_ == "log"
    assert linear.fit(X, rng.random(4000) < 0.5).loss_ == "squared"


def test_intervals_follow_the_noise(rng):
    X = rng.random((12_000, 3))
    y = X[:, 0] + rng.normal(0, 0.05 + X[:, 1])
    low, high = ELMRegressor(50, random_state=0).fit(X[:4000], y[:4000]).predict_interval(X[4000:])
    covered, noisy = (low < y[4000:]) & (y[4000:] < high), X[4000:, 1] > 0.5
    assert_allclose([covered[noisy].mean(), covered[~noisy].mean()], 0.9, atol=0.04)


def test_importances_name_the_columns_that_matter():
    X, y = make_friedman1(600, 8, noise=0.5, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(np.arange(600) % 3, "a", "b"))
    model = AutoELMRegressor(n_neurons=200, random_state=0).fit(table, y + 6 * (table.kind == "a"))
    assert set(model.feature_importances_.argsort()[-6:]) == {0, 1, 2, 3, 4, 8}
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert fastelm.plot.importances(model).get_yticklabels()[-1].get_text() in ("x3", "kind")
    assert_array_equal(RFE(model, n_features_to_select=5).fit(X, y).support_, np.arange(8) < 5)
    assert SelectFromModel(model, threshold="median").fit(X, y).get_support()[3]
    assert np.ptp(partial_dependence(model, table, ["x3"])["average"]) == pytest.approx(9, abs=1.5)


def test_auto_is_what_fit_does(digits):
    for X in (digits[0][:300], digits[0][:100].reshape(-1, 8, 8)):
        y = digits[2][: len(X)]
        auto, plain = AutoELMClassifier(random_state=0).fit(X, y), fastelm.fit(X, y, random_state=0)
        assert_array_equal(auto.estimator_.coef_, plain.coef_)
