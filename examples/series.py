"""Tell three gaits apart, from recordings of two sensors that differ in length and have gaps."""

import numpy as np

import fastelm

rng = np.random.default_rng(0)


def recording(gait):
    time = np.arange(rng.integers(80, 200)) * rng.uniform(0.25, 0.35) + rng.uniform(0, 7)
    sensors = np.array([np.sin(time), np.sin(time + gait) + 0.3 * np.sin((2 + gait) * time)])
    return np.where(rng.random(sensors.shape) < 0.02, np.nan, rng.normal(sensors, 0.4))


y = np.arange(300) % 3
X = [recording(gait) for gait in y]
model = fastelm.fit(X[:150], y[:150], random_state=0)
print(f"{type(model).__name__}: test accuracy {model.score(X[150:], y[150:]):.3f}")
