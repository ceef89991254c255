"""Predict each row of a drifting stream, and then learn from it."""

import numpy as np

from fastelm import ELMRegressor

rng = np.random.default_rng(0)
X = rng.standard_normal((2500, 3))
y = np.sin(X[:, 0] + np.arange(2500) / 400) + 0.05 * rng.standard_normal(2500)

for factor in (1, 0.99):
    model = ELMRegressor(64, alpha=0.1, forgetting_factor=factor, random_state=0)
    model.partial_fit(X[:500], y[:500])
    errors = []
    for i in range(500, len(y)):
        errors.append(model.predict(X[i : i + 1])[0] - y[i])
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    print(f"forgetting_factor={factor}: RMSE {np.sqrt(np.mean(np.square(errors))):.3f}")
