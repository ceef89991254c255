"""Importances and exports tell the truth, and `load` refuses what `predict` could not honour."""

import io
import json
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastelm


def fit(X, y, **params):
    return fastelm.fit(X, y, random_state=0, **params)


@pytest.mark.parametrize("as_level", [False, True])
def test_importances_see_a_rare_flag(rng, as_level):
    outage, a = np.arange(4000) % 200 == 77, rng.standard_normal(4000)
    state = np.where(outage, "down", rng.choice(["busy", "idle"], 4000)) if as_level else outage
    model = fit(pd.DataFrame({"a": a, "state": state}), a + 40 * outage + rng.normal(0, 0.2, 4000))
    assert model.feature_importances_[1] == pytest.approx(8 / 9, abs=0.07)


@pytest.mark.parametrize("period", [2, 24, 32])
def test_importances_see_a_column_that_cycles_with_the_rows(rng, period):
    X = np.c_[np.arange(3072) % period, rng.standard_normal(3072)]
    y = X[:, 0] / X[:, 0].std() + X[:, 1]
    model = fastelm.ELMRegressor(50, random_state=0).fit(X, y)
    assert_allclose(model.feature_importances_, 0.5, atol=0.06)


@pytest.mark.parametrize("params", [{}, {"n_rules": 60, "additive": True}])
@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_no_rule_splits_on_rounding(rng, params, real):
    count, price = rng.integers(1, 9, 1600).astype(real), rng.choice([0.1, 0.2, 0.3, 0.7], 1600)
    turns = (2 * np.pi * rng.integers(24, size=1600) / 24).astype(real)
    X = np.c_[price.astype(real) * count / count, np.cos(turns)].astype(np.float64)
    y = 10 * price + (count % 3 == 0) + (np.sin(turns) > 0) + rng.normal(0, 0.05, 1600)
    model = fit(X, y, **params)
    runtime = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(runtime.run(None, {"X": X.astype("f4")})[0], model.predict(X), atol=0.05)
    assert_allclose(model.predict(X.round(6)), model.predict(X), atol=0.05)


def test_a_float32_export_names_the_column_that_it_cannot_hold(rng):
    X = pd.DataFrame({"x": rng.random(300), "time": 1_700_000_000 + rng.integers(9000, size=300)})
    model = fastelm.ELMRegressor(9).fit(X, X.x)
    with pytest.warns(UserWarning, match=r"\['time'\].*float64"):
        model.to_onnx()
    assert model.to_onnx("float64").graph.node


def altered(model, change):
    """The model's file, with valid checksums, after ``change(state, arrays)``."""
    model.save(file := io.BytesIO())
    arrays = dict(np.load(io.BytesIO(file.getvalue())))
    header = json.loads(arrays.pop("header").item())
    change(header["state"], arrays)
    np.savez(file := io.BytesIO(), header=np.array(json.dumps(header).encode()), **arrays)
    return io.BytesIO(file.getvalue())


def one_side_twice(state, arrays):
    parents = arrays[state["blocks"][-1]["parents"]["array"]]
    parents[-1] = parents[parents >= 0][0]  # not a root's, which any number of rules may have


def no_such_class(state, arrays):
    arrays[state["summary"]["waiting"][0]["y"]["array"]][0] = 7


DAMAGE = {
    "two rules on one side": ("rules", one_side_twice),
    "repeated block": ("rules", lambda state, _: state.update(blocks=state["blocks"] * 999)),
    "label": ("stream", no_such_class),
    "repeated chunk": (
        "stream",
        lambda s, _: s["summary"]["waiting"].extend(s["summary"]["waiting"] * 999),
    ),
    "factor": ("sparse", lambda state, _: state["encoding"]["sparse"].update(factors=[np.nan])),
    "dilation": (
        "series",
        lambda s, arrays: arrays[s["blocks"][0]["layouts"]["array"]].fill(2**30),
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_load_refuses(rng, damage):
    X, y = rng.standard_normal((200, 12)), np.arange(200) % 2
    wide = sparse.hstack([1000.0 * y[:, None], sparse.random(200, 2000, 0.01, random_state=rng)])
    kind, change = DAMAGE[damage]
    model = {
        "rules": lambda: fastelm.ELMRegressor(8, n_rules=30, random_state=0).fit(
            X, X[:, 0] * X[:, 1]
        ),
        "stream": lambda: fastelm.ELMClassifier(8).partial_fit(X, y),
        "sparse": lambda: fit(wide.tocsr(), y, n_neurons=0),
        "series": lambda: fastelm.SeriesELMClassifier(16).fit(X, y),
    }[kind]()
    assert fastelm.load(altered(model, lambda *_: None)).n_features_in_ == model.n_features_in_
    with pytest.raises(ValueError, match="not a fastelm model"):
        fastelm.load(altered(model, change))


def test_a_files_series_length_does_not_size_a_prediction(rng):
    X = rng.standard_normal((40, 30))
    model = fastelm.SeriesELMRegressor(16).fit(X, X[:, 0])
    loaded = fastelm.load(altered(model, lambda s, _: s["encoding"].update(shape=[1, 2**31 - 1])))
    with warnings.catch_warnings(action="error"):
        assert_allclose(loaded.predict([X[0], X[1, :25]]), model.predict([X[0], X[1, :25]]))
