import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastelm
from fastelm import ELMClassifier, ELMRegressor
from fastelm._backend.layers import ACTIVATIONS, PRECISIONS


def run(model, X):
    graph = model.to_onnx(X.dtype)
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})


def assert_same_classes(model, X, tolerance):
    label, probabilities, scores = run(model, X)
    assert_array_equal(label, model.predict(X))
    assert_allclose(probabilities, model.predict_proba(X), atol=5 * tolerance)
    assert_allclose(scores, model.decision_function(X), atol=tolerance)


def assert_same_features(model, X):
    """In 8 bits, a value on the edge between two codes may go either way."""
    (found,), expected = run(model, X), model.transform(X)
    steps = model._state.features.step if model.precision_ == "int8" else 0
    assert (np.abs(found - expected) <= 1e-3 + steps).all()
    assert np.mean(np.abs(found - expected) > 1e-4) < 0.002


@pytest.mark.parametrize("columns", [5, 70])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_dense_features(rng, precision, activation, columns):
    X = rng.normal(3, 2, (200, columns))
    model = fastelm.RandomFeatures(
        50, activation=activation, precision=precision, direct_links=True, random_state=0
    )
    assert_same_features(model.fit(X[:100]), X)


@pytest.mark.parametrize("shape", [(9, 11), (9, 11, 1), (9, 11, 3)])
@pytest.mark.parametrize("pooling", ["sqrt", "rectified"])
@pytest.mark.parametrize("filters", ["orthogonal", "patches"])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_image_features(rng, precision, filters, pooling, shape):
    model = fastelm.LRFFeatures(
        7, filter_size=3, pool_size=3, padding=1, filters=filters, pooling=pooling
    ).set_params(precision=precision, random_state=0)
    for X in rng.integers(200, size=(30, *shape), dtype=np.uint8), rng.random((30, *shape)):
        X[0] = X[0].max()
        assert_same_features(model.fit(X), X)


@pytest.mark.parametrize("model", ["elm", "cascade", "lrf"])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_model(digits, model, precision):
    X, X_test, y, _ = digits
    X, X_test = (np.float32(each.reshape(-1, 8, 8)) for each in (X[:300], X_test))
    size = {"n_filters": 8} if model == "lrf" else {"n_neurons": 40}
    size |= {"n_stages": 4} if model == "cascade" else {}
    params = {"model": model, "precision": precision, "random_state": 0, **size}
    tolerance = 0.02 if precision == "int8" else 1e-3
    assert_same_classes(fastelm.fit(X, y[:300], **params), X_test, tolerance)
    regressor = fastelm.fit(X, y[:300] / 9, **params)
    assert_allclose(run(regressor, X_test)[0], regressor.predict(X_test), atol=tolerance)


@pytest.mark.parametrize(
    "classes", [["größe", "a", "b"], [True, False], [7, -3], np.uint8([1, 5, 9]), [2.0, 4.0], [1]]
)
def test_labels_come_back_as_given(rng, classes):
    X = rng.random((60, 3))
    y = np.array(classes)[(X[:, 0] * len(classes)).astype(int)]
    assert_same_classes(ELMClassifier(20, random_state=0).fit(X, y), X, 1e-9)


def test_several_labels_or_targets(rng):
    X = rng.random((60, 3))
    assert_same_classes(ELMClassifier(20, random_state=0).fit(X, X > 0.5), X, 1e-9)
    model = ELMRegressor(20, random_state=0).fit(X, X + 100)
    assert_allclose(run(model, X)[0], model.predict(X))


def test_gaps_and_heavy_tails(rng):
    X = rng.standard_normal((300, 4))
    y, X[:, 1] = X[:, 1] + X[:, 2], np.sinh(3 * X[:, 1])
    X[::7, 1:3] = np.nan
    model = ELMRegressor(30, scale="robust", direct_links=True, random_state=0).fit(X, y)
    assert model._state.encoding.tails
    X[1, 0] = np.nan
    assert_allclose(run(model, X)[0], model.predict(X), atol=1e-9)


def test_a_regressor_extrapolates_where_its_codes_saturate(rng):
    X = rng.standard_normal((20_000, 4))
    model = ELMRegressor(400, random_state=0).fit(X, X[:, 0] + rng.standard_normal(len(X)))
    assert model.precision_ == "int8"
    X = np.vstack([X[:50], 30 * X[:50]])
    assert_allclose(run(model, X)[0], model.predict(X), atol=1e-3)


def test_a_stream(rng):
    X = rng.random((60, 3))
    assert_same_classes(ELMClassifier(20).partial_fit(X, X[:, 0] > 0.5), X, 1e-9)


def test_refusals(monkeypatch):
    with pytest.raises(NotFittedError):
        ELMRegressor(3).to_onnx()
    model = ELMRegressor(3).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="dtype must be"):
        model.to_onnx("int32")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"fastelm\[onnx\]"):
        model.to_onnx()


def test_bounds_trend_and_clipped_sentinels(rng):
    X = rng.standard_normal((2000, 4))
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    X[5, 2], X[:, 3] = 99_999_999, 1
    model = fastelm.fit(X, y, n_neurons=60, precision="float64", random_state=0)
    assert model._state.encoding.limits
    far = X[:300] * rng.choice([1, 3, 50], (300, 4))
    with pytest.warns(UserWarning, match="far outside"):
        assert_allclose(run(model, far)[0], model.predict(far), atol=1e-3)


def test_the_probabilities_of_a_rare_class(rng):
    X = rng.standard_normal((60_000, 3))
    y = rng.random(len(X)) < 1 / (1 + np.exp(7.5 - 1.5 * X[:, 0]))
    model = ELMClassifier(32, precision="float64", random_state=0).fit(X, y)
    assert_allclose(run(model, X[:2000])[1], model.predict_proba(X[:2000]), atol=1e-4)


@pytest.mark.parametrize("classes", [False, True])
def test_a_frame_has_an_input_for_each_column(rng, classes):
    n = 3000
    table = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(0, 2, n)),
            "shop": [f"s{k}" for k in rng.integers(200, size=n)],
            "label": pd.Categorical(rng.choice(["S", "M", "L", None], n), ["S", "M", "L"], True),
            "when": pd.to_datetime(rng.integers(-4e7, 9e7, n), unit="s"),
            "wait": pd.to_timedelta(rng.integers(1000, size=n), unit="s"),
        }
    )
    y = table.shop.str.len() + table.when.dt.day_of_week + (table.label == "M") + rng.random(n)
    model = fastelm.fit(table, y > 7 if classes else y, n_neurons=60, precision="float64")
    table.loc[0, ["shop", "when"]] = "new", pd.NaT
    graph = model.to_onnx("float64")
    onnx.checker.check_model(graph, full_check=True)
    given = {
        "size": table["size"].to_numpy(),
        "shop": table.shop.to_numpy(object),
        "label_column": table.label.astype(object).fillna("").to_numpy(),
        "when": (table.when - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "wait": table.wait.dt.total_seconds().to_numpy(),
    }
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, given)[-1]
    assert_allclose(
        found, (model.decision_function if classes else model.predict)(table), atol=1e-6
    )


def test_a_cascades_rounded_links(digits):
    X = np.hstack([digits[0], digits[0][:, ::-1]])
    model = fastelm.CascadeELMClassifier(8, n_stages=2, precision="int8", random_state=0)
    assert model.fit(X, digits[2])._state.features.blocks[1].kind == "rounded_identity"
    assert_same_classes(model, X[:100], 1e-2)


@pytest.mark.parametrize(
    ("shape", "time_axis"), [((33,), 2), ((2,), 2), ((3, 130), 2), ((50, 2), 1)]
)
@pytest.mark.parametrize("precision", ["int8", "float64"])
def test_series_of_one_length(rng, shape, time_axis, precision):
    X = rng.standard_normal((60, *shape)).cumsum(axis=-1)
    model = fastelm.SeriesELMRegressor(
        256, time_axis=time_axis, precision=precision, alpha=100, random_state=0
    )
    model.fit(X, X.reshape(60, -1).std(axis=1))
    runtime = onnxruntime.InferenceSession(model.to_onnx("float64").SerializeToString())
    new, tolerance = X + rng.standard_normal(X.shape), 0.02 * model.predict(X).std()
    assert_allclose(runtime.run(None, {"X": new})[0], model.predict(new), atol=tolerance)
    new.reshape(60, -1)[0, 1] = np.nan
    assert np.isnan(runtime.run(None, {"X": new})[0]).tolist() == [True] + [False] * 59
