import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import ELMClassifier


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["pear", "apple", "fig"]),
        np.array(["pear", "apple"], object),
        np.array([True, False]),
        np.array([1000, -7, 3]),
        np.array([2.0, 1.0]),
    ],
)
def test_labels_come_back_as_given(device, rng, labels):
    codes = np.arange(90) % len(labels)
    X, y = codes[:, None] + 0.05 * rng.standard_normal((90, 2)), labels[codes]
    predicted = ELMClassifier(50, random_state=0).fit(X, y).predict(X)
    assert predicted.dtype == labels.dtype
    assert_array_equal(predicted, y)


def test_two_classes_agree_three_ways(device, rng):
    X = rng.standard_normal((400, 4))
    model = ELMClassifier(50).fit(X, X[:, 0] + rng.standard_normal(400) > 1)
    scores, probabilities = model.decision_function(X), model.predict_proba(X)
    assert_array_equal(model.predict(X), scores > 0)
    assert_array_equal(model.predict(X), probabilities[:, 1] > 0.5)
    assert_allclose(probabilities.sum(axis=1), 1)


def test_multilabel(device, rng):
    X = rng.standard_normal((100, 5))
    model = ELMClassifier(100, random_state=0).fit(X, X > 0)
    assert model.predict(X).shape == model.predict_proba(X).shape == (100, 5)
    assert np.mean(model.predict(X) == (X > 0)) > 0.9


@pytest.mark.parametrize(
    ("y", "complaint"),
    [
        ([0.5, 1, 2], "continuous"),
        (pd.Series(["a", None, "b"]), "missing"),
        (np.array(["a", 1, 2], object), "mixed"),
        ([[0, 2], [1, 0], [1, 1]], "only 0 and 1"),
    ],
)
def test_bad_labels(device, y, complaint):
    with pytest.raises(ValueError, match=complaint):
        ELMClassifier(5).fit(np.eye(3), y)


@pytest.mark.parametrize("weights", [[1, -1, 1], [1, np.nan, 1], [0, 0, 0], [1, 1]])
def test_bad_weights(device, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        ELMClassifier(5).fit(np.eye(3), [0, 1, 1], weights)
