import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastelm


def homes(rng, n_rows=3000):
    X = pd.DataFrame(
        {
            "age": rng.uniform(0, 100, n_rows),
            "city": rng.choice(["Oslo", "Bergen", "Tromsø"], n_rows),
            "income": np.exp(2 * rng.standard_normal(n_rows)),
            "noise": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows)),
        }
    )
    terms = np.column_stack([3.0 * (X.age > 60), 2.0 * (X.city == "Oslo"), np.tanh(X.income)])
    return X, terms.sum(axis=1) + 0.1 * rng.standard_normal(n_rows), terms


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_rules": 60, "additive": True},
        {"n_rules": 0, "additive": True, "direct_links": True},
        {"loss": "poisson"},
    ],
)
def test_each_column_gets_its_own_term(rng, params):
    X, y, terms = homes(rng)
    is_count = "loss" in params
    model = fastelm.fit(X, np.exp(y) if is_count else y, random_state=0, **params)
    parts, predicted = model.predict_contributions(X), model.predict(X)
    assert_allclose(parts.sum(axis=1), np.log(predicted) if is_count else predicted, atol=1e-9)
    assert np.ptp(parts[:, -1]) < 1e-9
    for j in range(3):
        assert np.corrcoef(parts[:, j], terms[:, j])[0, 1] > 0.85
    assert np.abs(parts[:, 3]).mean() < 0.06
    assert_allclose(model.predict_contributions(X[7:8]), parts[7:8], atol=1e-3)


@pytest.mark.parametrize("kind", [fastelm.ELMRegressor, fastelm.CascadeELMRegressor])
def test_neurons_that_fit_a_sum_of_curves_give_each_curve(rng, kind):
    X = rng.uniform(-2, 2, (4000, 3))
    terms = np.column_stack([np.sin(X[:, 0]), X[:, 1] ** 2, 0 * X[:, 2]])
    parts = kind(random_state=0).fit(X, terms.sum(axis=1)).predict_contributions(X)
    assert (parts[:, :3] - terms).std(axis=0).max() < 0.1


def test_a_linear_model_gives_its_coefficient_times_the_change(rng):
    X = rng.standard_normal((500, 3)) + 5
    model = fastelm.ELMRegressor(0, direct_links=True, alpha=0).fit(X, X @ [2, -1, 0])
    parts = model.predict_contributions(X)
    assert_allclose(parts[:, :3], (X - X.mean(axis=0)) * [2, -1, 0], atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classes_sum_to_their_scores(device, rng, n_classes):
    X, y, _ = homes(rng, 600)
    model = fastelm.fit(X, np.digitize(y, [1, 3, 4.5][: n_classes - 1]), random_state=0)
    parts = model.predict_contributions(X[:30])
    assert parts.shape == (30, 5, 4)[: 2 if n_classes == 2 else 3]
    assert_allclose(parts.sum(axis=1), model.decision_function(X[:30]), atol=1e-9)


def test_prototypes_credit_the_columns_that_they_read(rng):
    clusters = rng.integers(80, size=4000)
    X = rng.standard_normal((4000, 160))
    X[:, :100] += 0.6 * rng.standard_normal((80, 100))[clusters]
    model = fastelm.fit(X, clusters % 2, random_state=0)
    assert model._state.features.has_prototypes
    parts = model.predict_contributions(X[:100])
    assert_allclose(parts.sum(axis=1), model.decision_function(X[:100]), atol=1e-9)
    assert np.abs(parts[:, :100]).mean() > np.abs(parts[:, 100:-1]).mean()


def test_a_series_says_which_channel_and_time_counted(rng):
    X, y = 0.3 * rng.standard_normal((200, 3, 80)), np.arange(200) % 2
    X[y == 1, 1, 50:56] += [3, -3] * 3
    model = fastelm.fit(X, y, model="series", n_filters=256, random_state=0)
    parts = model.predict_contributions(X[y == 1])
    assert_allclose(parts.sum(axis=1), model.decision_function(X[y == 1]), atol=1e-9)
    channel, step = np.unravel_index(parts[:, :-1].mean(axis=0).argmax(), (3, 80))
    assert (channel, 48 <= step < 58) == (1, True)
    ragged = [X[0], X[1, :, :60]]
    assert not model.predict_contributions(ragged)[1, :-1].reshape(3, 80)[:, 60:].any()
    assert len(fastelm.plot.contributions(model, X[:1]).lines) == 3


def test_sparse_rows_stay_sparse_and_images_are_refused(rng):
    X = sparse.random(300, 2000, 0.01, "csr", random_state=0)
    model = fastelm.ELMRegressor(0, direct_links=True).fit(X, X @ rng.random(2000))
    parts = model.predict_contributions(X)
    assert parts.nnz <= X.nnz + 300
    assert_allclose(np.ravel(parts.sum(axis=1)), model.predict(X))
    images = rng.random((30, 9, 9))
    with pytest.raises(ValueError, match="not of images"):
        fastelm.LRFELMRegressor(2).fit(images, rng.random(30)).predict_contributions(images)


@pytest.mark.parametrize(("start", "step"), [(20240101, 1), (1.7e9, 60), (1000, 1e-4)])
def test_a_rules_name_has_the_digits_that_decide(rng, start, step):
    X = pd.DataFrame({"v": start + step * rng.integers(0, 28, 300)})
    features = fastelm.RandomFeatures(0, n_rules=4, random_state=0).fit(X, np.sin(X.v.rank() / 50))
    for name, values in zip(features.get_feature_names_out(), features.transform(X).T, strict=True):
        assert (X.eval(name.partition(" (")[0]) == (values > 0)).all()


def test_a_rules_name_says_where_it_is_on(rng):
    X, y, _ = homes(rng)
    features = (
        fastelm.ELMRegressor(4, n_rules=30, additive=True, scale="robust").fit(X, y).features_
    )
    names, values = features.get_feature_names_out(), features.transform(X)
    assert len(set(names)) == len(names)
    assert "city = Oslo" in names
    assert any(name.startswith("age from ") for name in names)
    rules = [j for j in range(len(names) - 30, len(names)) if "noise" not in names[j]]
    assert any(" and " in names[j] for j in rules)
    for j in rules:
        query = names[j].partition(" (")[0].replace(" = ", " == ")
        for city in X.city.unique():
            query = query.replace(city, repr(city))
        assert np.mean(X.eval(query) == (values[:, j] > 0)) > 0.999


def test_a_name_in_a_plot_stays_text(rng):
    X = pd.DataFrame(rng.random((50, 2)), columns=[r"$\bad{$", "b"])
    model = fastelm.ELMRegressor(9).fit(X, X.sum(axis=1))
    for ax in (fastelm.plot.contributions(model, X[:1]), fastelm.plot.importances(model)):
        ax.figure.canvas.draw()
        assert {label.get_text() for label in ax.get_yticklabels()} == set(X.columns)
