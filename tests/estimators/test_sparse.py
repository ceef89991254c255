import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import fastelm
from fastelm import ELMClassifier, ELMRegressor


def documents(n, width, classes=4, seed=0):
    """Three of each row's twelve words are among the twenty of its class."""
    rng = np.random.default_rng(seed)
    y, words = rng.integers(classes, size=n), rng.integers(width, size=(n, 12))
    words[:, :3] = 20 * y[:, None] + rng.integers(20, size=(n, 3))
    rows = np.arange(n, dtype="i4").repeat(12)
    return sparse.csr_array((np.ones(12 * n), (rows, words.ravel().astype("i4"))), (n, width)), y


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_no_neurons_is_ridge(rng, fit_intercept):
    (X, y), weights = documents(300, 2000), rng.integers(3, size=300)
    Y = np.c_[y + 50, rng.random(300)]
    model = ELMRegressor(0, direct_links=True, alpha=2, fit_intercept=fit_intercept).fit(
        X, Y, weights
    )
    ridge = Ridge(2, fit_intercept=fit_intercept).fit(X.toarray(), Y, weights)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-4)
    assert_allclose(model.predict(X[:5].toarray()), ridge.predict(X[:5]), atol=1e-4)


def test_the_recipe_takes_a_linear_model_that_goes_on_learning():
    (X, y), (more, y_more) = documents(2000, 300_000), documents(1000, 300_000, 5, 1)
    before, model = X.copy(), fastelm.fit(X, y, memory_limit="128MiB")
    assert (model.n_neurons_, model.loss_, (before != X).nnz) == (0, "hinge", 0)
    assert model.score(*documents(500, 300_000, seed=2)) > 0.99
    assert model.feature_importances_[:80].sum() > 0.5
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(twin.predict_proba(more), model.predict_proba(more))
    assert model.partial_fit(more, y_more).score(*documents(500, 300_000, 5, 2)) > 0.9
    with pytest.warns(UserWarning, match="only in part"):
        assert twin.merge(model).forget(X[:9], y[:9]).score(X, y) > 0.99


def test_neurons_see_half_a_million_columns_in_little_memory():
    X, y = documents(3000, 500_000)
    model = ELMClassifier(1024, memory_limit="256MiB", random_state=0).fit(X[:2500], y[:2500])
    assert pickle.loads(pickle.dumps(model)).score(X[2500:].tocsc(), y[2500:]) > 0.6


def test_a_column_in_other_units_and_bad_values(rng):
    X, y = documents(1000, 2000)
    X = sparse.hstack([X, 1e9 * rng.random((1000, 1))], format="csr")
    model = fastelm.fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.97
    X.data[X.indptr[8] - 1] = np.inf
    with pytest.raises(ValueError, match="column 2000, row 7"):
        model.predict(X)
