import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1

import fastelm
from fastelm import ELMClassifier, ELMRegressor
from fastelm._model.preparing.workspace import Workspace
from fastelm._settings import memory

ROWS = np.arange(300)


def fit(y, **params):
    return fastelm.fit(ROWS[:, None], y, n_neurons=5, **params)


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (np.where(ROWS % 2, "a", "b"), ELMClassifier),
        (ROWS % 2 == 0, ELMClassifier),
        (pd.Series(ROWS % 30 * 7, dtype="category"), ELMClassifier),
        (ROWS % 2 * 2.0 - 1, ELMClassifier),
        (ROWS % 26 + 1, ELMClassifier),
        (np.column_stack([ROWS % 2, ROWS % 3 == 0]), ELMClassifier),
        (ROWS, ELMRegressor),
        (ROWS % 100 * 3, ELMRegressor),
        (ROWS % 3 / 2, ELMRegressor),
        (np.column_stack([ROWS % 3, ROWS % 4]), ELMRegressor),
    ],
)
def test_task_is_guessed(device, y, kind):
    assert type(fit(y)) is kind


def test_a_doubtful_guess_warns_and_task_settles_it(device):
    ratings = ROWS % 5 * 10
    with pytest.warns(UserWarning, match="task="):
        assert type(fit(ratings)) is ELMClassifier
    assert type(fit(ratings, task="regression")) is ELMRegressor


def test_params_override_and_show(device):
    features = fit(ROWS, activation="threshold").features_.transform(ROWS[:, None])
    assert set(np.unique(features[:, :5])) == {0, 1}
    with pytest.raises(ValueError, match="n_nuerons"):
        fit(ROWS, n_nuerons=3)


@pytest.mark.parametrize("init", ["gaussian", "uniform", "orthogonal", "pairs"])
def test_the_callers_init_is_honoured(init):
    X, y = make_friedman1(500, 20, random_state=0)
    given = {"n_neurons": 20, "init": init, "random_state": 0}
    found, expected = fastelm.fit(X, y, **given), ELMRegressor(**given).fit(X, y)
    assert_allclose(found.features_.transform(X)[:, :20], expected.features_.transform(X))


def test_the_windows_suit_the_callers_filter_size(rng):
    images, y = rng.random((20, 28, 28)), np.arange(20) % 2
    model = fastelm.fit(images, y, filter_size=20, n_filters=2, augment=None)
    assert model.coef_.shape == (1, 3 * 3 * 2 * 2)


def test_the_number_of_filters_of_one_solve_does_not_depend_on_free_memory(rng, monkeypatch):
    class Planned(Exception): ...

    def draw(workspace, blocks=()):
        widths.append(workspace.config.extent(workspace.data.rows.shape).width)
        raise Planned

    monkeypatch.setattr(Workspace, "draw", draw)
    images, widths = rng.random((9000, 6, 6)), []
    for free in (1 << 29, 1 << 40):
        monkeypatch.setattr(memory, "free_memory", lambda free=free: free)
        with pytest.raises(Planned):
            fastelm.fit(images, images[:, 0, 0], augment=None, max_stages=0)
    assert widths[0] == widths[1] > 8000


@pytest.mark.too_large_to_emulate
def test_is_accurate_with_no_tuning(device, digits):
    X, X_test, y, y_test = digits
    assert fastelm.fit(X, y, random_state=0).score(X_test, y_test) > 0.975
