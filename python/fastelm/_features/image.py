"""The local receptive fields of an LRF-ELM: random filters, then pooling."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._backend import Backend
from .._backend.layers import Geometry, ImageLayer
from .._input import parameters
from .._types import Array
from .base import Extent, FeatureMap
from .patches import contrast_floor, normalised, sample_patches, typical_response, whitened_filters
from .rounding import with_precision
from .sample import InputSample

_MOST_CHANNELS = 4  # a first axis this short, beside a longer last one, looks like channels
_FILTER_GROUP = 16  # the kernels work on this many at once
_THRESHOLD = 0.5  # of rectified pooling, in typical responses


def orthogonal_filters(backend: Backend, count: int, size: int, channels: int, seed: int) -> Array:
    filters = backend.draw(count, size * size * channels, seed).astype(np.float64)
    backend.host.orthogonalise(filters)
    return filters.reshape(count, size, size, channels)


def image_shape(shape: tuple[int, ...], name: str = "X") -> tuple[int, int, int]:
    if len(shape) != 3:
        raise ValueError(
            f"{name} must hold images, as (n, height, width) or (n, height, width, channels), but "
            f"it has rows of {shape[0]} values: reshape it"
        )
    height, width, channels = shape
    if height <= _MOST_CHANNELS < min(width, channels):
        raise ValueError(
            f"{name} holds images of shape {shape}, which looks channels-first. fastelm takes "
            f"channels last: pass {name}.transpose(0, 2, 3, 1)"
        )
    return height, width, channels


def read_geometry(
    shape: tuple[int, int, int],
    n_filters: Any,
    size: Any,
    pool_size: Any,
    stride: Any,
    padding: Any,
) -> Geometry:
    pool_size = parameters.count("pool_size", pool_size)
    if isinstance(padding, str):
        same = parameters.one_of("padding", padding, ("valid", "same")) == "same"
        if same and pool_size % 2 == 0:
            raise ValueError("padding='same' needs an odd pool_size: give padding as a number")
        padding = same * (pool_size // 2)
    geometry = Geometry(
        *shape,
        parameters.count("n_filters", n_filters),
        parameters.count("filter_size", size),
        pool_size,
        parameters.count("pool_stride", stride),
        parameters.count("padding", padding, least=0),
    )
    return check_geometry(geometry)


def check_geometry(geometry: Geometry) -> Geometry:
    height, width, _, _, size, window, _, padding, _ = geometry
    side, picture = min(height, width), f"{height} x {width}"
    if size > side:
        raise ValueError(f"filter_size={size} is larger than the images, which are {picture}")
    if window > min(side - size + 1 + 2 * padding, side):
        raise ValueError(
            f"pool_size={window} is too large for {picture} images, whose maps are "
            f"{height - size + 1} x {width - size + 1}"
        )
    if padding >= window:
        raise ValueError(f"padding={padding} must be less than pool_size={window}")
    return geometry


@dataclass(frozen=True)
class ImageRecipe:
    geometry: Geometry
    filters: str
    pooling: str
    scale_inputs: bool
    seed: int

    @property
    def extent(self) -> Extent:
        return Extent.image(self.geometry)

    def with_width(self, features: int) -> "ImageRecipe":
        """With as many filters as give at most this many features, and at least one."""
        filters = max(features // self.extent.least_block, 1)
        if filters > _FILTER_GROUP:
            filters -= filters % _FILTER_GROUP
        return replace(self, geometry=self.geometry._replace(filters=filters))

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> FeatureMap:
        g = self.geometry
        centre, scale = _pixel_scale(sample) if self.scale_inputs else (0.0, 1.0)
        threshold = floor = 0.0
        if self.filters == "orthogonal":
            filters = orthogonal_filters(backend, g.filters, g.filter_size, g.channels, self.seed)
        if self.filters == "patches" or self.pooling == "rectified":
            patches = (sample_patches(sample.x, g, self.seed) - centre) / scale
            if self.filters == "patches":
                floor = contrast_floor(patches)
                patches = normalised(patches, floor)
                filters = whitened_filters(patches, g.filters).reshape(
                    g.filters, g.filter_size, -1, g.channels
                )
            threshold = _THRESHOLD * typical_response(patches, filters)
        layer = ImageLayer(
            precision="float64",
            offset=np.zeros(self.extent.width),
            step=np.ones(self.extent.width),
            image_shape=(g.height, g.width, g.channels),
            centre=centre,
            scale=scale,
            filters=filters,
            pooling=self.pooling,
            pool_size=g.pool_size,
            pool_stride=g.pool_stride,
            padding=g.padding,
            threshold=threshold,
            contrast_floor=floor,
        )
        return FeatureMap(with_precision(backend, layer, precision, sample, (0.0, math.inf)))


def _pixel_scale(sample: InputSample) -> tuple[float, float]:
    """Maps all pixels to [0, 1] alike, so that a filter means the same everywhere. They are not
    centred: squaring would then confuse dark with bright."""
    low, high = float(sample.low.min()), float(sample.high.max())
    return low, high - low or 1.0
