"""The hidden layers. `forward` returns the features, and a function that takes the loss's
gradient in those features to its gradient in the layer's weights and bias."""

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
    @property
    def shape(self) -> tuple[int, int]:
        """Of its weights: inputs by units."""

    @property
    def width(self) -> int: ...

    def forward(self, x: Array, weights: Array, bias: Array) -> tuple[Array, Backward]: ...


@dataclass(frozen=True)
class Dense:
    shape: tuple[int, int]
    activation: str

    @property
    def width(self) -> int:
        return self.shape[1]

    def forward(self, x: Array, weights: Array, bias: Array) -> tuple[Array, Backward]:
        function, slope = ACTIVATIONS[self.activation]
        hidden = function(x @ weights + bias)

        def backward(gradient: Array) -> tuple[Array, Array]:
            gradient = gradient * slope(hidden)
            return x.T @ gradient, gradient.sum(axis=0)

        return hidden, backward


@dataclass(frozen=True)
class Convolution:
    """With square-root pooling. The batch is the last axis inside, so that all copies are long."""

    geometry: Geometry

    @property
    def shape(self) -> tuple[int, int]:
        return self.geometry.filter_size**2 * self.geometry.channels, self.geometry.filters

    @property
    def width(self) -> int:
        return math.prod(self.geometry.pooled_shape)

    def forward(self, x: Array, weights: Array, bias: Array) -> tuple[Array, Backward]:
        g, count = self.geometry, len(x)
        rows, cols = g.height - g.filter_size + 1, g.width - g.filter_size + 1
        images = np.ascontiguousarray(x.T).reshape(g.height, g.width, g.channels, count)
        windows = np.lib.stride_tricks.sliding_window_view(images, (rows, cols), axis=(0, 1))
        patches = np.moveaxis(windows, 3, -1).reshape(len(weights), -1)
        maps = (weights.T @ patches + bias[:, None]).reshape(g.filters, rows, cols, count)
        down, across = (self._windows(side).astype(x.dtype) for side in (rows, cols))
        pooled = np.sqrt(_mix(down, across, maps * maps) + _MIN_SQUARES)

        def backward(gradient: Array) -> tuple[Array, Array]:
            spread = _mix(down.T, across.T, gradient.T.reshape(pooled.shape) / pooled)
            gradient = (spread * maps).reshape(g.filters, -1)
            return patches @ gradient.T, gradient.sum(axis=1)

        return pooled.reshape(-1, count).T, backward

    def _windows(self, side: int) -> Array:
        """A row for each pooling window, which is true at the positions under it."""
        g = self.geometry
        starts = np.arange(-g.padding, side + g.padding - g.pool_size + 1, g.pool_stride)
        offsets = np.arange(side) - starts[:, None]
        return (offsets >= 0) & (offsets < g.pool_size)


def _mix(down: Array, across: Array, maps: Array) -> Array:
    """Multiplies the rows of each map by one matrix, and its columns by the other."""
    filters, rows, cols, count = maps.shape
    return across @ (down @ maps.reshape(filters, rows, -1)).reshape(filters, -1, cols, count)
