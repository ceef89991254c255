"""Builds the graphs of dense and image layers. They round as csrc/math does, step for step."""

import numpy as np

from .._backend.layers import DenseLayer, ImageLayer, Layer, rounded_rows
from .graph import Tensor

_ACTIVATION_OPERATORS = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "sine": "Sin",
    "identity": "Identity",
}
_SECOND_DIGIT_SCALE = 254  # units of the second digit in one of the first: csrc/math/rounding.h


def image_codes(x: Tensor, layer: ImageLayer) -> Tensor:
    """Return an image layer's codes of the flattened images x, in float64."""
    return _codes(_pooled(_responses(x, layer), layer), layer)


def dense_codes(x: Tensor, layer: DenseLayer) -> Tensor:
    """Return a dense layer's codes of the inputs x, in float64."""
    z = (x - layer.centre) * (1 / layer.scale)
    if layer.precision == "int8":
        sums = _rounded_product(z.astype(np.float32), layer) + layer.bias
    else:
        weights = x.graph.constant(layer.neuron_weights().T).astype(layer.precision)
        sums = z.astype(layer.precision) @ weights + layer.bias
    return _codes(_activated(sums, layer.activation), layer)


def _activated(sums: Tensor, activation: str) -> Tensor:
    """Return the named activation of the neurons' sums."""
    if activation == "threshold":
        return (sums > 0).astype(sums.dtype)
    if activation == "squared_relu":
        positive = sums.apply("Relu")
        return positive * positive
    return sums.apply(_ACTIVATION_OPERATORS[activation])


def _codes(features: Tensor, layer: Layer) -> Tensor:
    """Return the codes that stand for a layer's features, in float64, and rounded if int8."""
    codes = (features - layer.offset) * (1 / layer.step)
    return (_to_byte(codes) if layer.precision == "int8" else codes).astype(np.float64)


def _rounded_product(z: Tensor, layer: DenseLayer) -> Tensor:
    """Return ``z @ weights.T`` in float32, with both rounded to 8 bits as the kernels do."""
    # Both sides are unsigned, since the product of mixed signs saturates in some runtimes.
    weights, weight_units = rounded_rows(layer.neuron_weights(), layer.weight_levels)
    unsigned = z.graph.constant(weights.T + 128, np.uint8)

    def product(units: Tensor) -> Tensor:
        """Return the integer product of `units`, rounded to bytes, and the rounded weights."""
        digits = (_to_byte(units) + 128).astype(np.uint8)
        return digits.apply("MatMulInteger", unsigned, 128, 128, gives=np.int32).astype(np.float32)

    unit = z.apply("Abs").along("ReduceMax", [1]).apply("Max", 1e-30) / 127
    units = z * unit.apply("Reciprocal")
    sums = product(units)
    if layer.input_digits == 2:
        remainders = (units - units.apply("Round")) * _SECOND_DIGIT_SCALE
        sums += product(remainders) * (1 / _SECOND_DIGIT_SCALE)
    if layer.normalises:
        digits = _to_byte(units).astype(np.float64)
        length = (digits * digits).along("ReduceSum", [1]).apply("Max", 1e-60).apply("Sqrt")
        unit = (z.graph.constant(1.0) / length).astype(np.float32)
    return sums * unit * weight_units


def _responses(x: Tensor, layer: ImageLayer) -> Tensor:
    """Return each filter's response at each place, as (rows, filters, height, width).

    They are in float32, which is all that runtimes convolve in.
    """
    filters = layer.filters
    if layer.precision == "int8":
        x = _in_256_levels(x)
        codes, units = rounded_rows(filters.reshape(len(filters), -1), layer.weight_levels)
        filters = (codes * units[:, None]).reshape(filters.shape)
    # Normalising ignores a shift, and a small mean leaves more digits for the variance.
    centre = x.along("ReduceMean", [1]) if layer.contrast_floor else layer.centre
    pixels = ((x - centre) / layer.scale).astype(np.float32)
    pixels = pixels.along("Reshape", [-1, *layer.image_shape]).apply("Transpose", perm=[0, 3, 1, 2])
    filters = filters.transpose(0, 3, 1, 2)
    if not layer.contrast_floor:
        return pixels.apply("Conv", filters)
    average = np.full_like(filters[:1], 1 / filters[0].size)
    mean = pixels.apply("Conv", average)
    variance = ((pixels * pixels).apply("Conv", average) - mean * mean).apply("Relu")
    centred = pixels.apply("Conv", filters - filters.mean(axis=(1, 2, 3), keepdims=True))
    return centred / (variance + layer.contrast_floor).apply("Sqrt")


def _pooled(responses: Tensor, layer: ImageLayer) -> Tensor:
    """Return the pooled responses, flattened by row, column, sign and filter."""
    if layer.pooling == "rectified":
        terms = (responses.apply("Concat", -responses, axis=1) - layer.threshold).apply("Relu")
    else:
        terms = responses * responses * layer.pool_size**2
    means = terms.apply(
        "AveragePool",
        kernel_shape=[layer.pool_size] * 2,
        strides=[layer.pool_stride] * 2,
        pads=[layer.padding] * 4,
        count_include_pad=1,
    )
    return means.apply("Sqrt").apply("Transpose", perm=[0, 2, 3, 1]).apply("Flatten")


def _in_256_levels(x: Tensor) -> Tensor:
    """Return each image rounded to 256 levels over its range, unless it already holds bytes."""
    low = x.along("ReduceMin", [1])
    step = ((x.along("ReduceMax", [1]) - low) / 255).apply("Max", 1e-300)
    signed_levels = _to_byte(((x - low) / step).astype(np.float32) - 128)
    rounded = (signed_levels.astype(np.float64) + 128) * step
    nearest_bytes = x.apply("Round").apply("Clip", 0, 255)
    distance_from_bytes = (x - nearest_bytes).apply("Abs").along("ReduceMax", [1])
    return x.replaced(distance_from_bytes > 0, rounded + low)


def _to_byte(values: Tensor) -> Tensor:
    """Return the values rounded to whole numbers from -128 to 127, in their own type."""
    return values.apply("Clip", -128, 127).apply("Round")
