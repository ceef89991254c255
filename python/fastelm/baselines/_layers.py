"""The hidden layers of the baselines, each with its forward and backward pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit

from .._backend.layers import Geometry
from .._types import Array

Backward = Callable[[Array], tuple[Array, Array]]

# Each function, and its slope in terms of its output.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "relu": (lambda z: np.maximum(z, 0), lambda h: h > 0),
    "sigmoid": (expit, lambda h: h * (1 - h)),
    "tanh": (np.tanh, lambda h: 1 - h * h),
}
_MIN_SQUARES = 1e-8  # keeps the root's slope finite on a blank window


class Layer(Protocol):
    """A hidden layer. It holds only its sizes, and is given its weights."""

    @property
    def shape(self) -> tuple[int, int]:
        """Return the shape of the weights, as (inputs, units)."""

    @property
    def width(self) -> int:
        """Return the number of features that the layer outputs."""

    def forward(self, x: Array, weights: Array, bias: Array) -> tuple[Array, Backward]:
        """Return the (rows, width) features of x, and a function for the backward pass.

        That function takes the loss's gradient in the features, and returns its gradients in the
        weights and the bias.
        """


@dataclass(frozen=True)
class Dense:
    """A fully connected layer."""

    shape: tuple[int, int]
    activation: str

    @property
    def width(self) -> int:
        return self.shape[1]

    def forward(self, x: Array, weights: Array, bias: Array) -> tuple[Array, Backward]:
        function, slope = ACTIVATIONS[self.activation]
        hidden = function(x @ weights + bias)

        def backward(gradient: Array) -> tuple[Array, Array]:
            """Return the gradients in the weights and the bias, given that in the features."""
            gradient = gradient * slope(hidden)
            return x.T @ gradient, gradient.sum(axis=0)

        return hidden, backward


@dataclass(frozen=True)
class Convolution:
    """A convolution with square-root pooling.

    Inside it the batch is the last axis, so that every copy is of long runs.
    """

    geometry: Geometry

    @property
    def shape(self) -> tuple[int, int]:
        return self.geometry.filter_size**2 * self.geometry.channels, self.geometry.filters

    @property
    def width(self) -> int:
        return math.prod(self.geometry.pooled_shape)

    def forward(self, x: Array, weights: Array, bias: Array) -> tuple[Array, Backward]:
        geometry = self.geometry
        n_images = len(x)
        rows = geometry.height - geometry.filter_size + 1
        cols = geometry.width - geometry.filter_size + 1
        image_shape = geometry.height, geometry.width, geometry.channels
        images = np.ascontiguousarray(x.T).reshape(*image_shape, n_images)
        windows = np.lib.stride_tricks.sliding_window_view(images, (rows, cols), axis=(0, 1))
        patches = np.moveaxis(windows, 3, -1).reshape(len(weights), -1)
        maps = (weights.T @ patches + bias[:, None]).reshape(geometry.filters, rows, cols, n_images)
        down, across = (self._windows(side).astype(x.dtype) for side in (rows, cols))
        pooled = np.sqrt(_mix(down, across, maps * maps) + _MIN_SQUARES)

        def backward(gradient: Array) -> tuple[Array, Array]:
            """Return the gradients in the filters and the bias, given that in the features."""
            unpooled = _mix(down.T, across.T, gradient.T.reshape(pooled.shape) / pooled)
            gradient = (unpooled * maps).reshape(geometry.filters, -1)
            return patches @ gradient.T, gradient.sum(axis=1)

        return pooled.reshape(-1, n_images).T, backward

    def _windows(self, side: int) -> Array:
        """Return a (windows, side) mask of the positions that each pooling window covers."""
        geometry = self.geometry
        last_start = side + geometry.padding - geometry.pool_size
        starts = np.arange(-geometry.padding, last_start + 1, geometry.pool_stride)
        offsets = np.arange(side) - starts[:, None]
        return (offsets >= 0) & (offsets < geometry.pool_size)


def _mix(down: Array, across: Array, maps: Array) -> Array:
    """Return ``down @ map @ across.T`` for each map in a (filters, rows, cols, images) array."""
    filters, rows, cols, count = maps.shape
    mixed_rows = down @ maps.reshape(filters, rows, -1)
    return across @ mixed_rows.reshape(filters, -1, cols, count)
