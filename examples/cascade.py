"""Grow a full cascade on two spirals, one neuron at a time."""

import numpy as np

from fastelm import CascadeELMClassifier

rng = np.random.default_rng(0)
angle, y = rng.uniform(1.5, 11, 2000), rng.integers(2, size=2000)
X = (angle * (2 * y - 1))[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
X += 0.2 * rng.standard_normal(X.shape)

model = CascadeELMClassifier(n_neurons=1, activation="tanh", random_state=0).fit(X[:1000], y[:1000])
for stage, accuracy in enumerate(model.staged_score(X[1000:], y[1000:]), start=1):
    if stage % 10 == 1 or stage == model.n_stages_:
        print(f"stage {stage:3}: test accuracy {accuracy:.3f}")
