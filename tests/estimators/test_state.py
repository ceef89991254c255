"""A fitted model does not change under its user."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastelm
from fastelm import CascadeELMRegressor, ELMClassifier, ELMRegressor, LRFELMRegressor

X = np.random.default_rng(0).standard_normal((12_000, 4, 4))
y = X[:, 0, 0] + np.random.default_rng(1).standard_normal(len(X))

CHANGES = {"precision": "float64", "alpha": 1e6, "fit_intercept": False, "scale": False}
CHANGES |= {"n_neurons": 7, "activation": "tanh", "topology": "single", "n_stages": 5}
CHANGES |= {"solver": "svd", "n_filters": 3, "pooling": "rectified", "augment": "flip"}


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def said(model):
    rows = 30 * X[:20]  # far enough out to saturate 8-bit codes
    return np.concatenate(
        [*model.predict_interval(rows), model.coef_, model.features_.transform(rows).ravel()]
    )


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [
        ELMRegressor(400),
        CascadeELMRegressor(10, n_stages=3),
        LRFELMRegressor(40, filter_size=2, pool_size=2, pool_stride=1),
    ],
)
def test_set_params_waits_for_the_next_fit(model, learn, tmp_path):
    model = getattr(copy.deepcopy(model), learn)(X, y + 100)
    twin = copy.deepcopy(model)
    model.set_params(**{name: CHANGES[name] for name in CHANGES.keys() & model.get_params().keys()})
    model.save(tmp_path / "model.npz")
    for each in (pickle.loads(pickle.dumps(model)), fastelm.load(tmp_path / "model.npz"), model):
        assert_array_equal(said(each), said(twin))
    assert model.fit(X[:99], y[:99]).alpha_ == 1e6


def test_threads_that_learn_at_once_lose_no_rows(frequent_switches):
    model = ELMRegressor(20, alpha=1, random_state=0).prepare(X)
    alone = copy.deepcopy(model).partial_fit(X[:600], y[:600])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda i: model.partial_fit(X[i : i + 1], y[i : i + 1]), range(600)))
    assert_allclose(model.coef_, alone.coef_, atol=1e-9)


def test_a_prediction_is_of_one_state_while_another_thread_adds_classes(frequent_switches):
    labels = np.repeat(np.arange(30, 0, -1), 5)  # each new class shifts all the others' columns
    rows = np.eye(31)[labels]
    model = ELMClassifier(80, alpha=0.01, random_state=0).prepare(rows)
    model.partial_fit(rows[:15], labels[:15])
    with ThreadPoolExecutor(1) as pool:
        chunks = np.split(np.arange(15, 150), 27)
        writer = pool.submit(lambda: [model.partial_fit(rows[i], labels[i]) for i in chunks])
        while True:
            assert_array_equal(model.predict(rows[:15]), labels[:15])
            if writer.done():
                break
    assert len(writer.result()[-1].classes_) == 30
