import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
from fastelm._backend import open_backend
from fastelm.kernels import gram

# Either side of the edges of a word, a tile, a panel of the triangle and a run of rows.
SHAPES = [(1, 1), (3, 7), (4, 48), (5, 49), (1025, 97), (4097, 9), (70, 257), (33, 530)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", "CF")
def test_int8_is_exact(instruction_set, rng, shape, order):
    H = np.asarray(rng.integers(-128, 128, shape), np.int8, order=order)
    Y = rng.choice([-1.0, 1.0], (shape[0], 3))
    square, cross = gram(H, Y)
    assert square.dtype == np.int64
    assert_array_equal(square, reference.gram(H, Y)[0])
    assert_array_equal(cross, reference.gram(H, Y)[1])


@pytest.mark.parametrize("value", [-128, 127])
def test_int8_does_not_overflow_or_saturate(instruction_set, value):
    assert_array_equal(gram(np.full((200_000, 3), value, np.int8)), 200_000 * value * value)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-14), ("f4", 2e-6), ("i1", 1e-8)])
@pytest.mark.parametrize("weighing", [None, "levels", "real"])
def test_against_reference(instruction_set, rng, shape, dtype, tolerance, weighing):
    H, Y = (30 * rng.standard_normal(shape)).astype(dtype), rng.standard_normal((shape[0], 2))
    weights = {None: None, "levels": rng.choice([0.5, 3], len(H)), "real": rng.random(len(H))}
    found = gram(H, Y, sample_weight=weights[weighing])
    for actual, expected in zip(found, reference.gram(H, Y, weights[weighing]), strict=True):
        assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-1, ::2], np.s_[::3, ::-1]])
def test_product_of_any_layout(instruction_set, rng, dtype, view):
    codes = rng.integers(-128, 128, (130, 4200)).astype(dtype)[view]
    backend = open_backend("auto", None, None)
    for left in (codes, codes.T):
        factors = rng.standard_normal((left.shape[1], 13)) * np.logspace(-9, 9, 13)
        expected = left.astype(float) @ factors
        error = np.abs(backend.product(backend.to_device(left), factors) - expected).max(axis=0)
        assert np.all(error <= (2e-6 if dtype == "f4" else 1e-8) * np.abs(expected).max(axis=0))


@pytest.mark.too_large_to_emulate
def test_float32_error_does_not_grow_with_the_rows(device, rng):
    H = rng.random((500_000, 8), np.float32)
    assert_allclose(gram(H), reference.gram(H, H)[0], rtol=2e-7)


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_threads_change_no_bit(rng, dtype):
    H = (30 * rng.standard_normal((5000, 600))).astype(dtype)
    assert_array_equal(gram(H, n_jobs=1), gram(H, n_jobs=-1))


def test_not_finite_features_are_refused(device):
    with pytest.raises(ValueError, match="H contains infinity in column 1, row 0"):
        gram([[1, np.inf]])
