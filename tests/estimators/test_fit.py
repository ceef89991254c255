import numpy as np
import pandas as pd
import pytest

import fastelm
from fastelm import ELMClassifier, ELMRegressor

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
    assert fit(ROWS, activation="sine").get_params()["activation"] == "sine"
    with pytest.raises(ValueError, match="n_nuerons"):
        fit(ROWS, n_nuerons=3)


@pytest.mark.too_large_to_emulate
def test_is_accurate_with_no_tuning(device, digits):
    X, X_test, y, y_test = digits
    assert fastelm.fit(X, y, random_state=0).score(X_test, y_test) > 0.975
