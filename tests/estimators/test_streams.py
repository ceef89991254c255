import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import fastelm
from fastelm import CascadeELMClassifier, ELMClassifier, ELMRegressor, LRFELMClassifier
from fastelm._design.statistics import Statistics

X, y = make_classification(12_000, 16, n_informative=8, n_classes=4, random_state=0)
X.flags.writeable = y.flags.writeable = False

CLASSIFIERS = {
    "elm": (ELMClassifier(60), X),
    "lrf": (LRFELMClassifier(5, filter_size=2, pool_size=2, pool_stride=1), X.reshape(-1, 4, 4)),
}


def prepared(model, rows=X):
    return copy.deepcopy(model).set_params(alpha=1, random_state=0).prepare(rows[:500])


def fed(model, rows, targets, cuts=()):
    model = copy.deepcopy(model)
    for part in np.split(np.arange(len(rows)), cuts):
        model.partial_fit(rows[part], targets[part])
    return model


def assert_same_bits(a, b):
    assert_array_equal(a.classes_, b.classes_)
    assert_array_equal(a.coef_, b.coef_)
    assert_array_equal(a.intercept_, b.intercept_)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_any_split_order_or_merge_gives_the_same_bits(rng, name):
    model, rows = CLASSIFIERS[name]
    model = prepared(model, rows)
    assert model.precision_ == "int8"
    whole, by_class, shuffled = fed(model, rows, y), np.argsort(-y), rng.permutation(len(y))
    halves = [fed(model, rows[part], y[part], [5]) for part in np.split(by_class, [2000])]
    for other in (
        fed(model, rows[by_class], y[by_class], [1, 2, 3, 2500, 9000, 11_999]),  # classes come late
        fed(model, rows[shuffled], y[shuffled], range(100, 12_000, 100)),
        copy.deepcopy(model).merge(halves[1]).merge(halves[0]),
    ):
        assert_same_bits(other, whole)
        assert_array_equal(other.predict_proba(rows[:50]), whole.predict_proba(rows[:50]))


@pytest.mark.parametrize("gone", [y == 2, y >= 2, np.arange(len(y)) % 3 == 0])
def test_forgetting_gives_the_bits_of_never_having_seen(gone):
    model = prepared(ELMClassifier(60))
    assert_same_bits(fed(model, X, y).forget(X[gone], y[gone]), fed(model, X[~gone], y[~gone]))


def test_forgetting_everything_or_too_much():
    model = fed(prepared(ELMClassifier(20)), X[:99], y[:99])
    with pytest.raises(ValueError, match="has not seen"):
        model.forget(X[:1], [9])
    with pytest.raises(NotFittedError, match="no rows yet"):
        model.forget(X[:99], y[:99]).predict(X)


@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
def test_regression_agrees_with_ridge(device, rng, precision):
    rows, targets = make_friedman1(6000, 5, random_state=0)
    targets, weights = np.column_stack([targets, rows[:, 0] + 1e6]), rng.random(6000)
    first = prepared(ELMRegressor(30, direct_links=True, precision=precision), rows)
    second = copy.deepcopy(first).partial_fit(rows[10:], targets[10:], sample_weight=weights[10:])
    first.partial_fit(rows[:10], targets[:10], sample_weight=weights[:10]).merge(second)
    first.forget(rows[:100], targets[:100], weights[:100])
    features = first.features_.transform(rows)
    ridge = Ridge(1).fit(features[100:], targets[100:], weights[100:])
    assert_allclose(
        first.predict(rows),
        ridge.predict(features),
        rtol=0,
        atol=2e-3 if precision == "float32" else 1e-6,
    )


@pytest.mark.parametrize("first_rows", [30, 5000])
def test_partial_fit_goes_on_from_fit(first_rows):
    rows = X[:first_rows].copy()
    model = ELMClassifier(60, alpha=1, random_state=0).fit(rows, y[:first_rows])
    rows[:] = 0
    model.partial_fit(X[first_rows:], y[first_rows:])
    ridge = Ridge(1).fit(model.features_.transform(X), 2 * np.eye(4)[y] - 1)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-8)


def test_partial_fit_says_why_it_cannot_go_on(tmp_path):
    ELMClassifier(20).fit(X, y).save(tmp_path / "model.npz")
    for model in (
        ELMClassifier(20, keep_statistics=False).fit(X, y),
        fastelm.load(tmp_path / "model.npz"),
    ):
        with pytest.raises(ValueError, match="keep_statistics=True"):
            model.partial_fit(X, y)


def test_a_stream_resumes_after_a_restart(tmp_path):
    labels = np.array(["a", "b", "c", "d"], object)[y]
    model = fed(prepared(ELMClassifier(300)), X[:6010], labels[:6010], [6000])
    model.save(tmp_path / "model.npz")
    restored = fastelm.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))
    model.partial_fit(X[6010:], labels[6010:])
    for other in restored:
        assert_same_bits(other.partial_fit(X[6010:], labels[6010:]), model)
    model.save(tmp_path / "small.npz", statistics=False)
    assert_array_equal(fastelm.load(tmp_path / "small.npz").predict(X), model.predict(X))


def test_a_chunk_that_is_rejected_or_interrupted_changes_nothing(monkeypatch):
    model = fed(prepared(ELMClassifier(20)), X[:5010], y[:5010], [5000])
    expected = fed(model, X[:7], y[:7])
    for count in (5, 9000):
        bad = X[:count].copy()
        bad[-1, 3] = np.inf
        with pytest.raises(ValueError, match="infinity in column 3"):
            model.partial_fit(bad, np.full(count, 9))
    with pytest.raises(ValueError, match="text labels and numeric"):
        model.partial_fit(X[:1], ["a"])

    def interrupted(self, other):
        self.gram.data[:] = np.nan
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Statistics, "__iadd__", interrupted)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X, y)
    assert_same_bits(model.partial_fit(X[:7], y[:7]), expected)


def test_different_feature_maps_do_not_merge():
    model = prepared(ELMClassifier(20))
    for other in (
        prepared(ELMClassifier(20), X[1:]),
        ELMClassifier(20, random_state=1).fit(X[:500], y[:500]),
    ):
        with pytest.raises(ValueError, match="different feature maps"):
            model.merge(other)


def test_declared_classes_in_descending_order():
    model = ELMClassifier(20).partial_fit(X[y == 1], y[y == 1], classes=[3, 2, 1, 0])
    assert_array_equal(model.classes_, [0, 1, 2, 3])
    assert model.predict_proba(X[:2]).shape == (2, 4)
    assert set(model.predict(X)) == {1}


def test_multilabel_stream():
    model = fed(ELMClassifier(100, random_state=0), X, X[:, :3] > 0, [500, 501])
    assert np.mean(model.predict(X) == (X[:, :3] > 0)) > 0.9


@pytest.mark.parametrize("model", [ELMClassifier(500), CascadeELMClassifier(40, n_stages=8)])
@pytest.mark.parametrize("n", [300, 9000])
def test_automatic_alpha_and_probabilities_match_a_fit(model, n):
    model = copy.deepcopy(model).set_params(random_state=0)
    stream, fit = fed(model, X[:n], y[:n], [n // 3, n // 2]), model.fit(X[:n], y[:n])
    losses = [log_loss(y[9000:], each.predict_proba(X[9000:])) for each in (stream, fit)]
    assert losses[0] < 1.06 * losses[1]


def test_no_penalty_on_a_stream_drops_the_null_directions(rng):
    rows = rng.integers(2, size=(300, 3))
    model = fed(ELMRegressor(50, alpha=0, random_state=0), rows, rows @ [1, 2, 4], [100])
    assert model.solver_ == "eigen"
    assert_allclose(model.predict(rows), rows @ [1, 2, 4], atol=1e-6)


def test_forgetting_factor_weighs_rows_by_age():
    target = np.where(np.arange(len(X)) < 10_000, X[:, 0], -X[:, 0])
    model = fed(
        prepared(ELMRegressor(60, forgetting_factor=0.997)), X, target, [1, 50, 6000, 11_900]
    )
    ridge = Ridge(1).fit(model.features_.transform(X), target, 0.997 ** np.arange(len(X))[::-1])
    assert_allclose(model.coef_, ridge.coef_, atol=1e-8)
    assert model.score(X[-500:], target[-500:]) > 0.8
    with pytest.raises(ValueError, match="forgetting_factor"):
        model.forget(X[:1], target[:1])


@pytest.mark.parametrize("alpha", ["auto", 0, 1])
@pytest.mark.parametrize("kind", [ELMRegressor, ELMClassifier])
def test_forgetting_factor_stays_finite_on_zeros(kind, alpha):
    model = kind(30, alpha=alpha, forgetting_factor=0.9).partial_fit(X[:200], y[:200])
    for _ in range(100):
        model.partial_fit(np.zeros((100, 16)), np.zeros(100, int))
    assert np.isfinite(model.coef_).all()
    assert_allclose(model.predict(np.zeros((1, 16))), 0, atol=1e-6)


def test_drift_past_the_rounding_range_warns():
    model = fed(prepared(ELMClassifier(60)), X, y)
    with pytest.warns(UserWarning, match="drifted"):
        model.partial_fit(10 * X[:300], y[:300])


def test_preparing_from_one_row_warns():
    with pytest.warns(UserWarning, match="prepare"):
        model = ELMClassifier(20).partial_fit(X[:1], y[:1])
    assert_array_equal(model.predict(X[:1]), y[:1])


@pytest.mark.parametrize("factor", [1, 0.99])
def test_a_fit_of_few_rows_goes_on_within_the_memory_limit(factor):
    model = ELMRegressor(2000, alpha=1, forgetting_factor=factor).fit(X[:99], X[:99, 0])
    assert copy.deepcopy(model).partial_fit(X[:5], X[:5, 0]).solver_ == "cholesky"
    with pytest.raises(MemoryError, match="A stream of 2,000 features"):
        model.set_params(memory_limit="16MiB").partial_fit(X[:5], X[:5, 0])


def test_rows_of_huge_or_no_weight():
    model = fed(prepared(ELMRegressor(20)), X[:100], X[:100, 0])
    expected = model.predict_interval(X[:5])
    model.partial_fit(X[100:101], [1.0], sample_weight=[1e7]).forget(X[100:101], [1.0], [1e7])
    model.partial_fit(X[:1], [5.0], sample_weight=[0]).forget(X[:1], [5.0], [0])
    assert_allclose(model.predict_interval(X[:5]), expected, atol=1e-5)


def test_new_parameters_apply_from_the_next_update():
    model = fed(prepared(ELMClassifier(20)), X[:100], y[:100]).set_params(alpha=100)
    assert model.alpha_ == 1
    assert model.partial_fit(X[100:101], y[100:101]).alpha_ == 100


@pytest.mark.parametrize("topology", ["single", "full"])
def test_a_cascade_streams_with_the_svd(topology):
    model = prepared(CascadeELMClassifier(5, n_stages=3, topology=topology))
    by_svd = fed(copy.deepcopy(model).set_params(solver="svd"), X, y, [100])
    assert by_svd.solver_ == "svd"
    assert_allclose(by_svd.coef_, fed(model, X, y).coef_, atol=1e-5)
    fresh = CascadeELMClassifier(5, n_stages=3, topology=topology, solver="svd")
    assert fresh.partial_fit(X, y).solver_ == "svd"


@pytest.mark.parametrize("solver", ["qr", "svd", "dual", "iterative"])
def test_partial_fit_goes_on_from_any_route(solver):
    model = ELMClassifier(60, alpha=1, solver=solver, random_state=0).fit(X[:900], y[:900])
    model.partial_fit(X[900:], y[900:])
    ridge = Ridge(1).fit(model.features_.transform(X), 2 * np.eye(4)[y] - 1)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-8)


def test_declared_classes_outlast_their_rows():
    model = ELMClassifier(20).partial_fit(X[:50], y[:50], classes={0, 1, 2, 3, 9})
    assert 9 in model.forget(X[:50], y[:50]).partial_fit(X[:50], y[:50]).classes_
