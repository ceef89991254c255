"""Online learning beside recursive least squares, and a surrogate beside a Gaussian process."""

import itertools

import numpy as np
import pytest
from scipy.linalg import blas
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import fastelm

rng = np.random.default_rng(0)


@pytest.mark.parametrize("name", ["fastelm", "recursive least squares"])
@pytest.mark.benchmark(group="online: predict a row and learn it, 512 neurons")
def test_online(benchmark, name):
    X = rng.standard_normal((4000, 24))
    y, rows = X[:, 0] + rng.standard_normal(4000), itertools.count(2000)
    model = fastelm.ELMRegressor(512, alpha=10, forgetting_factor=0.9995, random_state=0)
    H = model.partial_fit(X[:2000], y[:2000]).features_.transform(X)
    inverse = np.asfortranarray(np.linalg.inv(H[:2000].T @ H[:2000] + 10 * np.eye(512)))
    coef = inverse @ (y[:2000] @ H[:2000])

    def ours(i):
        model.predict(X[i : i + 1])
        model.partial_fit(X[i : i + 1], y[i : i + 1])

    def recursive(i):  # with its features ready, and no checks
        gain = blas.dsymv(1, inverse, H[i])
        total = 1 + H[i] @ gain
        coef[:] += gain * (y[i] - H[i] @ coef) / total
        blas.dsyr(-1 / total, gain, a=inverse, overwrite_a=True)

    step = ours if name == "fastelm" else recursive
    benchmark.pedantic(lambda: step(next(rows)), rounds=3, iterations=600)


@pytest.mark.parametrize("name", ["fastelm", "gaussian process"])
@pytest.mark.benchmark(group="surrogate: 2,000 points of sin 3x · cos 2y")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_surrogate(benchmark, name):
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])
    fit = fastelm.fit if name == "fastelm" else GaussianProcessRegressor(RBF()).fit
    model = benchmark.pedantic(fit, (X[:2000], y[:2000]), rounds=2)
    benchmark.extra_info["rmse"] = float(np.std(model.predict(X[2000:]) - y[2000:]))
    assert benchmark.extra_info["rmse"] < 1e-3
