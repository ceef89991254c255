"""Ramps and rules, against plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import RandomFeatures
from fastelm._backend import CpuBackend


@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
def test_ramps_and_rules(instruction_set, rng, precision):
    X = rng.standard_normal((300, 4))
    model = RandomFeatures(0, n_rules=70, additive=True, precision=precision, random_state=0)
    found = model.fit(X, X[:, 0] * X[:, 1]).transform(X)
    ramps, rules = model._state.features.blocks
    (low, high), width = ramps.ends, len(ramps.step)
    assert_allclose(
        found[:, :width],
        ((X[:, ramps.inputs] - low) / (high - low)).clip(0, 1),
        atol=0.0041 if precision == "int8" else 1e-6,
    )
    right, reached = X[:, rules.inputs] > rules.thresholds, np.ones((300, 70), bool)
    for j, parent in enumerate(rules.parents):
        if parent >= 0:
            reached[:, j] = reached[:, parent // 2] & (right[:, parent // 2] == parent % 2)
    assert_array_equal(found[:, width:] > 0, reached & (right == rules.sides))
    for units in (slice(0, 9), slice(23, 70)):
        some = rules.select(units)[1].encode(CpuBackend(), X, None)
        assert_array_equal(some > 0, found[:, width:][:, units] > 0)
