import copy
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import ELMClassifier, ELMRegressor
from fastelm._model.learning.stream import Stream
from fastelm._model.model import Model


@pytest.fixture
def solves(monkeypatch):
    """Counts the full solves."""
    calls, solve = [], Stream._solve
    monkeypatch.setattr(Stream, "_solve", lambda *arguments: calls.append(1) or solve(*arguments))
    return calls


@pytest.mark.parametrize("fading", [1, 0.999])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_row_by_row_is_the_batch_fit(rng, solves, fading, fit_intercept):
    X, weights = rng.standard_normal((2500, 4)), rng.integers(1, 3, 2500)
    Y = np.sin(X[:, :2]) + 5
    online = ELMRegressor(
        96, alpha=2, forgetting_factor=fading, fit_intercept=fit_intercept, random_state=0
    )
    batch = copy.deepcopy(online.prepare(X)).partial_fit(X, Y, sample_weight=weights)
    online.partial_fit(X[:700], Y[:700], sample_weight=weights[:700])
    for run in (slice(i, i + 2) for i in range(700, 2500, 2)):
        online.predict(X[run])
        online.partial_fit(X[run], Y[run], sample_weight=weights[run])
    assert_allclose(online.predict(X), batch.predict(X), atol=1e-6)
    assert len(solves) < 7


def test_forgetting_rows_and_meeting_a_class(rng, solves):
    X = rng.standard_normal((600, 4))
    y = np.digitize(X[:, 0], [0, 1])
    online = ELMClassifier(96, alpha=1, direct_links=True, random_state=0).prepare(X)
    batch = copy.deepcopy(online).partial_fit(X[20:], y[20:])
    online.partial_fit(X, y)
    for i in range(20):
        online.predict(X[:1])
        online.forget(X[i : i + 1], y[i : i + 1])
    assert_allclose(online.coef_, batch.coef_, atol=1e-6)
    assert len(solves) == 2
    assert_allclose(*(each.partial_fit(X[:1], [7]).coef_ for each in (online, batch)), atol=1e-6)


def tracked_pair(rng):
    X = rng.standard_normal((400, 4))
    model = ELMRegressor(96, alpha=1, random_state=0).partial_fit(X[:300], X[:300, 0])
    twin = copy.deepcopy(model)
    for each in (model, twin):
        each.predict(X[:1])
        each.partial_fit(X[300:301], X[300:301, 0])
    return X, model, twin


def test_an_update_that_is_interrupted_after_its_rotation_changes_nothing(rng, monkeypatch):
    X, model, twin = tracked_pair(rng)
    before = model.predict(X)
    with monkeypatch.context() as patch:
        patch.setattr(Model, "with_network", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[301:302], [1e3])
    assert_array_equal(model.predict(X), before)
    for each in (model, twin):
        each.partial_fit(X[302:303], X[302:303, 0])
    assert_allclose(model.coef_, twin.coef_, atol=1e-8)


def test_a_reader_keeps_the_solution_that_it_has_taken(rng):
    X, model, _ = tracked_pair(rng)
    network = model._solved().solution.network
    coef = network.coef.copy()
    model.partial_fit(X[301:302], [1e3])
    assert_array_equal(network.coef, coef)
    assert np.abs(model.coef_ - coef[:, 0]).max() > 1


def test_parameters_that_change_between_rows_are_read(rng):
    X, model, _ = tracked_pair(rng)
    model.alpha = alphas = [7.0]
    assert model.partial_fit(X[:1], X[:1, 0]).alpha_ == 7
    alphas[0] = 9.0
    assert model.partial_fit(X[:1], X[:1, 0]).alpha_ == 9
    with pytest.raises(ValueError, match="forgetting_factor"):
        model.set_params(forgetting_factor=2).partial_fit(X[:1], X[:1, 0])
