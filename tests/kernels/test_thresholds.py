"""Ramps, rules and trees, against plain loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastelm import RandomFeatures, _cpu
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


def test_a_tree_takes_the_best_split_and_never_sees_the_judges(rng):
    bins = rng.integers(12, size=(5, 500), dtype=np.uint8)
    residuals = (rng.standard_normal(400) + (bins[3, :400] > 7)).astype("f")[:, None]
    slopes = np.hstack([residuals, np.zeros((400, 2), "f"), np.ones((400, 1), "f")])
    scores, splits, sizes = (
        np.zeros((500, 1), "f"),
        np.zeros((1, 4), np.int32),
        np.zeros((1, 3), "f"),
    )
    arrays = slopes, residuals, np.ones_like(residuals), scores, splits, sizes
    CpuBackend().grow_trees(_cpu.TreeGrower(bins), (0, 1, 1, 1, 0, 1, 9), *arrays)

    def fitted(j, cut):
        right = bins[j] > cut
        return np.where(right, residuals[right[:400]].mean(), residuals[~right[:400]].mean())

    best = max(np.ndindex(5, 11), key=lambda split: fitted(*split)[:400].var())
    assert tuple(splits[0, :2]) == best
    assert_allclose(scores[:, 0], fitted(*best), atol=1e-5)
    assert sizes[0, 0] == pytest.approx(400 * fitted(*best)[:400].var(), rel=1e-3)
