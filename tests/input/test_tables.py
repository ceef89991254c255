from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import CascadeELMRegressor, ELMRegressor, LRFELMRegressor, RandomFeatures


def columns(n, seed):
    """Plain lists, and a target that needs every column but the ID."""
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return [
            None if gap else value
            for value, gap in zip(values.tolist(), rng.random(n) < 0.15, strict=True)
        ]

    data = {
        "size": with_gaps(rng.standard_normal(n)),
        "count": with_gaps(rng.integers(4, size=n)),
        "colour": with_gaps(rng.choice(["red", "green", "blue"], n)),
        "member": with_gaps(rng.random(n) < 0.5),
        "id": [f"{seed}-{i}" for i in range(n)],
    }
    effect = {"red": 1, "green": -1, "blue": 3, None: 0}
    y = [
        (2 if size is None else size) + (count or 0) + effect[colour] + 2 * bool(member)
        for size, count, colour, member, _ in zip(*data.values(), strict=True)
    ]
    return data, np.array(y)


FRAMES = {
    "pandas": pd.DataFrame,
    "objects": lambda data: pd.DataFrame(data, dtype=object),
    "nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "categorical": lambda data: pd.DataFrame(data).astype({"colour": "category"}),
    "arrow-backed": lambda data: pd.DataFrame(data).convert_dtypes(dtype_backend="pyarrow"),
    "arrow": pa.table,
    "arrow-dictionary": lambda data: pa.table(
        data | {"colour": pa.array(data["colour"]).dictionary_encode()}
    ),
    "records": lambda data: pl.DataFrame(data).to_dicts(),
    "lazy": pl.LazyFrame,
    "polars": pl.DataFrame,
    "polars-categorical": lambda data: pl.DataFrame(data).cast({"colour": pl.Categorical}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_mixed_table_goes_straight_in(device, tmp_path, kind):
    (data, y), (test, y_test) = columns(400, 0), columns(200, 1)
    with pytest.warns(UserWarning, match="'id' looks like an identifier"):
        model = ELMRegressor(20, direct_links=True, random_state=0).fit(FRAMES[kind](data), y)
    assert model.n_features_in_ == 5
    assert model.coef_.shape == (20 + 3 + 3 + 1 + 4,)  # the ID adds one input, not 400
    model.save(tmp_path / "model.npz")
    for other in FRAMES.values():
        assert_allclose(
            fastelm.load(tmp_path / "model.npz").predict(other(test)), y_test, atol=1e-3
        )


def test_unseen_categories_and_gaps_where_there_were_none():
    table = pd.DataFrame({"x": np.arange(60.0), "kind": ["a", "b"] * 30})
    model = ELMRegressor(30, alpha=0.1, random_state=0).fit(table, table["x"])
    new = pd.DataFrame({"x": [10, 10, np.nan, 29.5], "kind": ["new", None, "a", "a"]})
    with pytest.warns(UserWarning, match="'kind' has levels that the model does not know in 25%"):
        predicted = model.predict(new)
    assert_allclose(predicted[:2], 10, atol=5)
    assert predicted[2] == pytest.approx(predicted[3])
    assert np.isfinite(model.predict(pl.DataFrame({"x": [None], "kind": [None]}))).all()


def test_numbered_categories_are_not_magnitudes():
    codes = pd.Series([10, 20, 30, None] * 20, dtype="category")
    model = ELMRegressor(1, direct_links=True).fit(codes.to_frame("code"), [0, 5, 0, 1] * 20)
    assert_allclose(model.predict(pd.DataFrame({"code": [20, 30]})), [5, 0], atol=1e-4)


def test_many_categories_cannot_blow_up_the_width():
    table = pd.DataFrame({"town": [f"town {i % 5000}" for i in range(20_000)]})
    assert RandomFeatures(1, direct_links=True).fit_transform(table).shape[1] == 1 + 64


@pytest.mark.parametrize("precision", ["int8", "float64"])
def test_nan_in_an_array_is_imputed_with_an_indicator(device, rng, precision):
    X = rng.standard_normal((500, 3))
    y, gaps = X[:, 0].copy(), rng.random(500) < 0.2
    X[gaps, 1], y[gaps] = np.nan, y[gaps] + 4
    before = X.copy()
    model = ELMRegressor(20, direct_links=True, precision=precision, random_state=0).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-3)
    assert_array_equal(X, before)
    X[5] = np.nan, 0, np.inf
    with pytest.raises(ValueError, match="infinity in column 2, row 5"):
        model.predict(X)


def test_streams_and_warm_starts_keep_the_first_encoding():
    (data, y), (more, y_more) = columns(300, 0), columns(300, 1)
    first, second = pd.DataFrame(data), pd.DataFrame(more).replace("blue", "red")
    first, second = first.drop(columns="id"), second.drop(columns="id")
    stream = (
        ELMRegressor(20, direct_links=True)
        .partial_fit(first, y)
        .partial_fit(second[:1], y_more[:1])
    )
    with pytest.warns(UserWarning, match="'colour' has levels that the model does not know"):
        stream.partial_fit(second[:1].assign(colour="pink"), y_more[:1])
    cascade = CascadeELMRegressor(5, n_stages=2, warm_start=True).fit(first, y)
    cascade.set_params(n_stages=3).fit(second, y_more)
    assert stream.score(first, y) > 0.95
    assert next(cascade.staged_score(first, y)) > 0.99


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("values", [[[1], [2]], [{"a": 1}, {"a": 2}]])
def test_a_column_that_cannot_be_used_is_named(frame, values):
    with pytest.raises(ValueError, match="column 'odd' has type"):
        ELMRegressor(3).fit(frame({"x": [1, 2], "odd": values}), [1, 2])


def test_text_where_numbers_were():
    model = ELMRegressor(3).fit(pd.DataFrame({"x": [Decimal(1), Decimal(2)]}), [1, 2])
    with pytest.raises(ValueError, match="column 'x' holds text"):
        model.predict(pd.DataFrame({"x": ["one"]}))


def test_images_may_not_have_gaps():
    with pytest.raises(ValueError, match="NaN in image 0"):
        LRFELMRegressor().fit(np.full((2, 12, 12), np.nan), [1, 2])


def test_a_stream_keeps_categories_that_came_once_or_says_that_it_cannot():
    once = pd.DataFrame({"g": pd.Categorical(list("abcdefgh"))})
    table, y = pd.concat([once] * 50), np.tile(np.arange(8.0), 50)
    assert ELMRegressor(50).prepare(once).partial_fit(table, y).score(table, y) > 0.99
    with pytest.warns(UserWarning, match="column 'g'"):
        ELMRegressor(50).prepare(once.astype(str))


@pytest.mark.parametrize("values", [[True, False], [10**17 + 1, 10**17 + 2]])
def test_categories_may_come_back_as_plain_values(values):
    table = pd.DataFrame({"g": values * 20})
    model = ELMRegressor(5, direct_links=True).fit(table.astype("category"), [0, 1] * 20)
    assert model.score(table, [0, 1] * 20) > 0.99


def test_a_text_column_that_was_empty():
    table = pd.DataFrame({"x": [1, 2], "note": pd.array([None, None], "string")})
    model = ELMRegressor(3).fit(table, [1, 2])
    assert np.isfinite(model.predict(table.fillna({"note": "late"}))).all()


@pytest.mark.parametrize("scale", [True, False])
def test_a_gap_counts_as_its_columns_mean(device, rng, scale):
    X = rng.normal(50, 1, (200, 2))
    model = ELMRegressor(20, direct_links=True, scale=scale, random_state=0).fit(X, X[:, 0])
    assert_allclose(model.predict([[np.nan, 50]]), model.predict([[X[:, 0].mean(), 50]]))
