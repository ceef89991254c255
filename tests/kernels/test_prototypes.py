"""The fused passes of a prototype: projection, normalisation, the squared ReLU and rounding."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm._backend import CpuBackend
from fastelm._backend.devices import open_backend
from fastelm._features.blocks.prototypes import Embedding, Prototypes
from fastelm._solvers.losses.newton import Codes, Problem, newton_step

SIZES = [(1, 1, 1, 1), (9, 37, 5, 49), (130, 300, 70, 101)]


def drawn(rng, n_rows, n_codes, dimensions, n_neurons):
    codes = rng.integers(-128, 128, (n_rows, n_codes), dtype=np.int8)
    projection = rng.normal(0, 0.3 / n_codes**0.5, (dimensions, n_codes)).astype(np.float32)
    embedding = Embedding(rng.normal(0, 9, n_codes), projection)
    rows = rng.integers(-60, 61, (n_neurons, dimensions), dtype=np.int8)
    return codes, Prototypes.of(embedding, rows, 0.05)


def encoded(layer, x):
    backend = open_backend("auto", None, None)
    return backend.to_host(backend.encode(layer, backend.to_device(x)))


def reference_features(block, embedded):
    embedded = embedded.astype(np.float64)
    directions = embedded / np.linalg.norm(embedded, axis=1, keepdims=True).clip(1e-30)
    return (directions @ block.weights.T / block.length - block.threshold).clip(0) ** 2


@pytest.mark.parametrize("sizes", SIZES)
def test_the_embedding_is_a_rounded_projection(instruction_set, rng, sizes):
    codes, block = drawn(rng, *sizes)
    expected = (codes - block.embedding.centre) @ block.embedding.projection.T
    assert_allclose(encoded(block.embedding.layer, codes), expected.clip(-128, 127), atol=1.3)


@pytest.mark.parametrize("sizes", SIZES)
def test_a_neuron_is_a_squared_cosine(instruction_set, go_portable, rng, sizes):
    block = drawn(rng, *sizes)[1]
    # With a largest weight of 8 and a largest input of 127, the kernels round neither.
    block.weights[:, 0] = 8
    embedded = rng.integers(-127, 128, (sizes[0] + 1, sizes[2]), dtype=np.int8)
    embedded[:, -1], embedded[-1] = 127, 0
    codes = encoded(block.layer, embedded)
    expected = (reference_features(block, embedded) - block.offset) / block.step
    assert_allclose(codes, expected.clip(-128, 127), atol=0.501)
    assert (codes[-1] == -128).all()
    go_portable()
    assert_array_equal(encoded(block.layer, embedded), codes)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_normalising_in_floating_point(instruction_set, rng, precision):
    block = drawn(rng, *SIZES[1])[1]
    embedded = rng.standard_normal((20, SIZES[1][2]))
    found = encoded(replace(block.layer, precision=precision), embedded)
    assert_allclose(
        found * block.step + block.offset, reference_features(block, embedded), atol=1e-6
    )


@pytest.mark.parametrize("n_kept", [1, 150, 400])
def test_a_step_on_all_the_rows_is_a_ridge(device, rng, n_kept):
    """There are four rows for each neuron, so the sample has each row once."""
    backend, block = open_backend("auto", None, None), drawn(rng, 1, 1, 12, 100)[1]
    embedded = rng.integers(-99, 100, (400, 12), dtype=np.int8)
    room = backend.empty_codes(n_kept, 100, "int8")
    codes = Codes(backend, block.layer, backend.to_device(embedded), room)
    targets, scores = rng.standard_normal((2, 400, 3))
    step = newton_step(codes, Problem(targets, scores, np.ones(400), hinged=False), 0.1)

    h = encoded(block.layer, embedded).astype(np.float64)
    centred = h - h.mean(axis=0)
    scatter = centred.T @ centred
    penalty = 0.1 * scatter.diagonal().mean() * np.eye(100)
    coef = np.linalg.solve(scatter + penalty, centred.T @ (targets - scores))
    assert_allclose(step.change, centred @ coef + (targets - scores).mean(axis=0), atol=1e-3)
    assert_allclose(step.change, h @ step.coef + step.intercept, atol=1e-3)


def test_a_hinged_step_lowers_the_weighted_loss_and_ignores_rows_of_no_weight(rng):
    backend, block = CpuBackend(), drawn(rng, 1, 1, 12, 100)[1]
    embedded = rng.integers(-99, 100, (900, 12), dtype=np.int8)
    codes = Codes(backend, block.layer, embedded, backend.empty_codes(900, 100, "int8"))
    targets, weights = np.sign(embedded[:, :2] + 0.5), rng.integers(0, 3, 900) * 1.0
    problem = Problem(targets, rng.normal(0, 1, (900, 2)), weights, hinged=True)
    step = newton_step(codes, problem, 0.05)
    assert (
        weights @ problem.residuals(step.change) ** 2 < 0.6 * weights @ problem.residuals() ** 2
    ).all()

    spoiled = problem._replace(targets=np.where(weights[:, None] > 0, targets, -targets))
    assert_array_equal(newton_step(codes, spoiled, 0.05).coef, step.coef)
    assert newton_step(codes, problem._replace(scores=2 * targets), 0.05) is None
