"""Each kernel, beside the BLAS or LAPACK call that does its job."""

import numpy as np
import pytest
from scipy import linalg
from sklearn.linear_model import Ridge

from fastelm import _cpu, kernels
from fastelm._backend import CpuBackend

rng = np.random.default_rng(0)
CODES = rng.integers(-128, 128, (4096, 4096), np.int8)
X = rng.standard_normal((4096, 784), np.float32)


@pytest.fixture(params=_cpu.runnable_kernels())
def instruction_set(request):
    _cpu.use_kernels(request.param)
    yield
    _cpu.use_kernels(_cpu.runnable_kernels()[0])


@pytest.mark.benchmark(group="gram: 4,096 x 4,096")
@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
def test_gram(benchmark, instruction_set, precision):
    backend = CpuBackend()
    benchmark(backend.add_gram, CODES.astype(precision), 1.0, backend.triangle(4096))


@pytest.mark.benchmark(group="gram: 4,096 x 4,096")
def test_gram_by_ssyrk(benchmark):
    total = np.zeros((4096, 4096), np.float32, order="F")
    benchmark(linalg.blas.ssyrk, 1, CODES.astype(np.float32).T, 1, total, overwrite_c=True)


@pytest.mark.benchmark(group="project: 4,096 x 784 into 4,096")
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("step", [0.02, None], ids=["int8", "float32"])
def test_project(benchmark, activation, step):
    benchmark(
        kernels.project, X, kernels.random_weights(784, 4096), activation=activation, step=step
    )


@pytest.mark.benchmark(group="project: 4,096 x 784 into 4,096")
def test_project_by_numpy(benchmark):
    weights = kernels.random_weights(784, 4096)
    benchmark(lambda: np.maximum(X @ weights, 0))


@pytest.mark.benchmark(group="ridge: 4,096 x 1,024, float64")
@pytest.mark.parametrize("solver", ["cholesky", "qr", "svd", "scikit-learn"])
def test_ridge(benchmark, solver):
    H, y = CODES[:, :1024].astype(np.float64), X[:, :10]
    if solver == "scikit-learn":
        benchmark(Ridge(1).fit, H, y)
    else:
        benchmark(kernels.ridge, H, y, 1, solver=solver)
