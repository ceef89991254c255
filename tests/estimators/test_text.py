import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm._input.text import Vocabulary


def phrases(rng, n_rows, n_topics=3):
    """Return texts of eight words, of which two belong to the topic."""
    words = np.array(["".join(letters) for letters in rng.choice(list("abcdefghij"), (600, 6))])
    topics, picks = rng.integers(n_topics, size=n_rows), rng.integers(100, 600, (n_rows, 8))
    picks[:, :2] = 10 * topics[:, None] + rng.integers(10, size=(n_rows, 2))
    return [" ".join(row) for row in words[rng.permuted(picks, axis=1)]], topics


def reloaded(model):
    model.save(file := io.BytesIO(), statistics=True)
    return fastelm.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_texts_in_any_container(rng, form):
    texts, y = phrases(rng, 900)
    model = reloaded(fastelm.fit(form(texts[:600]), y[:600], random_state=0))
    assert model.score(form(texts[600:]), y[600:]) > 0.95
    assert_array_equal(model.predict(form(texts[:1])), model.predict(texts)[:1])


def test_gaps_odd_texts_and_what_is_not_text(rng):
    texts, y = phrases(rng, 300)
    model = fastelm.fit([None, np.nan, "", "\ud800", *texts], [0, 0, 0, 0, *y])
    assert_array_equal(*model.decision_function([None, "ÆØÅ"]))
    for bad, cause in (
        (texts[0], "list of strings"),
        (np.eye(3), "list of strings"),
        (["a", 3], "row 1 is int"),
        ([], "no rows"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.predict(bad)
    with pytest.raises(ValueError, match="text"):
        model.to_onnx()
    assert model.partial_fit(texts[:9], y[:9]).score(texts, y) > 0.95


def test_a_few_short_texts():
    texts = ["good film", "bad film", "good book", "bad book"] * 10
    model = fastelm.fit(texts, [1.5, -1.5] * 20, random_state=0)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(texts[:2]), [1.5, -1.5], atol=0.2)


def test_the_hashes_that_saved_models_depend_on():
    assert Vocabulary.learn(["Ab cd", "ab cd"]).hashes.tolist() == [
        71313569,
        263454865,
        525598828,
        631736636,
        690136888,
    ]


@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.DataFrame, lambda X: dd.from_pandas(pd.DataFrame(X), 3)]
)
def test_a_column_of_text_works_with_the_others(rng, form):
    texts, topics = phrases(rng, 2400)
    X = pd.DataFrame({"note": texts, "size": rng.standard_normal(2400)})
    y = (topics == 1) | (X["size"].to_numpy() > 0.5)
    model = reloaded(fastelm.fit(form(X[:2000].to_dict("list")), y[:2000], random_state=0))
    assert model.columns_["note"].startswith("free text")
    assert model.score(X[2000:], y[2000:]) > 0.9
    rows = X[2000:2003].assign(note=[texts[2000], None, "nothing known"])
    assert_allclose(model.decision_function(rows.to_dict("records")), model.decision_function(rows))
    assert_allclose(model.predict_contributions(rows).sum(axis=1), model.decision_function(rows))
    assert model.partial_fit(X[2000:], y[2000:]).feature_importances_.min() > 0.2


def test_text_that_says_nothing_is_not_memorised(rng):
    texts, _ = phrases(rng, 3000)
    X = pd.DataFrame({"note": texts, "size": rng.standard_normal(3000)})
    y = X["size"] + rng.standard_normal(3000)
    model = fastelm.fit(X[:2000], y[:2000], random_state=0)
    low, high = model.predict_interval(X[2000:])
    assert model.score(X[2000:], y[2000:]) > 0.42
    assert np.mean((low <= y[2000:]) & (y[2000:] <= high)) > 0.85


def test_a_stream_says_that_it_ignores_text(rng):
    texts, y = phrases(rng, 300)
    X = pd.DataFrame({"note": texts, "size": rng.random(300)})
    with pytest.warns(UserWarning, match="free text|knows only 0 levels"):
        fastelm.ELMClassifier(10).partial_fit(X, y)


@pytest.mark.parametrize("gap", ["", None])
def test_texts_may_start_with_many_gaps(gap):
    texts, labels = [gap] * 100 + ["good film", "bad film"] * 20, [0] * 100 + [1, 2] * 20
    for given in (texts, np.array(texts, object)):
        assert fastelm.fit(given, labels).predict(["bad film", ""]).tolist() == [2, 0]
