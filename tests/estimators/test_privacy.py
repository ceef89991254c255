"""What a model keeps of its rows, and what `forget` can tell from that."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import CascadeELMRegressor, ELMClassifier, ELMRegressor


def table(rng, n):
    X = rng.standard_normal((n, 4))
    return X, np.sin(X[:, 0]) + 0.1 * rng.standard_normal(n)


def holds(stored, rows):
    return any(row.astype(kind).tobytes() in stored for row in rows for kind in "fd")


@pytest.mark.parametrize(
    "model",
    [
        ELMRegressor(30),
        ELMRegressor(700),
        ELMRegressor(30, solver="qr"),
        ELMRegressor(30, solver="iterative"),
        CascadeELMRegressor(5, n_stages=3),
    ],
)
def test_a_plain_fit_keeps_no_rows_and_still_goes_on(rng, model):
    X, y = table(rng, 300)
    model.set_params(alpha=1, random_state=0).fit(X[:250], y[:250])
    model.save(file := io.BytesIO(), statistics=True)
    stored, features = pickle.dumps(model), model.features_.transform(X[:20])[:, :12]
    for saved in (stored, file.getvalue()):
        assert not holds(saved, X[:20])
        assert not holds(saved, features[features.any(axis=1)])
    resumed = pickle.loads(stored).partial_fit(X[250:], y[250:])
    kept = model.set_params(keep_statistics=True, solver="auto").fit(X[:250], y[:250])
    assert holds(pickle.dumps(kept), X[:20])
    assert_allclose(resumed.predict(X), kept.partial_fit(X[250:], y[250:]).predict(X), atol=1e-6)


def test_a_few_more_rows_leave_alpha_and_the_probabilities_to_the_fit(digits):
    X, X_test, y, _ = digits
    model = ELMClassifier(200, random_state=0).fit(X[y < 9], y[y < 9])
    alpha, before = model.alpha_, model.predict_proba(X_test)
    after = model.partial_fit(X[y == 9][:2], [9, 9]).predict_proba(X_test)
    assert model.alpha_ == alpha
    assert np.abs(after[:, :9] - before).mean() < 0.01


@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
@pytest.mark.parametrize(
    ("start", "learned", "strangers"),
    [("partial_fit", 500, 1), ("partial_fit", 20_000, 100), ("fit", 2000, 1500)],
)
def test_forget_refuses_rows_never_learned(rng, precision, start, learned, strangers):
    (X, y), other = table(rng, learned), table(rng, strangers)
    model = getattr(ELMRegressor(100, precision=precision, random_state=0), start)(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="forget was given rows that the model has not seen"):
        model.forget(*other)
    assert_array_equal(model.predict(X), before)
    assert model.forget(X[150:], y[150:]).score(X, y) > 0.8


def test_forget_refuses_a_row_twice_or_with_another_target(rng):
    X, y = table(rng, 300)
    model = ELMRegressor(20).partial_fit(X, y).forget(X[:1], y[:1])
    for rows in [(X[:1], y[:1]), (X[1:2], y[1:2] + 1), (X[1:2], y[1:2], [2])]:
        with pytest.raises(ValueError, match="forget"):
            model.forget(*rows)
    model.forget(X[1:2], y[1:2], [0.5]).forget(X[1:2], y[1:2], [0.5])


@pytest.mark.filterwarnings("ignore:This model's trees cannot forget")
def test_a_sliding_window_is_never_refused(rng):
    X, y = table(rng, 30_000)
    model = fastelm.fit(X[:6000] ** 3, y[:6000], n_neurons=50, random_state=0)
    stream = ELMRegressor(50, precision="float32").partial_fit(X[:6000] ** 3, y[:6000])
    for each in (model, stream):
        for old in range(0, 24_000, 2000):
            new, gone = slice(old + 6000, old + 8000), slice(old, old + 2000)
            each.partial_fit(X[new] ** 3, y[new]).forget(X[gone] ** 3, y[gone])
        assert each.score(X**3, y) > 0.5
