"""The backpropagation baseline must be a fair opponent: about as fast as scikit-learn's."""

import pytest
from sklearn import neural_network

import data
from fastelm.baselines import MLPClassifier


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("batch_size", [16, 200])
@pytest.mark.parametrize("library", ["fastelm", "scikit-learn"])
def test_mlp(time_fit, folder, library, batch_size):
    X, y, X_test, y_test = data.wide(folder)
    shared = {"alpha": 0.01, "batch_size": batch_size, "random_state": 0}
    model = MLPClassifier(100, max_epochs=10, patience=None, scale=False, **shared)
    if library == "scikit-learn":
        model = neural_network.MLPClassifier(100, max_iter=10, tol=0, **shared)
    time_fit(f"MLP, batches of {batch_size}", model.fit, X[:10_000], y[:10_000], X_test, y_test)
