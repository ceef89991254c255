"""Stand in for a costly function, and find its minimum by the surrogate's own gradient."""

import numpy as np
from scipy.optimize import minimize

import fastelm


def simulate(x):
    return np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1]) + x[:, 1] ** 2


X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
model = fastelm.fit(X, simulate(X), random_state=0)
found = minimize(
    lambda x: model.predict([x])[0],
    [0.0, 0.3],
    jac=lambda x: model.gradient([x])[0],
    bounds=[(-1, 1)] * 2,
)
error = found.fun - simulate(found.x[None])[0]
print(f"minimum at {found.x.round(4)}, where the error is {error:.0e}")
