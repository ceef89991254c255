import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastelm
import reference
from fastelm import ELMClassifier, ELMRegressor, RandomFeatures


@parametrize_with_checks(
    [ELMClassifier(40, alpha=0.1), ELMRegressor(40, alpha=0.1), RandomFeatures(9)]
)
def test_scikit_learn_checks(device, estimator, check):
    check(estimator)


@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
@pytest.mark.parametrize("n_neurons", [250, 1500])
@pytest.mark.parametrize("direct_links", [False, True])
@pytest.mark.parametrize("weighing", [None, "levels", "real"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.too_large_to_emulate
def test_is_ridge_on_its_features(
    device, digits, rng, precision, n_neurons, direct_links, weighing, fit_intercept
):
    X, X_test, y, _ = digits
    weights = {None: None, "levels": rng.integers(0, 3, len(y)), "real": rng.random(len(y))}[
        weighing
    ]
    model = ELMRegressor(n_neurons, alpha=3, precision=precision, direct_links=direct_links)
    model.set_params(fit_intercept=fit_intercept, random_state=0).fit(X, y, weights)
    ridge = Ridge(3, fit_intercept=fit_intercept).fit(model.features_.transform(X), y, weights)
    tolerance = {"int8": 3e-5, "float32": 1e-3, "float64": 1e-6}[precision]
    assert_allclose(model.coef_, ridge.coef_, atol=tolerance)
    assert_allclose(model.intercept_, ridge.intercept_, atol=10 * tolerance)
    expected = ridge.predict(model.features_.transform(X_test))
    assert_allclose(model.predict(X_test), expected, atol=10 * tolerance)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 3: 0.2}])
@pytest.mark.too_large_to_emulate
def test_classifier_is_ridge_on_signs(device, digits, class_weight):
    X, _, y, _ = digits
    model = ELMClassifier(100, class_weight=class_weight, random_state=0).fit(X, y)
    ridge = RidgeClassifier(model.alpha_, class_weight=class_weight)
    assert_allclose(model.coef_, ridge.fit(model.features_.transform(X), y).coef_, atol=1e-8)


def test_int8_model_is_the_same_on_every_instruction_set_and_thread_count(
    instruction_set, go_portable, digits
):
    X, X_test, y, _ = digits
    model = ELMClassifier(300, alpha=1, precision="int8", random_state=0).fit(X, y)
    alone = clone(model).set_params(n_jobs=1).fit(X, y)
    assert_array_equal(model.coef_, alone.coef_)
    scores = model.decision_function(X_test)
    go_portable()
    on_cpu = model.decision_function(X_test)
    # The GPU multiplies by the coefficients in float64, and the CPU by 31 bits of them.
    assert_allclose(scores, on_cpu, rtol=0, atol=1e-7 if instruction_set == "cuda" else 0)
    assert_array_equal(on_cpu[:1], model.decision_function(X_test[:1]))


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize("init", ["gaussian", "uniform", "orthogonal"])
@pytest.mark.too_large_to_emulate
def test_every_activation_learns_and_survives_copying(device, digits, tmp_path, activation, init):
    X, X_test, y, y_test = digits
    model = ELMClassifier(400, activation=activation, init=init, precision="int8", random_state=0)
    assert model.fit(X, y).score(X_test, y_test) > 0.93
    model.save(tmp_path / "model.npz")
    copies = pickle.loads(pickle.dumps(model)), fastelm.load(tmp_path / "model.npz")
    for copy in (*copies, clone(model).fit(X, y)):
        assert_array_equal(copy.predict_proba(X_test), model.predict_proba(X_test))


@pytest.mark.too_large_to_emulate
def test_as_many_neurons_as_rows_does_not_collapse(device, digits):
    X, X_test, y, y_test = digits
    assert ELMClassifier(len(X), random_state=0).fit(X, y).score(X_test, y_test) > 0.96


def test_rank_deficient_features_show_the_fallback(device, rng):
    X = rng.integers(0, 2, (300, 3))  # eight different rows
    y = X @ [1, 2, 4] + rng.random(300)
    for precision in ("int8", "float32", "float64"):
        model = ELMRegressor(50, alpha=0, precision=precision, random_state=0).fit(X, y)
        assert model.solver_ == "svd"
        distinct, which = np.unique(X, axis=0, return_inverse=True)  # BLAS may round copies apart
        expected = reference.ridge(model.features_.transform(distinct)[which.ravel()], y, 0)[0][
            :, 0
        ]
        assert_allclose(model.coef_, expected, atol=1e-6)


def test_pipeline_and_grid_search(digits):
    X, X_test, y, y_test = digits
    search = GridSearchCV(ELMClassifier(random_state=0), {"n_neurons": [5, 200]}, cv=2, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"n_neurons": 200}
    pipeline = make_pipeline(RandomFeatures(300, random_state=0), RidgeClassifier())
    assert pipeline.fit(X, y).score(X_test, y_test) > 0.95


def test_multi_output_regression_keeps_digits_under_a_large_offset(device, rng):
    X = rng.standard_normal((3000, 3))
    Y = np.column_stack([X[:, 0] + 1e12, 1e-9 * X[:, 1]])
    model = ELMRegressor(50, direct_links=True, alpha=1e-6, precision="int8").fit(X, Y)
    assert np.all(np.abs(model.predict(X) - Y).max(axis=0) < [1e-3, 1e-14])


@pytest.mark.parametrize(
    "params",
    [
        {"n_neurons": 0},
        {"n_neurons": 2.5},
        {"activation": "gelu"},
        {"init": None},
        {"weight_scale": -1},
        {"direct_links": "yes"},
        {"alpha": -1},
        {"alpha": []},
        {"alpha": np.nan},
        {"solver": "lu"},
        {"precision": "int4"},
        {"scale": "minmax"},
        {"n_jobs": 0},
        {"verbose": "loud"},
        {"random_state": -1},
        {"class_weight": "equal"},
        {"class_weight": {"0": 2}},
    ],
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        ELMClassifier(**params).fit([[0], [1]], [0, 1])
