"""Inputs that break other ELM libraries, put to every kind of classifier."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits

import fastelm
from fastelm import CascadeELMClassifier, ELMClassifier, LRFELMClassifier

DIGITS = load_digits()
X, y = DIGITS.images[:400], DIGITS.target[:400]
X_test, y_test = DIGITS.images[400:700], DIGITS.target[400:700]

small_lrf = partial(LRFELMClassifier, 12, filter_size=3, pool_size=3, pool_stride=1)
MODELS = {
    "elm": ELMClassifier(400),
    "refined": ELMClassifier(400, init="anchored", n_refine=1, scale="robust"),
    "pairs": ELMClassifier(400, init="pairs"),
    "single": CascadeELMClassifier(100, n_stages=4, topology="single"),
    "full": CascadeELMClassifier(100, n_stages=4, topology="full"),
    "lrf": small_lrf(),
    "patches": small_lrf(filters="patches", pooling="rectified", augment="shift"),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param]).set_params(random_state=0)


@pytest.mark.parametrize("alpha", ["auto", [0, 1, 100]])
def test_about_as_many_features_as_rows(model, alpha):
    assert model.set_params(alpha=alpha).fit(X, y).score(X_test, y_test) > 0.8


def test_bad_input_leaves_it_as_it_was(model):
    before = model.fit(X, y).decision_function(X_test)
    infinite = X.copy()
    infinite[7, 2, 3] = np.inf
    for bad_X, bad_y, complaint in [
        (infinite, y, "infinity"),
        (X, np.where(y == 3, np.nan, y), "NaN"),
        (X[:0], y[:0], "no rows"),
        (X, y[1:], "399"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            model.fit(bad_X, bad_y)
    with pytest.raises(ValueError, match="fitted on shape"):
        model.predict(X[:, 1:])
    assert np.array_equal(model.decision_function(X_test), before)


def test_two_named_classes_agree_three_ways(model):
    names = np.array(["even", "odd"])
    predicted = model.fit(X, names[y % 2]).predict(X_test)
    probabilities = model.predict_proba(X_test)
    assert np.array_equal(predicted, names[probabilities.argmax(axis=1)])
    assert np.array_equal(predicted == "odd", model.decision_function(X_test) > 0)
    assert np.allclose(probabilities.sum(axis=1), 1)


def test_multilabel(model):
    labels = y[:100, None] > np.arange(5)
    assert (model.fit(X[:100], labels).predict(X[:100]) == labels).mean() > 0.9


@pytest.mark.parametrize("labels", [[0, 1, 0, 1], [5, 5, 5, 5]])
@pytest.mark.parametrize("scale", [1, 0])
@pytest.mark.filterwarnings("ignore:The features are constant")
def test_four_rows(model, labels, scale):
    assert set(model.fit(scale * X[:4], labels).predict(X_test)) <= set(labels)
    assert np.isfinite(model.predict_proba(X_test)).all()


def test_any_form_of_array(model):
    expected = model.fit(X, y).decision_function(X_test)
    for form in (np.asfortranarray(X), X[::-1].copy()[::-1], X.astype(">f8"), X.tolist()):
        assert np.array_equal(model.fit(form, y).decision_function(X_test), expected)


def test_threads_and_copies_agree(model, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda each: each.fit(X, y), clone([model] * 3))
    first.save(tmp_path / "model.npz")
    for other in (*others, fastelm.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(first))):
        assert np.array_equal(other.predict_proba(X_test), first.predict_proba(X_test))
