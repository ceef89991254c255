import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastelm import ELMClassifier, ELMRegressor, RandomFeatures


def unaligned(X):
    copy = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    copy[:] = X
    return copy


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "list": lambda X: X.tolist(),
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("f2", "f4", ">f8", "u1", "i8", "O")
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("precision", ["int8", "float64"])
@pytest.mark.too_large_to_emulate
def test_any_form_gives_what_a_clean_array_does(device, digits, form, precision):
    X, X_test, y, _ = digits
    model = ELMClassifier(50, alpha=1, precision=precision, random_state=0)
    expected = model.fit(X, y).decision_function(X_test)
    change = FORMS[form]
    assert_array_equal(model.fit(change(X), y).decision_function(change(X_test)), expected)


@pytest.mark.parametrize("units", [1e9, 1e-9, 1e200])
@pytest.mark.parametrize("precision", ["int8", "float64"])
@pytest.mark.too_large_to_emulate
def test_the_units_of_a_column_do_not_matter(device, digits, units, precision):
    X, X_test, y, y_test = digits
    model = ELMClassifier(300, activation="tanh", precision=precision, random_state=0)
    expected = model.fit(X, y).score(X_test, y_test)
    factors = np.where(np.arange(64) == 20, units, 1)
    score = model.fit(X * factors, y).score(X_test * factors, y_test)
    assert score == pytest.approx(expected, abs=0.005)


def test_a_nearly_constant_column_is_not_blown_up(device, rng):
    X = rng.random((2000, 20))
    X[:, 0], X[0, 0] = 0, 1e-4
    features = RandomFeatures(100, random_state=0).fit(X)
    X[:, 0] = 1
    assert features.transform(X).max() < 10


@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.eye(4), [0, 1, 0, 1]),
        (np.eye(4), [7, 7, 7, 7]),
        ([[0], [1], [2], [3]], [0, 0, 1, 1]),
        ([[0, 5], [1, 5], [2, 5], [3, 5]], [0, 0, 1, 1]),
        ([[5], [5], [5]], [1, 1, 1]),
        ([[1, 2]], [3]),
    ],
)
@pytest.mark.filterwarnings("ignore:The features are constant")
def test_tiny_problems(device, X, y, precision):
    for alpha in ("auto", 0, 1e-3):
        model = ELMClassifier(10, alpha=alpha, precision=precision, random_state=0).fit(X, y)
        assert np.allclose(model.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(model.predict(X), y)


def with_value(value, row):
    X = np.ones((20_000, 3)).cumsum(axis=0)
    X[row, 2] = value
    return X


@pytest.mark.parametrize(
    ("X", "y", "complaint"),
    [
        (with_value(np.inf, 19_999), np.ones(20_000), "infinity in column 2, row 19999"),
        (with_value(-np.inf, 0)[:9], np.ones(9), "infinity in column 2, row 0"),
        (np.ones((3, 3)), [1, np.nan, 2], "y contains NaN in row 1"),
        (np.ones((2, 3)), [[1, 1], [1, np.inf]], "y contains infinity in column 1, row 1"),
        (np.ones((0, 3)), [], "no rows"),
        (np.ones((3, 3)), [1, 2], "3 rows but y has 2"),
        (np.ones(3), [1, 2, 3], "Reshape your data"),
        (np.ones((2, 3)), ["a", "b"], "needs numbers in y"),
        (np.ones((2, 3), "S1"), [1, 2], "must hold numbers"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_alone(device, rng, X, y, complaint):
    good = rng.random((30, 3))
    model = ELMRegressor(20, random_state=0).fit(good, good[:, 0])
    before = model.predict(good)
    with pytest.raises(ValueError, match=complaint):
        model.fit(X, y)
    assert_array_equal(model.predict(good), before)


def test_bad_input_at_prediction(device, rng):
    model = ELMRegressor(20, precision="int8").fit(rng.random((30, 3)), rng.random(30))
    with pytest.raises(ValueError, match="X has 2 features, but ELMRegressor is expecting 3"):
        model.predict([[1, 2]])
    with pytest.raises(ValueError, match=r"too large .* column 1"):
        model.predict([[1, 1e300, 3]])


def test_dataframe_columns_are_known_by_name(device, rng):
    table = pd.DataFrame(rng.random((30, 3)), columns=["a", "b", "c"])
    model = ELMRegressor(20).fit(table, table["a"])
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["c", "b", "a"]])
    with pytest.raises(ValueError, match=r"missing: \['c'\]"):
        model.predict(table[["a", "b"]])
    with pytest.raises(ValueError, match="infinity in column 'b'"):
        model.predict(table.assign(b=np.inf))
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(table.to_numpy())


def test_dataframe_with_numbered_columns_is_not_silently_reordered(device, rng):
    table = pd.DataFrame(rng.random((30, 3)))
    with pytest.raises(ValueError, match="same order"):
        ELMRegressor(20).fit(table, table[0]).predict(table[[2, 1, 0]])


@pytest.mark.parametrize("shape", [(20_000, 10_000), (900, 100_000)])
def test_sparse_input_is_never_dense_whole(rng, shape):
    X = sparse.random(*shape, 1e-3, "csr", random_state=rng)  # 1.6 GB and 0.7 GB if dense
    tracemalloc.start()
    ELMRegressor(20, alpha=1, solver="dual" if shape[0] < 999 else "auto").fit(
        X, rng.random(shape[0])
    ).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6
