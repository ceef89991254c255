"""Binning, growing and scoring trees, against plain loops in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from fastelm import _cpu
from fastelm._backend import CpuBackend, NotFiniteError
from fastelm._features.blocks.forest import UNUSED, Forest

MEANS = [lambda scores: scores, expit, lambda scores: softmax(scores, axis=1)]


def grow(bins, targets, weights, n_trees, n_splits, link=0, threads=None, **settings):
    growth = {"rate": 1, "step": 1e9, "rows": 1e9, "inputs": 1, "leaf": 1, "penalty": 0} | settings
    members, outputs = len(weights), targets.shape[1]
    scores = np.zeros((members, *targets.shape), "f")
    splits = np.empty((members, n_trees, n_splits, 3), np.int32)
    sizes, values = (
        np.empty(splits.shape, "f"),
        np.empty((members, n_trees, n_splits + 1, outputs), "f"),
    )
    boosters = _cpu.Boosters(bins, link, targets.astype("f"), weights.astype("f"), scores, 0)
    CpuBackend(threads).grow_trees(
        boosters, tuple(growth.values()), np.ones(outputs, "f"), splits, sizes, values
    )
    return splits, sizes, values, scores


def leaves_of(tree, bins):
    leaves = np.zeros(bins.shape[1], int)
    for s, (leaf, j, cut) in enumerate(tree):
        leaves[(leaves == leaf) & (bins[j] > cut)] = s + 1
    return leaves


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
def test_a_bin_counts_the_thresholds_below(instruction_set, rng, dtype):
    x = rng.integers(0, 256, (700, 4)).astype(dtype)
    thresholds = np.full((4, 255), np.inf)
    for j, count in enumerate([0, 1, 40, 255]):
        thresholds[j, :count] = np.sort(rng.integers(0, 256, count))
    bins = np.empty((4, 700), np.uint8)
    CpuBackend().bin_rows(x, thresholds, bins)
    assert_array_equal(bins, (x.T[..., None] > thresholds[:, None]).sum(axis=2))


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("common", [0, 5, 11, None])
def test_each_split_is_the_best_one_left(instruction_set, rng, outputs, common):
    bins = rng.integers(12, size=(5, 500), dtype=np.uint8)
    if common is not None:  # a bin that histograms leave out
        bins[rng.random(bins.shape) < 0.6] = common
    targets = rng.standard_normal((500, outputs)) + (bins[3, :, None] > 7) * (bins[1, :, None] < 6)
    weights = rng.integers(3, size=500)
    splits, sizes, _, _ = grow(bins, targets, weights[None], 1, 6)

    def explained(tree):
        leaves = leaves_of(tree, bins)
        sums = np.array([np.bincount(leaves, weights * column) for column in targets.T])
        return np.sum(sums**2 / np.bincount(leaves, weights).clip(1e-9))

    for s in range(6):
        before = list(splits[0, 0, :s])
        best = max(explained([*before, split]) for split in np.ndindex(s + 1, 5, 11))
        assert explained(splits[0, 0, : s + 1]) == pytest.approx(best, rel=1e-4)
        assert sizes[0, 0, s, 0] == pytest.approx(best - explained(before), rel=1e-2)


@pytest.mark.parametrize(("link", "outputs"), [(0, 1), (0, 5), (1, 1), (1, 2), (2, 3), (2, 7)])
def test_leaves_take_newtons_step_and_never_see_a_held_row(instruction_set, rng, link, outputs):
    bins = rng.integers(200, size=(6, 3000), dtype=np.uint8)
    truth = MEANS[link]((bins.T / 100 - 1) @ rng.standard_normal((6, outputs)))
    weights = rng.random((2, 3000)) * (np.arange(3000) % 4 != [[0], [1]])
    settings = {"rate": 0.5, "step": 0.4, "rows": 0.5, "inputs": 0.5, "penalty": 7}
    splits, _, values, found = grow(bins, truth, weights, 4, 9, link, **settings)
    for member, own in enumerate(weights):
        scores = np.zeros_like(truth)
        for tree, tree_values in zip(splits[member], values[member], strict=True):
            means, leaves = MEANS[link](scores), leaves_of(tree, bins)
            curvatures = own[:, None] * (means * (1 - means) if link else np.ones_like(means))
            members = np.eye(10)[leaves].T
            penalty = 7 * curvatures[own > 0].mean()
            steps = members @ (own[:, None] * (truth - means)) / (members @ curvatures + penalty)
            assert_allclose(tree_values, (0.5 * steps).clip(-0.4, 0.4), atol=1e-4)
            scores += tree_values[leaves]
        assert_allclose(found[member], scores, atol=1e-5)

    truth[::4] = rng.random((750, outputs))
    again = grow(bins, truth, weights, 4, 9, link, threads=1, **settings)
    assert_array_equal(again[2][0], values[0])
    assert not np.array_equal(again[2][1], values[1])


@pytest.mark.parametrize("n_inputs", [1, 300, 16_384])
def test_any_threshold_is_open_to_some_tree(rng, n_inputs):
    bins = rng.integers(256, size=(n_inputs, 600), dtype=np.uint8)
    targets = np.where(bins[-1] > 101, 1.0, -1.0)[:, None]
    splits, *_ = grow(bins, targets, np.ones((1, 600)), 16, 1, rate=1e-3)
    assert (splits[0, :, 0, 1] == n_inputs - 1).all()
    assert np.abs(splits[0, :, 0, 2] - 101).min() <= {1: 0, 300: 4, 16_384: 64}[n_inputs]


@pytest.mark.parametrize("n_rows", [1, 17, 600])
def test_a_forest_sums_its_leaves(instruction_set, rng, n_rows):
    thresholds = np.sort(rng.standard_normal((5, 255)), axis=1)
    splits = np.stack(
        [
            rng.integers(np.arange(1, 13), size=(20, 12)),
            *rng.integers([[[5]], [[255]]], size=(2, 20, 12)),
        ],
        axis=2,
    ).astype(np.int32)
    splits[3, 4:, 2] = UNUSED
    values, x = rng.standard_normal((20, 13, 3), "f"), rng.standard_normal((n_rows, 5))
    forest = Forest.of(np.zeros(5), thresholds, splits, values)
    bins = (x.T[..., None] > thresholds[:, None]).sum(axis=2)
    expected = sum(v[leaves_of(t, bins)].astype("d") for t, v in zip(splits, values, strict=True))
    assert_allclose(forest.encode(CpuBackend(), x, None), expected, atol=1e-12)
    x[-1, 2] = np.inf
    with pytest.raises(NotFiniteError):
        forest.encode(CpuBackend(), x, None)
