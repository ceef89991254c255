"""Columns and targets as people have them are read as they were meant, at any size."""

import io
import unicodedata

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastelm
from fastelm._features.drawing.sample import InputSample


def layer(X):
    return fastelm.RandomFeatures(0, direct_links=True, scale=False).fit(X)


@pytest.mark.parametrize("n", [60, 600, 20_000])
@pytest.mark.parametrize("n_lettered", [1, 4, 15])
def test_codes_that_are_mostly_digits_are_categories_at_any_size(rng, n, n_lettered):
    codes = rng.choice([*map(str, range(400, 420)), "250.83"], n).astype(object)
    codes[::12] = [f"V{50 + i % n_lettered}" for i in range(len(codes[::12]))]
    with pytest.warns(UserWarning, match="'code' holds codes such as 'V50'"):
        fitted = layer(pd.DataFrame({"code": codes}))
    assert "categories" in fitted.columns_["code"]
    with pytest.warns(UserWarning, match="does not know"):
        assert len(fitted.transform(pd.DataFrame({"code": ["V999"] * 99}))) == 99


def test_codes_among_cells_that_are_numbers():
    with pytest.warns(UserWarning, match="'code' holds codes such as 'V57'"):
        fitted = layer(pd.DataFrame({"code": [428, "V57", 250, 401.0] * 9}))
    assert fitted.columns_["code"] == "4 categories"


def test_numbers_that_came_as_text_take_a_new_word_as_a_gap(rng):
    fitted = layer(pd.DataFrame({"dose": [f"{v:.3f}" for v in rng.random(200)]}))
    fitted.save(file := io.BytesIO())
    with pytest.warns(UserWarning, match="'dose' holds cells such as 'trace'"):
        found = fastelm.load(file).transform(pd.DataFrame({"dose": ["0.25", "trace", None]}))
    assert (found[0, 0], found[1, 0]) == (0.25, found[2, 0])


def test_versions_that_differ_by_a_last_zero_stay_apart():
    X = pd.DataFrame({"version": ["3.1", "3.2", "3.10"] * 9})
    with pytest.warns(UserWarning, match="'version' holds both '3.1' and '3.10'"):
        assert len(np.unique(layer(X).transform(X), axis=0)) == 3


def test_a_flag_may_come_back_as_text():
    X = pd.DataFrame({"open": [True, False] * 9, "x": np.arange(18.0)})
    for spell in (str, lambda flag: str(flag).upper()):
        assert_array_equal(
            layer(X).transform(X.assign(open=X.open.map(spell))), layer(X).transform(X)
        )


def test_a_level_is_one_in_either_unicode_form():
    forms = [unicodedata.normalize(form, "Zürich") for form in ("NFC", "NFD")]
    X = pd.DataFrame({"city": [*forms, "Bern", "Bern"] * 5})
    found = layer(X).transform(X)
    assert (found.shape[1], found[0].tolist()) == (2, found[1].tolist())


def test_a_record_gets_the_same_answer_alone_bare_or_in_a_batch(rng):
    fitted = layer(pd.DataFrame(rng.random((30, 2)), columns=["a", "b"]))
    whole, lacking = {"b": 0.5, "a": 0.25}, {"a": 0.25}
    expected = fitted.transform([whole, lacking])
    assert_array_equal(fitted.transform(whole), expected[:1])
    assert_array_equal(fitted.transform({"a": [0.25, 0.25], "b": [0.5, None]}), expected)
    for given in (lacking, [lacking]):
        with pytest.warns(UserWarning, match=r"lacks \['b'\]"):
            assert_array_equal(fitted.transform(given), expected[1:])
    with pytest.raises(ValueError, match=r"unseen.*'bb'"):
        fitted.transform({"a": 1, "bb": 2})


def test_amounts_as_targets_are_not_a_class_each(rng):
    X = rng.uniform(1, 50, (120, 1))
    amount = pd.Series(600 * X[:, 0]).round()
    waits = pd.to_timedelta(amount, unit="s")
    for y in (waits, waits + pd.Timestamp("2024"), list(waits), amount.map("${:,.2f}".format)):
        with pytest.raises(ValueError, match=r"Convert them to numbers.*task='classification'"):
            fastelm.fit(X, y)
    with pytest.warns(UserWarning, match="numbers as text"):
        assert fastelm.fit(X, amount.map("{:.0f}".format), effort="quick").score(X, amount) > 0.99


@pytest.mark.parametrize("ordered", [False, True])
def test_any_frame_that_narwhals_reads(ordered):
    when = pd.date_range("2024-01-01", periods=60, freq="7h", tz="+01:00")
    sizes = pd.Categorical(["small", "large", "medium"] * 20, ["small", "medium", "large"], ordered)
    X = pd.DataFrame({"size": sizes, "count": np.arange(60), "when": when})
    expected, table = layer(X).transform(X), pa.Table.from_pandas(X)
    terse = table.set_column(2, "when", table["when"].cast(pa.timestamp("us", "+0100")))
    for frame in (table, terse, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_array_equal(layer(frame).transform(frame), expected)
    plain = pl.DataFrame({"count": pl.Series(range(60), dtype=pl.Int128), "kind": list("abc") * 20})
    relation = duckdb.sql("select range as count, 'abc'[range % 3 + 1] as kind from range(60)")
    assert_array_equal(layer(plain).transform(plain), layer(relation).transform(relation))
    assert (
        fastelm.fit(relation, np.arange(60) % 3, effort="quick").score(relation, np.arange(60) % 3)
        == 1
    )


def test_intervals_hold_on_repeated_rows(rng):
    X = rng.standard_normal((4000, 2))
    y, thrice = X[:, 0] + rng.standard_normal(4000), rng.permutation(np.tile(np.arange(900), 3))
    low, high = fastelm.fit(X[thrice], y[thrice], random_state=0).predict_interval(X[1500:])
    assert np.mean((low < y[1500:]) & (y[1500:] < high)) > 0.86


@pytest.mark.parametrize(("low", "high"), [(2000, 2025), (1.7e9, 1.73e9), (-274, -272)])
def test_a_sparse_model_learns_from_a_column_that_is_far_from_zero(rng, low, high):
    words = sparse.random(2000, 3000, 0.005, "csr", random_state=rng) / 2
    number = rng.uniform(low, high, 2000)
    X, y = sparse.hstack([words, number[:, None]], "csr"), number > (low + high) / 2
    fastelm.fit(X[:1500], y[:1500], random_state=0).save(file := io.BytesIO())
    assert fastelm.load(file).score(X[1500:], y[1500:]) > 0.95


def waves(rng, n=160, length=60):
    y = np.arange(n) % 2
    X = np.sin(np.outer(0.3 + 0.15 * y, np.arange(length)) + rng.uniform(0, 7, (n, 1)))
    return X + rng.normal(0, 0.3, X.shape), y


def fit_series(X, y, **params):
    return fastelm.fit(X, y, n_filters=256, random_state=0, **params)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("ragged", [False, True])
def test_named_channels_are_matched_by_name(rng, library, ragged):
    X, y = waves(rng)
    frames = [library.DataFrame({"ax": x, "ay": rng.standard_normal(60)}) for x in X]
    frames = [frame[: 60 - ragged * (i % 9)] for i, frame in enumerate(frames)]
    swapped = [frame[["ay", "ax"]] for frame in frames]
    fit_series([*frames[:50], *swapped[50:100]], y[:100]).save(file := io.BytesIO())
    model = fastelm.load(file)
    assert model.score(swapped[100:], y[100:]) > 0.95
    assert_array_equal(model.decision_function(swapped), model.decision_function(frames))
    with pytest.raises(ValueError, match=r"'az'.*'ay'"):
        model.predict([library.DataFrame({"ax": X[0], "az": X[1]})])


def test_named_steps_and_a_column_of_arrays(rng):
    X, y = waves(rng)
    wide = pd.DataFrame(X).add_prefix("t")
    model = fit_series(wide[:100], y[:100], model="series")
    assert_array_equal(model.predict(wide.sort_index(axis=1)), model.predict(wide))
    column = pd.Series([x[: 50 + i % 10] for i, x in enumerate(X)])
    assert fit_series(column[60:], y[60:]).score(column[1:60], y[1:60]) > 0.95


@pytest.mark.parametrize("fill", [1e20, 9.97e36, -9999])
@pytest.mark.parametrize("row", [0, 75])
def test_a_fill_value_is_a_gap(rng, fill, row):
    X, y = waves(rng)
    filled, gapped = X.copy(), X.copy()
    filled[row, 20], gapped[row, 20] = fill, np.nan
    with pytest.warns(UserWarning, match="fill value"):
        model = fit_series(filled, y, model="series")
    assert_allclose(model.coef_, fit_series(gapped, y, model="series").coef_)


def test_series_in_other_units_or_of_other_lengths_are_warned_of(rng):
    X, y = waves(rng)
    model = fit_series(X, y, model="series")
    for other in (9.81 * X, X / 9.81, X + 273, 1e6 * X):
        with pytest.warns(UserWarning, match="another scale"):
            model.predict(other)
    for other in (X[:, :12], X.repeat(4, axis=1)):
        with pytest.warns(UserWarning, match="length of about"):
            model.predict([other[0], other[1, 1:]])


@pytest.mark.parametrize(
    "X",
    [
        [],
        [[]] * 4,
        [np.ones(9), np.ones(0)] * 2,
        [np.ones(9), None] * 2,
        [np.ones(9), "text"] * 2,
        [np.ones(9), np.ones((2, 2, 2))] * 2,
        np.full((4, 9), np.nan),
        pd.Series([], dtype=object),
    ],
    ids=range(8),
)
def test_every_refusal_of_series_has_a_message(X):
    with pytest.raises(ValueError, match=r"\w+ \w+ \w+"):
        fit_series(X, [0, 1, 0, 1], model="series")


@pytest.mark.parametrize(
    ("width", "params"), [(131_072, {"precision": "int8"}), (16_385, {"n_rules": 5})]
)
def test_rows_that_are_too_wide_are_refused_before_a_sample_is_drawn(monkeypatch, width, params):
    monkeypatch.setattr(InputSample, "of", None)
    with pytest.raises(ValueError, match=f"at most {width - 1:,} inputs"):
        fastelm.fit(np.eye(4, width), [0.5, 1, 2, 3], **params)
