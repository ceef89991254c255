"""What a backend is told about a layer. In each, a feature is ``offset + step * code``."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from . import hadamard
from .arrays import aligned

# The activations that a caller may name, with the range of each.
ACTIVATIONS = {
    "relu": (0.0, math.inf),
    "sigmoid": (0.0, 1.0),
    "tanh": (-1.0, 1.0),
    "threshold": (0.0, 1.0),
    "sine": (-1.0, 1.0),
}
# In the order of Activation in csrc/math/activation.h.
KERNEL_ACTIVATIONS = (*ACTIVATIONS, "identity", "squared_relu")
POOLINGS = ("none", "sqrt", "rectified")  # in the order of Pooling in csrc/math/pooling.h
PRECISIONS = ("int8", "float32", "float64")
MAX_ROUNDED_INPUTS = 131_071  # more could overflow a 32-bit sum of 8-bit products
BYTE_LEVELS = 127  # the largest magnitude of a value that is rounded to 8 bits
# Bounds on the operands that AVX2 multiplies twice as fast, as in csrc/math/rounding.h.
SMALL_WEIGHT = 8
SMALL_CODE = 32


def rounded_rows(weights: Array, levels: int) -> tuple[Array, Array]:
    """Round each row to whole numbers within ±`levels`, as the kernels do.

    Return the whole numbers and each row's unit, whose product approximates the weights.
    """
    weights = weights.astype(np.float32, copy=False)
    largest = np.maximum(weights.max(axis=1), -weights.min(axis=1))
    units = largest.clip(1e-30) / np.float32(levels)
    whole = weights * (1 / units)[:, None]
    return np.rint(whole, out=whole), units


@dataclass(frozen=True, eq=False)
class Layer:
    """The precision and coding of a layer's outputs: a feature is ``offset + step * code``."""

    precision: str
    offset: Array
    step: Array
    # In int8, a neuron's or filter's largest weight is rounded to this many units.
    weight_levels: int = field(default=BYTE_LEVELS, kw_only=True)
    # Each backend's packed copy of the weights: built on first use, and never saved.
    compiled: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "compiled": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: aligned(value) for name, value in state.items()})


@dataclass(frozen=True, eq=False)
class DenseLayer(Layer):
    """A layer that computes ``activation(weights @ ((x - centre) / scale) + bias)``."""

    centre: Array
    scale: Array
    weights: Array
    bias: Array
    activation: str
    input_digits: int  # how many bytes an input is rounded to when the precision is int8
    normalises: bool = False  # whether each scaled row is divided by its length
    groups: int = 1  # of inputs; each row of `weights` stands for as many neurons: see hadamard.py

    def neuron_weights(self, neurons: slice = slice(None)) -> Array:
        """Return the weights of some neurons, with a row for each."""
        if self.groups == 1:
            return self.weights[neurons]
        return hadamard.written_out(self.weights, self.groups, np.arange(len(self.bias))[neurons])


class Geometry(NamedTuple):
    """The sizes of a convolution and its pooling, as ImageGeometry in csrc/math/pooling.h."""

    height: int
    width: int
    channels: int
    filters: int
    filter_size: int
    pool_size: int
    pool_stride: int
    padding: int
    signs: int = 1

    def with_pooling(self, pooling: str) -> "Geometry":
        """Return a copy with the number of signs that this pooling outputs: 2 if rectified."""
        return self._replace(signs=2 if pooling == "rectified" else 1)

    @property
    def pooled_shape(self) -> tuple[int, int, int]:
        """Return the (rows, columns, maps) of one image after pooling."""
        size_change = 2 * self.padding - (self.filter_size - 1) - self.pool_size
        rows, cols = (
            (side + size_change) // self.pool_stride + 1 for side in (self.height, self.width)
        )
        return rows, cols, self.signs * self.filters


class Shifts(NamedTuple):
    """Views of an image that has a margin on every side."""

    margin: int
    corners: tuple[tuple[int, int], ...]  # the top and left of each


class Receptor(NamedTuple):
    """The pooling and contrast settings of a convolution, as in csrc/math/pooling.h."""

    pooling: int
    threshold: float
    contrast_floor: float


@dataclass(frozen=True, eq=False)
class ImageLayer(Layer):
    """A layer that computes ``pool(convolve((image - centre) / scale, filters))``.

    Its features are ordered by row, column, sign and filter.
    """

    image_shape: tuple[int, int, int]  # height, width, channels
    centre: float
    scale: float
    filters: Array  # (filters, size, size, channels)
    pooling: str
    pool_size: int
    pool_stride: int
    padding: int  # zeros around each filter's map
    threshold: float = 0.0  # for rectified pooling
    contrast_floor: float = 0.0  # if above 0, a patch is (p - mean(p)) / sqrt(var(p) + floor)

    @property
    def receptor(self) -> Receptor:
        """Return the pooling and contrast settings in the form that the kernels take."""
        return Receptor(POOLINGS.index(self.pooling), self.threshold, self.contrast_floor)

    @property
    def geometry(self) -> Geometry:
        """Return the layer's sizes in the form that the kernels take."""
        count, size = self.filters.shape[:2]
        return Geometry(
            *self.image_shape, count, size, self.pool_size, self.pool_stride, self.padding
        ).with_pooling(self.pooling)
