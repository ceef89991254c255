import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_triangular

from fastelm._backend import CpuBackend, open_backend


def problem(rng, size, sides):
    return np.tril(rng.standard_normal((size, size))) / size + 2 * np.eye(size), rng.random(
        (size, sides)
    )


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("size", "sides"), [(1, 1), (13, 2), (256, 3), (523, 40), (300, 41)])
def test_against_lapack(instruction_set, rng, size, sides, transposed):
    (lower, b), backend = problem(rng, size, sides), open_backend("auto", None, None)
    spoilt = lower + np.triu(np.full_like(lower, np.nan), 1)
    found = backend.substitute(backend.from_square(spoilt), b, transposed=transposed)
    assert_allclose(found, solve_triangular(lower, b, int(transposed), lower=True), atol=1e-13)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_same_bits_on_any_threads(rng, transposed):
    lower, b = problem(rng, 1500, 7)
    backends = CpuBackend(1), CpuBackend()
    assert_array_equal(
        *(each.substitute(each.from_square(lower), b, transposed=transposed) for each in backends)
    )
