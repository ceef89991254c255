import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastelm import ELMClassifier, ELMRegressor
from fastelm._model.learning.stream import Stream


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
