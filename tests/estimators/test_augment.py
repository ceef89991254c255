"""Flipped and shifted views, and the image recipe that chooses among them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastelm
from fastelm import LRFELMClassifier, LRFELMRegressor
from fastelm._backend.cpu import CpuBackend
from fastelm._input.rows import Rows
from fastelm._input.source import Source

SMALL = {"n_filters": 6, "filter_size": 3, "pool_size": 3, "pool_stride": 2, "random_state": 0}


def shifted(images, down, right):
    padded = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    return padded[:, 1 - down :, 1 - right :][:, : images.shape[1], : images.shape[2]]


def bars(rng, count, mirrored_alike):
    """Noisy images with a bright column, whose distance from the middle or the left is y."""
    images, columns = (
        rng.integers(200, size=(count, 8, 8), dtype=np.uint8),
        rng.integers(8, size=count),
    )
    images[range(count), :, columns] += 55
    return images, np.abs(columns - 3.5) > 2 if mirrored_alike else columns > 3


@pytest.mark.parametrize("augment", ["flip", "shift"])
@pytest.mark.parametrize("solver", ["cholesky", "dual", "iterative"])
def test_equals_a_fit_on_the_views_written_out(device, rng, augment, solver):
    X, y = rng.integers(256, size=(40, 8, 9, 2), dtype=np.uint8), rng.random(40)
    moves = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    views = [X, X[:, :, ::-1]] if augment == "flip" else [shifted(X, *move) for move in moves]
    model = LRFELMRegressor(alpha=1, precision="float64", **SMALL)
    literal = clone(model).fit(np.concatenate(views), np.tile(y, len(views)))
    model.set_params(augment=augment, solver=solver).fit(X, y)
    assert_allclose(
        model.predict(X), literal.predict(X), atol=1e-2 if solver == "iterative" else 1e-9
    )


def test_a_stream_makes_the_same_views(device, rng):
    X, y = bars(rng, 200, mirrored_alike=True)
    model = LRFELMClassifier(alpha=1, precision="int8", augment="both", **SMALL)
    stream = clone(model).prepare(X).partial_fit(X[:70], y[:70]).partial_fit(X[70:], y[70:])
    assert_allclose(stream.coef_, model.fit(X, y).coef_, atol=1e-9)
    with pytest.raises(ValueError, match=r"augment.*second pass"):
        LRFELMClassifier(augment="auto", **SMALL).partial_fit(X, y)


@pytest.mark.too_large_to_emulate
@pytest.mark.parametrize("mirrored_alike", [True, False])
def test_flips_are_chosen_only_where_they_keep_the_class(device, rng, mirrored_alike, tmp_path):
    X, y = bars(rng, 300, mirrored_alike)
    model = LRFELMClassifier(augment="auto", **SMALL).set_params(n_filters=40).fit(X, y)
    assert (model.augment_ in ("flip", "both")) == mirrored_alike
    model.save(tmp_path / "model.npz")
    loaded = fastelm.load(tmp_path / "model.npz")
    assert loaded.augment_ == model.augment_
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_an_image_is_held_out_with_all_its_views(rng):
    """Or its other views would vouch for random labels."""
    X, y = rng.integers(256, size=(600, 8, 8), dtype=np.uint8), rng.integers(2, size=600)
    model = (
        LRFELMClassifier(augment="shift", **SMALL).set_params(n_filters=200).fit(X[:300], y[:300])
    )
    assert model.predict_proba(X[300:]).max(axis=1).mean() < 0.6
    X, y = bars(rng, 600, mirrored_alike=True)  # and yet it can be sure
    assert model.fit(X[:300], y[:300]).predict_proba(X[300:]).max(axis=1).mean() > 0.7


@pytest.mark.parametrize("shape", [(1, 6, 6), (2, 1, 1), (3, 5, 40, 3), (20, 7, 7, 2)])
@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.filterwarnings("ignore:The features are constant")
def test_the_recipe_takes_tiny_and_blank_images(rng, shape, blank):
    X, y = np.zeros(shape) if blank else rng.random(shape), np.arange(shape[0]) % 2 == 0
    model = fastelm.fit(X, y, random_state=0)
    assert 2048 < model.coef_.shape[1] <= 4096
    if blank:  # nothing but the share of each class can be learned
        assert_allclose(model.decision_function(X), 2 * y.mean() - 1, atol=1e-6)
    elif shape[1] > 1:
        assert_array_equal(model.set_params(alpha=1e-3).fit(X, y).predict(X), y)


@pytest.mark.parametrize("precision", ["int8", "float64"])
@pytest.mark.parametrize("shape", [(12, 13, 1), (33, 32, 3)])
def test_shifted_views_share_a_convolution(rng, shape, precision):
    X = rng.integers(256, size=(20, *shape), dtype=np.uint8)
    features = fastelm.LRFFeatures(
        50, filters="patches", pooling="rectified", padding=1, precision=precision
    )
    state = features.fit(X)._state
    rows = Rows(Source(X), replace(state.encoding, augment="shift")).augmented()
    shared, apart = (
        state.features.encode(CpuBackend(), rows, index).parts[0]
        for index in (slice(3, 92), np.arange(3, 92))
    )
    assert rows.padded_images(slice(3, 92))
    assert (shared == apart).all()
