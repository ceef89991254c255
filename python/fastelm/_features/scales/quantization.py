"""Calibrates the offset and step that a layer's codes stand for."""

from dataclasses import replace

import numpy as np

from ..._backend import Backend, NotFiniteError
from ..._backend.layers import Layer
from ..._input.sampling import runs, sample_rows
from ..._types import Array
from ..blocks.layer_block import AnyLayer
from ..drawing.sample import InputSample

HIGHEST_CODE = 127  # of int8: a feature that reaches it may have saturated
_HEADROOM = 0.25  # of the sampled range, at each end: it costs a third to a half of a bit
_CALIBRATION_ROWS = 512  # they cost a hundredth of projecting 50,000 rows in int8


def calibrate(
    backend: Backend,
    layer: AnyLayer,
    precision: str,
    sample: InputSample,
    bounds: tuple[float, float],
) -> AnyLayer:
    """Return a float64 layer in `precision`, with its offsets and steps fitted to the sample.

    `bounds` are the lowest and highest values that a feature can take.
    """
    if precision == "float64":
        return layer
    layer = replace(layer, precision="float32")
    low, high, mean = _feature_ranges(backend, layer, _calibration_rows(sample))
    if precision == "float32":
        # Sums of products of features near their means lose fewer digits when they are centred.
        return replace(layer, offset=mean.astype(np.float32).astype(np.float64))
    span = high - low
    # A neuron that hardly fired on these rows gets the room of a more typical one.
    min_span = np.median(span[span > 0]) / 2 if span.any() else 4.0
    span = np.maximum(span, min_span)
    low, high = np.minimum(low, high - span), np.maximum(high, low + span)
    low, high = np.clip([low - _HEADROOM * span, high + _HEADROOM * span], *bounds)
    # Steps are powers of √2, so that H Hᵀ is a sum of a few integer matrices.
    step = 2 ** (np.ceil(2 * np.log2(high - low)) / 2) / 255
    return replace(layer, precision="int8", offset=low + 128 * step, step=step)


def _calibration_rows(sample: InputSample) -> Array:
    """Return the sample's farthest rows, which set the ranges, and as many from all over."""
    x = sample.x
    if len(x) <= _CALIBRATION_ROWS:
        return x
    centre, reach = sample.sampled.mean, sample.sampled.reach
    float_type = np.result_type(x.dtype, np.float32)
    deviations = x - centre.astype(float_type)
    deviations /= np.maximum(reach, 1e-30).astype(float_type)
    distances = np.einsum("ij,ij->i", deviations, deviations)
    half = _CALIBRATION_ROWS // 2
    ordinary = np.arange(len(x))[sample_rows(len(x), half)]
    return x[np.union1d(ordinary, np.argsort(distances)[-half:])]


def _feature_ranges(backend: Backend, layer: Layer, x: Array) -> tuple[Array, Array, Array]:
    """Return each feature's lowest, highest and mean value over the rows x."""
    width = len(layer.step)
    low, high, total = np.full(width, np.inf), np.full(width, -np.inf), np.zeros(width)
    tile_bytes = min(backend.best_tile_bytes, backend.max_tile_bytes)
    for run in runs(len(x), tile_bytes // (4 * width)):
        features = backend.encode(layer, backend.to_device(x[run]))
        low = np.minimum(low, backend.to_host(features.min(axis=0)))
        high = np.maximum(high, backend.to_host(features.max(axis=0)))
        total += backend.to_host(features.sum(axis=0))
    if not np.isfinite(total).all():
        raise NotFiniteError("X has values too large for float32: scale it, or use float64")
    return low, high, total / len(x)
