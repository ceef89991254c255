"""The passes of the iterative route, and the products of small operands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import RandomFeatures, _cpu, kernels
from fastelm._backend import open_backend
from fastelm._backend.base import round_to_16_bits
from fastelm._backend.cpu import CpuBackend
from fastelm._backend.layers import SMALL_CODE, SMALL_WEIGHT, DenseLayer
from processes import run

SHAPES = [(1, 1, 1), (2, 32, 5), (77, 31, 6), (1301, 545, 11), (300, 1100, 23)]


def problem(rng, rows, cols, outputs):
    whole, units = round_to_16_bits(
        rng.standard_normal((cols + 1, outputs)) * np.logspace(-90, 90, outputs)
    )
    factors = whole * units
    offsets = 100 * rng.standard_normal((rows, outputs)) * units
    return (
        rng.integers(-128, 128, (rows, cols), np.int8),
        factors,
        offsets,
        rng.integers(3, size=rows) * 0.5,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_sweep_and_moments(instruction_set, rng, shape):
    codes, factors, offsets, weights = problem(rng, *shape)
    backend, wide = open_backend("auto", None, None), np.c_[codes, np.ones(len(codes))]
    errors, weighted = wide @ factors + offsets, backend.xp.empty(offsets.shape)
    total = backend.sweep(*map(backend.to_device, (codes, factors, offsets)), weights, weighted)
    total, weighted = backend.to_host(total), backend.to_host(weighted)
    scale = np.abs(errors).max(axis=0)
    assert_allclose(weighted / scale, weights[:, None] * errors / scale, atol=2e-5)
    assert_allclose(total[:-1] / scale, wide.T @ weighted / scale, atol=2e-3)
    assert_allclose(total[-1], weights @ errors**2, rtol=1e-6)
    moments = backend.to_host(backend.moments(backend.to_device(codes), weights))
    assert_allclose(moments, [weights @ wide[:, :-1], weights @ wide[:, :-1] ** 2])


def test_a_sweep_has_the_same_bits_on_any_cpu_and_threads(rng):
    arguments, before, totals = problem(rng, 9001, 700, 7), _cpu.active_kernels(), []
    for name in _cpu.runnable_kernels():
        _cpu.use_kernels(name)
        totals += [CpuBackend(threads).sweep(*arguments) for threads in (1, None)]
    _cpu.use_kernels(before)
    assert_array_equal(totals, [totals[0]] * len(totals))


def test_extreme_factors_do_not_overflow(instruction_set):
    codes, factors = np.full((600, 2048), -128, np.int8), np.full((2049, 1), -32767.0)
    total = CpuBackend().sweep(codes, factors, None, None)
    assert_allclose(total[0], -128 * 600 * (2048 * 128 - 1) * 32767, rtol=1e-6)


@pytest.mark.parametrize("most", [SMALL_CODE, SMALL_CODE + 1])
def test_small_codes_do_not_saturate(instruction_set, rng, most):
    ends = np.tile([-most, most - 1], (700, 1))
    H = np.c_[ends, rng.integers(-most, most, (700, 60))].astype(np.int8)
    Y = rng.standard_normal(700)
    gram, cross = kernels.gram(H, Y)
    assert_array_equal(gram, H.T.astype(int) @ H)
    assert_allclose(cross, H.T @ Y, atol=1e-4)


def test_small_weights_do_not_saturate(instruction_set, rng):
    weights = np.r_[np.ones((1, 333)), -np.ones((1, 333)), rng.choice([-1, 1], (50, 333))]
    x = np.r_[weights[:2], rng.integers(-127, 128, (20, 333)) / 127]
    x[:, 0] = np.sign(x[:, 0] + 1e-9)
    steps, backend = np.full(52, 1 / 127), open_backend("auto", None, None)
    for sums in x @ weights.T:  # a bias that takes them away leaves a code of 0, if they are exact
        layer = DenseLayer(
            "int8",
            0 * steps,
            steps,
            0 * x[0],
            1 + 0 * x[0],
            weights,
            0.5 - sums,
            "relu",
            1,
            weight_levels=SMALL_WEIGHT,
        )
        codes = backend.to_host(backend.encode(layer, backend.to_device(x)))
        assert_allclose(codes, np.clip((x @ weights.T + 0.5 - sums) * 127, 0, 127), atol=0.51)


@pytest.mark.parametrize("init", ["gaussian", "uniform", "binary"])
def test_a_seed_gives_the_same_codes_everywhere(instruction_set, go_portable, rng, init):
    X = rng.standard_normal((200, 90))
    features = RandomFeatures(70, init=init, precision="int8", random_state=0).fit(X)
    assert features._state.features.blocks[0].layer.weight_levels == SMALL_WEIGHT
    ours = features.transform(X)
    go_portable()
    assert_array_equal(features.transform(X), ours)


def test_binary_weights():
    weights = kernels.random_weights(200, 300, init="binary", random_state=0)
    assert (np.abs(weights) == 1).all()
    assert abs(weights.mean()) < 0.02


def test_the_environment_names_the_kernels():
    code = "import fastelm; fastelm.show_config()"
    assert "kernels  portable" in run(code, FASTELM_KERNELS="portable")
    with pytest.raises(AssertionError, match=r"FASTELM_KERNELS must name .*portable\), not 'sse9'"):
        run(code, FASTELM_KERNELS="sse9")
