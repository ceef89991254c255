import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import _cpu
from fastelm._backend import CpuBackend


@pytest.mark.parametrize("sides", [1, 10, 93])
def test_a_rough_factor_in_the_place_of_its_sums(instruction_set, rng, sides):
    backend, size = CpuBackend(), 531
    codes = rng.integers(-32, 32, (2000, size), np.int8)
    scale, u, v = rng.uniform(1, 2, size), rng.standard_normal(size), rng.standard_normal(size)
    gram = backend.triangle(size, rough=True)
    backend.add_gram(codes, 0.5, gram)
    assert backend.factorise(backend.assemble(gram, scale, u, v, 3.0, gram))
    b = 1e-200 * rng.standard_normal((size, sides))
    found = backend.substitute(gram, backend.substitute(gram, b), transposed=True)
    scaled = codes * scale
    matrix = scaled.T @ scaled / 2 - np.outer(u, v) - np.outer(v, u) + 3 * np.eye(size)
    expected = np.linalg.solve(matrix, b)
    assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("size", [1, 7, 8, 37])
@pytest.mark.parametrize("weight", [2.0, -0.01])
def test_a_row_comes_into_a_factor_or_out_of_it(instruction_set, rng, size, weight):
    backend, fading, alpha = CpuBackend(), 0.98, 5.0
    H, Y = rng.standard_normal((91, size)), rng.standard_normal((91, 2))
    H[:90] -= H[:90].mean(axis=0)
    Y[:90] -= Y[:90].mean(axis=0)
    lower = backend.from_square(H[:90].T @ H[:90] + alpha * np.eye(size))
    assert backend.factorise(lower)
    zeros, rhs = np.zeros(size), H[:90].T @ Y[:90]
    ridge = _cpu.OnlineRidge(zeros + 1, zeros, True, 90, alpha, alpha, lower, rhs, 0 * rhs)
    row = H[90:], Y[90:], np.zeros(2), zeros
    coef, intercept = ridge.learn(*row, np.array([weight]), fading, 1e-12)

    H = np.column_stack([np.ones(91), H])
    weighted = H.T * np.append(np.full(90, fading), weight)
    expected = np.linalg.solve(weighted @ H + np.diag([0] + [alpha] * size), weighted @ Y)
    assert_allclose(np.vstack([intercept, coef]), expected, atol=1e-11)
    assert ridge.learn(*row, np.array([-1e3]), fading, 1e-12) is None


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_one_rows_product_has_the_bits_of_a_batch(instruction_set, rng, dtype):
    codes = (30 * rng.standard_normal((20, 4500))).clip(-128, 127).astype(dtype)
    factors, product = rng.standard_normal((4500, 2)), CpuBackend().product
    assert_array_equal(product(codes[3:4], factors), product(codes, factors)[3:4])
