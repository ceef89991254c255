from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

from fastelm import CascadeELMRegressor, ELMRegressor
from fastelm._model.error_scale import _independent_units


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (ELMRegressor(1500, alpha=0.1), 1000),  # nearly interpolates its training rows
        (ELMRegressor(), 20_000),
        (ELMRegressor(solver="iterative"), 20_000),
        (CascadeELMRegressor(n_stages=5), 5000),
    ],
)
def test_coverage(rng, model, rows, coverage):
    X, y = make_friedman1(rows + 5000, random_state=0)
    Y = np.column_stack([y + rng.standard_t(3, len(y)), 100 * rng.standard_normal(len(y))])
    lower, upper = (
        model.set_params(random_state=0)
        .fit(X[:rows], Y[:rows])
        .predict_interval(X[rows:], coverage)
    )
    inside = (lower <= Y[rows:]) & (Y[rows:] <= upper)
    assert inside.mean(axis=0) == pytest.approx([coverage] * 2, abs=0.04)


def test_too_few_rows_for_the_coverage(rng):
    X = rng.random((9, 2))
    model = ELMRegressor(5).fit(X, X[:, 0])
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    assert np.isinf(model.predict_interval(X, 0.95)).all()
    assert model.predict_interval(X)[0].shape == (9,)
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)


def test_groups_in_time_are_numbered_by_their_first_row():
    groups, times = np.array([7, 3, 7, 5, 3, 5]), np.array([4.0, 2, 3, 0, 9, 8])
    data = SimpleNamespace(
        groups=groups, ordered=True, rows=SimpleNamespace(count=6), times_of=times.take
    )
    assert _independent_units(data, slice(None), 6).tolist() == [2, 1, 2, 0, 1, 0]
