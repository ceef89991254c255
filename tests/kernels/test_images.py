import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
from fastelm import LRFFeatures
from fastelm.kernels import convolve, orthogonal_filters, sqrt_pool

# (height, width, channels), filters, filter size, window, stride, padding
GEOMETRIES = [
    ((1, 1, 1), 1, 1, 1, 1, 0),
    ((28, 28, 1), 10, 5, 5, 2, 0),
    ((12, 15, 2), 48, 4, 7, 1, 3),
    ((17, 9, 3), 49, 3, 2, 3, 1),
    ((6, 400, 1), 17, 6, 1, 2, 0),
    ((9, 9, 5), 100, 2, 8, 8, 0),
]


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-11), ("f4", 2e-3), ("u1", 2e-3)])
def test_convolve_and_pool(instruction_set, rng, geometry, dtype, tolerance):
    shape, count, size, *window = geometry
    images = (255 * rng.random((11, *shape))).astype(dtype)
    filters = orthogonal_filters(count, size, shape[2], random_state=0)
    maps = convolve(images, filters)
    assert_allclose(maps, reference.convolve(images, filters), rtol=0, atol=tolerance)
    assert_allclose(
        sqrt_pool(maps, *window), reference.sqrt_pool(maps, *window), rtol=0, atol=tolerance
    )


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_fused_pass(instruction_set, go_portable, rng, geometry, precision, dtype):
    shape, count, size, window, stride, padding = geometry
    images = (255 * rng.random((40, *shape))).astype(dtype)
    model = LRFFeatures(
        count, filter_size=size, pool_size=window, pool_stride=stride, padding=padding
    )
    features = model.set_params(precision=precision, random_state=0).fit_transform(images)

    layer, filters, images = (
        model._fitted().features.blocks[0].layer,
        model.filters_,
        np.float64(images),
    )
    if precision == "int8":
        filters = reference.round_rows(filters.reshape(count, -1), 127).reshape(filters.shape)
        images = images if dtype == "u1" else reference.round_images(images)
    maps = reference.convolve((images - layer.centre) / layer.scale, filters)
    expected = reference.sqrt_pool(maps, window, stride, padding).reshape(40, -1)
    tolerance = {"int8": 0.51 * layer.step, "float32": 1e-5, "float64": 1e-13}[precision]
    assert np.mean(np.abs(features - expected) > tolerance) < 1e-4
    if precision == "int8":
        go_portable()
        assert_array_equal(
            model.transform(np.float32(images) if dtype == "u1" else images), features
        )


@pytest.mark.parametrize("geometry", GEOMETRIES[1:])
@pytest.mark.parametrize("precision", ["int8", "float32", "float64"])
@pytest.mark.parametrize(
    ("filters", "pooling"),
    [("patches", "rectified"), ("patches", "sqrt"), ("orthogonal", "rectified")],
)
def test_patches_and_rectified_pooling(
    instruction_set, go_portable, rng, geometry, precision, filters, pooling
):
    shape, count, size, *window = geometry
    images = rng.integers(256, size=(12, *shape), dtype=np.uint8)
    model = LRFFeatures(count, filter_size=size, filters=filters, pooling=pooling, random_state=0)
    model.set_params(**dict(zip(("pool_size", "pool_stride", "padding"), window, strict=True)))
    features = model.set_params(precision=precision).fit_transform(images)

    layer, bank = model._fitted().features.blocks[0].layer, model.filters_
    pixels = (images - layer.centre) / layer.scale
    if precision == "int8":
        bank = reference.round_rows(bank.reshape(count, -1), 127).reshape(bank.shape)
    maps = reference.convolve(pixels, bank)
    if filters == "patches":
        maps = reference.normalised_responses(pixels, bank, layer.contrast_floor)
    pooled = reference.sqrt_pool(maps, *window)
    if pooling == "rectified":
        pooled = reference.rectified_pool(maps, layer.threshold, *window)
    # A root magnifies the error of a sum that is close to 0.
    tolerance = {"int8": 0.51 * layer.step, "float32": 1e-3, "float64": 1e-9}[precision]
    assert pooled.std() > 0.05
    assert np.mean(np.abs(features - pooled.reshape(12, -1)) > tolerance) < 1e-3
    if precision == "int8":
        go_portable()
        assert_array_equal(model.transform(images), features)


@pytest.mark.parametrize(("count", "size", "channels"), [(10, 5, 1), (25, 5, 1), (48, 4, 2)])
def test_orthogonal_filters(device, count, size, channels):
    matrix = orthogonal_filters(count, size, channels, random_state=0).reshape(count, -1)
    inner = matrix @ matrix.T if count <= matrix.shape[1] else matrix.T @ matrix
    assert_allclose(inner, np.eye(min(matrix.shape)), atol=1e-12)


def test_bad_arguments(device):
    images = np.ones((2, 6, 6))
    with pytest.raises(ValueError, match="filter_size=7 is larger"):
        convolve(images, np.ones((1, 7, 7)))
    with pytest.raises(ValueError, match="square, with 1 channel"):
        convolve(images, np.ones((1, 3, 3, 2)))
    with pytest.raises(ValueError, match="pool_size=7 is too large"):
        sqrt_pool(images, 7)
    images[1, 2, 3] = np.nan
    for kernel, argument in ((convolve, np.ones((1, 3, 3))), (sqrt_pool, 2)):
        with pytest.raises(ValueError, match=r"NaN in image 1, at \(2, 3, 0\)"):
            kernel(images, argument)
