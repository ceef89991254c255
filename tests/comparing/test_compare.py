import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import accuracy_score
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import fastelm
from fastelm import ELMClassifier, ELMRegressor, compare

X, y = load_iris(return_X_y=True)


def test_an_elm_against_an_mlp_by_default():
    result = compare(X, y, n_splits=3, n_repeats=1, random_state=0)
    assert list(result.scores) == ["ELM", "MLP"]
    assert min(scores.mean() for scores in result.scores.values()) > 0.8
    header, *rows = str(result).splitlines()
    assert "weighted F1" in header
    assert [row.endswith("best") for row in rows] == [name == result.best for name in result.scores]


def test_scores_and_the_corrected_t_test():
    models = [DummyRegressor(), ELMRegressor(5, random_state=1)]
    result = compare(X[:, 1:], X[:, 0], models, n_splits=4, n_repeats=2, random_state=3)
    folds = RepeatedKFold(n_splits=4, n_repeats=2, random_state=3)
    first, second = (
        -cross_val_score(m, X[:, 1:], X[:, 0], cv=folds, scoring="neg_root_mean_squared_error")
        / np.ptp(X[:, 0])
        for m in models
    )
    assert_allclose(list(result.scores.values()), [first, second])
    t = stats.ttest_rel(first, second).statistic / np.sqrt(1 + 8 / 3)
    assert result.p_value(*result.scores) == pytest.approx(2 * stats.t.sf(t, 7))
    assert result.best == "ELMRegressor"
    assert not hasattr(models[1], "coef_")


def test_folds_and_seeds_are_shared():
    result = compare(X, y, [ELMClassifier(3), ELMClassifier(3), DummyClassifier()], random_state=0)
    assert_array_equal(result.scores["ELMClassifier 1"], result.scores["ELMClassifier 2"])
    assert result.p_value("ELMClassifier 1", "ELMClassifier 2") == 1
    assert result.p_value("ELMClassifier 1", "DummyClassifier") < 1e-3


@pytest.mark.parametrize("frames", [pd, pl])
def test_tables_text_labels_and_functions(frames):
    table = frames.DataFrame({"length": X[:, 2], "wide": np.where(X[:, 3] > 1.7, "yes", "no")})
    labels = frames.Series(np.array(["a", "b", "c"])[y])
    result = compare(table, labels, {"fit": fastelm.fit}, n_splits=2, n_repeats=1)
    assert result.scores["fit"].min() > 0.85


@pytest.mark.parametrize("name", ["fit", "dtype", "shape", "_mask", "detach"])
def test_a_column_may_have_any_name(name):
    table = pd.DataFrame({name: X[:, 2], "width": X[:, 3]})
    result = compare(table, y, {"fit": fastelm.fit}, n_splits=2, n_repeats=1, random_state=0)
    assert result.scores["fit"].min() > 0.85


def test_bad_arguments():
    with pytest.raises(TypeError, match="data first"):
        compare([ELMClassifier()], X, y)
    with pytest.raises(ValueError, match="mixes"):
        compare(X, y, [ELMClassifier(), ELMRegressor()])
    with pytest.raises(ValueError, match="must vary"):
        compare(X, 0 * y, task="regression")
    with pytest.raises(ValueError, match="inconsistent"):
        compare(X, y[1:])


def mixed_frame(rng):
    X = pd.DataFrame({"a": rng.standard_normal(200), "city": rng.choice(["x", "y"], 200)})
    return X.assign(b=X.a.where(rng.random(200) > 0.2)), X.city + "!"


@pytest.mark.parametrize("form", ["frame", "lazy", "records", "columns", "gaps", "text", "ragged"])
def test_it_takes_what_fit_takes(rng, form):
    X, y = mixed_frame(rng)
    is_x = (X.city == "x").to_numpy()
    X = {
        "frame": X,
        "lazy": pl.from_pandas(X).lazy(),
        "records": X.to_dict("records"),
        "columns": X.to_dict("list"),
        "gaps": np.column_stack([X.b, is_x]),
        "text": [f"from {city * 3} today" for city in X.city],
        "ragged": [np.sin(np.arange(30 + i % 9) * (1 + own)) for i, own in enumerate(is_x)],
    }[form]
    result = fastelm.compare(X, y, n_splits=2, n_repeats=1, random_state=0)
    assert min(scores.mean() for scores in result.scores.values()) > 0.9


def test_a_dummy_is_not_the_best_on_a_rare_class(rng):
    X = rng.standard_normal((1500, 3))
    y = rng.random(1500) < 0.02 * np.exp(0.8 * X[:, 0])
    models = {"dummy": DummyClassifier(), "elm": fastelm.ELMClassifier(20)}
    result = fastelm.compare(X, y, models, n_repeats=1, random_state=0)
    assert (result.metric, result.best) == ("ROC AUC", "elm")


def test_scoring_and_groups(rng):
    groups = np.arange(300) // 10
    X, y = rng.standard_normal((30, 4))[groups], rng.standard_normal(30)[groups]
    models = {"memory": KNeighborsRegressor(1), "mean": DummyRegressor()}
    options = {"scoring": "neg_mean_absolute_error", "random_state": 0}
    assert fastelm.compare(X, y, models, **options).best == "memory"
    assert fastelm.compare(X, y, models, groups=groups, **options).best == "mean"
    with pytest.raises(ValueError, match="at least n_splits"):
        fastelm.compare(X, y, models, groups=groups % 3)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("form", [pd.DataFrame, lambda y: y.astype(object), list])
def test_rare_classes_in_any_form_get_the_same_scores(rng, form):
    X = rng.standard_normal((150, 3))
    y, models = (X[:, 0] > 1.3).astype(int), [DummyClassifier(), ELMClassifier(30)]
    clean, result = (compare(X, each, models, n_repeats=1, random_state=0) for each in (y, form(y)))
    assert (result.metric, result.best) == ("ROC AUC", "ELMClassifier")
    assert_array_equal(result.scores["ELMClassifier"], clean.scores["ELMClassifier"])


@pytest.mark.parametrize("row_shape", [(2, 20), (8, 8, 3)])
def test_the_default_pair_takes_arrays_of_series_and_images(rng, row_shape):
    labels = np.arange(60) % 2
    rows = (rng.standard_normal((60, *row_shape)).T + 2 * labels).T
    result = compare(rows, labels, n_splits=2, n_repeats=1, random_state=0)
    assert min(scores.mean() for scores in result.scores.values()) > 0.8


@pytest.mark.parametrize(
    ("labels", "options", "complaint"),
    [
        (y, {"scoring": lambda model, X, y: np.nan}, "ELM scores NaN on fold 0"),
        (y, {"scoring": accuracy_score}, "make_scorer"),
        (np.eye(3, dtype=int)[y], {}, "multi-label"),
        (pd.Series(["a", "b", None] * 50), {}, "missing"),
    ],
)
def test_what_cannot_be_scored_is_named(labels, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        compare(X, labels, n_repeats=1, **options)
