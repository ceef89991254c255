import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastelm
import reference
from fastelm import CascadeELMClassifier, CascadeELMRegressor, ELMClassifier


def expected_failures(estimator):
    reason = "probabilities come from held-out rows, and a repeated row may be on both sides"
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(checks, reason) if is_classifier(estimator) else {}


@parametrize_with_checks(
    [kind(8, n_stages=3, alpha=0.1) for kind in (CascadeELMClassifier, CascadeELMRegressor)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(device, estimator, check):
    check(estimator)


def literal(model, X, Y, weights=None):
    features = model.features_.transform(X)
    neurons, inputs = np.hsplit(features, [model.n_stages_ * model.n_neurons_])
    stages = np.hsplit(neurons, model.n_stages_)
    return reference.cascade(stages, inputs, Y, model.alpha_, model.topology == "full", weights)


@pytest.mark.parametrize("topology", ["shallow", "single", "full"])
@pytest.mark.parametrize("precision", ["int8", "float64"])
@pytest.mark.parametrize(("size", "alpha"), [(1, 1e-6), (3, 0), (7, 1e-3), (20, 10)])
def test_agrees_with_a_literal_chain_of_fits(device, rng, topology, precision, size, alpha):
    X, y = make_friedman1(700, 5, noise=0.5, random_state=0)
    Y, weights = np.column_stack([y, np.sin(9 * X[:, 0])])[:600], rng.random(600)
    model = CascadeELMRegressor(
        size, n_stages=30, topology=topology, alpha=alpha, activation="tanh"
    )
    model.set_params(precision=precision, random_state=0).fit(X[:600], Y, weights)
    # The literal version's outputs hold the intercept, which its later intercepts absorb.
    assert_allclose(list(model.staged_predict(X)), literal(model, X, Y, weights), atol=2e-3)
    assert_allclose(
        model.predict(X), model.features_.transform(X) @ model.coef_.T + model.intercept_, atol=1e-6
    )


@pytest.mark.parametrize("alpha", [0, 1])
def test_collinear_class_scores(device, digits, alpha):
    X, _, y, _ = digits
    X = X[:, X.std(axis=0) > 2]
    model = CascadeELMClassifier(20, n_stages=5, alpha=alpha, random_state=0).fit(X, y)
    assert model.solver_ == ("cholesky" if alpha else "svd")
    expected = literal(model, X, 2 * np.eye(10)[y] - 1)[-1]
    assert_allclose(model.decision_function(X), expected, atol=1e-5)


def spiral_score(model):
    scores = []
    for seed in range(8):
        X, y = reference.two_spirals(2000, seed)
        model.set_params(activation="tanh", random_state=seed).fit(X[:1000], y[:1000])
        scores.append(model.score(X[1000:], y[1000:]))
    return np.mean(scores)


@pytest.mark.parametrize("size", [5, 10, 25])
@pytest.mark.too_large_to_emulate
def test_shallow_beats_plain_elm_on_spirals(device, size):
    shallow = spiral_score(CascadeELMClassifier(size, topology="shallow"))
    assert shallow > spiral_score(ELMClassifier(size))


@pytest.mark.too_large_to_emulate
def test_only_the_full_cascade_solves_spirals_a_neuron_at_a_time(device):
    assert spiral_score(CascadeELMClassifier(1, n_stages=50)) > 0.95
    assert spiral_score(CascadeELMClassifier(1, n_stages=50, topology="single")) < 0.85


@pytest.mark.too_large_to_emulate
def test_growth_stops_when_it_stops_paying(device, rng):
    X, y = reference.two_spirals(2000, 0)
    model = fastelm.fit(X[:1000], y[:1000], model="cascade", n_neurons=2, random_state=0)
    curve = list(model.staged_score(X[1000:], y[1000:]))
    assert len(curve) == model.n_stages_ > 10
    assert curve[0] < 0.8
    assert curve[-1] == model.score(X[1000:], y[1000:]) > 0.95
    linear = CascadeELMRegressor(random_state=0).fit(X, X[:, 0] + rng.standard_normal(2000))
    assert linear.n_stages_ <= 3


@pytest.mark.parametrize("topology", ["single", "full"])
@pytest.mark.parametrize("precision", ["int8", "float64"])
def test_warm_start_adds_stages(device, tmp_path, topology, precision):
    X, y = make_friedman1(600, 5, random_state=0)
    model = CascadeELMRegressor(4, n_stages=3, topology=topology, alpha=0.01, warm_start=True)
    model.set_params(precision=precision, random_state=0).fit(X, y).save(tmp_path / "model.npz")
    first = list(model.staged_predict(X))

    model = fastelm.load(tmp_path / "model.npz").set_params(n_stages=8).fit(X, y)
    assert_allclose(model.predict(X), literal(model, X, y)[-1][:, 0], atol=1e-5)
    if precision == "float64":
        assert_allclose(model.predict(X), clone(model).fit(X, y).predict(X), atol=1e-6)

    model.set_params(n_stages=9).fit(X[:200], y[:200])  # other rows change no earlier stage
    assert_allclose(list(model.staged_predict(X))[:3], first, atol=1e-6)
    before = model.predict(X)
    for change in ({"n_stages": 2}, {"n_stages": 12, "n_neurons": 5}):
        with pytest.raises(ValueError, match="warm_start"):
            model.set_params(**change).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_many_links_are_rounded_for_classes(rng, tmp_path):
    X = rng.standard_normal((3000, 100))
    y = X[:, 0] + np.abs(X[:, 1]) > 0.8
    model = CascadeELMClassifier(30, n_stages=4, precision="int8", random_state=0).fit(X, y)
    rounded, links = model.features_.transform(X)[:, -100:], (X - X.mean(axis=0)) / X.std(axis=0)
    assert 0.005 < np.abs(rounded - links).max() < 0.03
    model.save(tmp_path / "model")
    assert (
        fastelm.load(tmp_path / "model").decision_function(X) == model.decision_function(X)
    ).all()
    assert model.score(X, y) > model.set_params(precision="float64").fit(X, y).score(X, y) - 0.02


@pytest.mark.parametrize("weighted", [False, True])
def test_a_gram_matrix_that_does_not_fit_is_summed_in_bands(rng, weighted):
    X = rng.standard_normal((1500, 6))
    y, weights = np.sin(X[:, 0]) + X[:, 1], rng.random(1500) if weighted else None
    model = CascadeELMRegressor(200, n_stages=12, alpha=1, precision="int8", random_state=0)
    expected = model.fit(X, y, weights).predict(X)
    assert_allclose(
        model.set_params(memory_limit="48MiB").fit(X, y, weights).predict(X), expected, atol=1e-4
    )
