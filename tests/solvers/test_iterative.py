"""The iterative route, where a sample of the rows misleads; and the statistics that it leaves."""

import copy
import pickle
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

import fastelm
from fastelm import ELMClassifier, ELMRegressor, kernels
from fastelm._backend import CpuBackend
from fastelm._solvers.routes import iterative
from fastelm._solvers.systems import sketch


def misleading(kind, rng, dtype):
    n, d, outputs = 20_000, 150, 45 if kind == "many outputs" else 2
    H, weights, alpha = 25 * rng.standard_normal((n, d)), None, 10.0
    if kind == "rare columns":
        H[:, :40] = 0
        H[rng.integers(n, size=(3, 40)), np.arange(40)] = 100
    if kind == "sorted rows":
        H[:, :10] += np.eye(10).repeat(n // 10, axis=0) * 40
    if kind == "skewed weights":
        weights = rng.lognormal(0, 3, n)
    if kind == "tiny alpha":
        H[:, 1:50], alpha = H[:, :1] + H[:, 1:50] / 30, 1e-8
    H = H.clip(-127, 127).astype(dtype)
    return (
        H,
        H @ rng.standard_normal((d, outputs)) + 5 * rng.standard_normal((n, outputs)),
        weights,
        alpha,
    )


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize(
    "kind", ["rare columns", "sorted rows", "skewed weights", "tiny alpha", "many outputs"]
)
def test_it_reaches_the_exact_objective(rng, monkeypatch, kind, coarse, dtype):
    monkeypatch.setattr(sketch, "COARSE_WIDTH", 0 if coarse else 10**9)
    H, Y, weights, alpha = misleading(kind, rng, dtype)
    objectives = []
    for solver in ("cholesky", "iterative"):
        found = kernels.ridge(H, Y, alpha, sample_weight=weights, solver=solver)
        squares = np.average((H @ found.coef + found.intercept - Y) ** 2, 0, weights)
        objectives.append(
            squares * (len(H) if weights is None else weights.sum())
            + alpha * (found.coef**2).sum(axis=0)
        )
        assert found.solver == solver
    assert_allclose(*objectives, rtol=2e-3)


@pytest.fixture(scope="module")
def classes():
    return make_classification(
        70_000, 20, n_informative=15, n_classes=3, flip_y=0.05, random_state=0
    )


@pytest.fixture(autouse=True)
def no_overhead(monkeypatch):
    """So that "auto" iterates on problems that are small enough for a test."""
    monkeypatch.setattr(iterative, "_OVERHEAD", 0)


def model(keep, **params):
    return ELMClassifier(600, keep_statistics=keep, precision="int8", random_state=0, **params)


def test_only_those_who_allow_it_get_it(classes):
    routes = [model(keep).fit(*classes).solver_ for keep in ("auto", True, "approximate", False)]
    assert routes == ["cholesky", "cholesky", "iterative", "iterative"]
    # With a given alpha, no stage has summed the Gram matrix already.
    assert fastelm.fit(*classes, n_neurons=600, alpha=10).solver_ == "iterative"


def test_threads_and_caching_do_not_change_it(classes):
    one, all_ = (model(False, n_jobs=jobs).fit(*classes).coef_ for jobs in (1, None))
    assert_array_equal(one, all_)
    short = model(False, solver="iterative", memory_limit="40MiB").fit(*classes)
    assert short.score(*classes) == pytest.approx(
        model(True).fit(*classes).score(*classes), abs=0.003
    )


def test_it_falls_back_to_the_exact_route(classes, monkeypatch):
    monkeypatch.setattr(iterative, "MAX_PASSES", 1)
    fallen = model(False, alpha=3).fit(*classes)
    assert fallen.solver_ == "cholesky"
    assert_array_equal(fallen.coef_, model(True, alpha=3).fit(*classes).coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("update", ["add", "merge", "forget"])
def test_approximate_statistics_go_on(classes, update, fit_intercept):
    X, y = classes[0], np.sin(classes[0][:, 0]) + classes[0][:, 1] + classes[1]
    errors = []
    for keep in (True, "approximate"):
        fitted = ELMRegressor(
            600,
            alpha=1,
            keep_statistics=keep,
            precision="int8",
            fit_intercept=fit_intercept,
            random_state=0,
        )
        fitted = pickle.loads(pickle.dumps(fitted.fit(X[:50_000], y[:50_000])))
        assert fitted.solver_ == ("cholesky" if keep is True else "iterative")
        if update == "add":
            fitted.partial_fit(X[50_000:60_000], y[50_000:60_000] + 1)
        if update == "merge":
            fitted.merge(copy.deepcopy(fitted).partial_fit(X[50_000:60_000], y[50_000:60_000]))
        if update == "forget":
            fitted.forget(X[:5000], y[:5000])
        errors.append(np.mean((fitted.predict(X[60_000:]) - y[60_000:]) ** 2))
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_forgetting_most_rows_is_damped_and_says_so(classes):
    X, y = classes
    fitted = model("approximate").fit(X[:60_000], y[:60_000])
    before = fitted.score(X[60_000:], y[60_000:])
    with pytest.warns(UserWarning, match="only in part"):
        fitted.forget(X[:54_000], y[:54_000])
    assert fitted.score(X[60_000:], y[60_000:]) > before - 0.02


@pytest.mark.parametrize("keep", [False, "approximate"])
def test_how_long_memory_takes_to_map_changes_no_bit(rng, monkeypatch, keep):
    X = rng.standard_normal((20_000, 50), np.float32)
    model = ELMClassifier(2048, alpha=1, solver="iterative", keep_statistics=keep, random_state=0)
    coefs, mapped = [], []
    for seconds in (0.0, 100.0):
        timed = Mock(return_value=seconds)
        monkeypatch.setattr(CpuBackend, "map_memory", timed)
        coefs.append(model.fit(X, X[:, 0] * X[:, 1] > 0).coef_)
        mapped.append(timed.call_count)
    np.testing.assert_array_equal(*coefs)
    assert mapped[1] < mapped[0]
