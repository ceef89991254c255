"""The local receptive fields of an LRF-ELM: random filters, then pooling."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._backend import Backend
from ..._backend.layers import POOLINGS, Geometry, ImageLayer
from ..._onnx.graph import Tensor
from ..._onnx.layers import image_codes
from ..._record import Fields, Record
from ..._settings import parameters
from ..._types import Array
from ..drawing.patches import (
    contrast_floor,
    normalised,
    sample_patches,
    typical_response,
    whitened_filters,
)
from ..drawing.sample import InputSample
from ..feature_map import Extent
from ..scales.quantization import calibrate
from .layer_block import LayerBlock

DEFAULT_FEATURES = 4096  # for n_filters="auto" on few images: as wide as the widest default ELM
_MAX_CHANNELS = 4  # a first axis this short, beside a longer last one, looks like channels
_FILTERS_PER_GROUP = 16  # the kernels work on this many at once
_RELATIVE_THRESHOLD = 0.5  # of rectified pooling, in typical responses: about a third of them pass
_POOLING_COST = 150  # the int8 operations that take as long as pooling one response


def orthogonal_filters(backend: Backend, count: int, size: int, channels: int, seed: int) -> Array:
    """Return random filters, orthogonalised, as (count, size, size, channels)."""
    filters = backend.draw(count, size * size * channels, seed).astype(np.float64)
    backend.host.orthogonalise(filters)
    return filters.reshape(count, size, size, channels)


def image_shape(shape: tuple[int, ...], name: str = "X") -> tuple[int, int, int]:
    """Return an image's height, width and channels. Raise a ValueError for any other shape."""
    if len(shape) != 3:
        raise ValueError(
            f"{name} must hold images, as (n, height, width) or (n, height, width, channels), but "
            f"it has rows of {shape[0]} values: reshape it"
        )
    height, width, channels = shape
    if height <= _MAX_CHANNELS < min(width, channels):
        raise ValueError(
            f"{name} holds images of shape {shape}, which looks channels-first. fastelm takes "
            f"channels last: pass {name}.transpose(0, 2, 3, 1)"
        )
    return height, width, channels


def check_pooling_window(pool_size: Any, stride: Any, padding: Any) -> tuple[int, int, int]:
    """Check the pooling's parameters, and return its size, stride and padding as integers."""
    pool_size = parameters.count("pool_size", pool_size)
    if isinstance(padding, str):
        same = parameters.one_of("padding", padding, ("valid", "same")) == "same"
        if same and pool_size % 2 == 0:
            raise ValueError("padding='same' needs an odd pool_size: give padding as a number")
        padding = pool_size // 2 if same else 0
    stride = parameters.count("pool_stride", stride)
    padding = parameters.count("padding", padding, 0)
    return pool_size, stride, padding


def read_geometry(shape: tuple[int, int, int], n_filters: Any, size: Any, *window: Any) -> Geometry:
    """Check the parameters of filters and pooling, and return their geometry on these images."""
    sizes = parameters.count("n_filters", n_filters), parameters.count("filter_size", size)
    return check_geometry(Geometry(*shape, *sizes, *check_pooling_window(*window)))


def check_geometry(geometry: Geometry) -> Geometry:
    """Return the geometry. Raise a ValueError if its filters, window or padding do not fit."""
    height, width = geometry.height, geometry.width
    size = geometry.filter_size
    window = geometry.pool_size
    padding = geometry.padding
    side = min(height, width)
    picture = f"{height} x {width}"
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


def _extent(geometry: Geometry) -> Extent:
    """Return the size of the features of a convolution with this geometry."""
    size, n_filters = geometry.filter_size, geometry.filters
    width = math.prod(geometry.pooled_shape)
    fan_in = size**2 * geometry.channels
    positions = (geometry.height - size + 1) * (geometry.width - size + 1)
    return Extent(
        width=width,
        weights=fan_in * n_filters,
        fan_in=fan_in,
        operations=(3 * fan_in + _POOLING_COST) * positions * n_filters,
        unit_width=width // n_filters,
    )


@dataclass(frozen=True, eq=False)
class Convolution(LayerBlock[ImageLayer]):
    """A block of the pooled responses of filters that slide over an image."""

    kind: ClassVar[str] = "convolution"
    fill: ClassVar[None] = None

    @property
    def extent(self) -> Extent:
        return _extent(self.layer.geometry)

    @property
    def saturates(self) -> bool:
        return self.precision == "int8"

    @property
    def parameters(self) -> Fields:
        count, size = self.layer.filters.shape[:2]
        return {"n_filters": count, "filter_size": size, **self._write_pooling()}

    def select(self, units: slice) -> tuple[Array, Self]:
        filters = self.layer.filters
        columns = np.arange(len(self.step)).reshape(-1, len(filters))[:, units].ravel()
        offset, step = self.offset[columns], self.step[columns]
        return columns, self._changed(offset=offset, step=step, filters=filters[units])

    def to_onnx(self, x: Tensor) -> Tensor:
        return image_codes(x, self.layer)

    def write(self) -> Fields:
        return {
            **self._write_codes(),
            **self._write_pooling(),
            "centre": self.layer.centre,
            "scale": self.layer.scale,
            "filters": self.layer.filters,
            "threshold": self.layer.threshold,
            "contrast_floor": self.layer.contrast_floor,
        }

    @classmethod
    def read(cls, record: Record, shape: tuple[int, ...]) -> Self:
        shape = image_shape(shape)
        filters = record.array("filters", None, None, None, shape[2])
        record.require(filters.shape[1] == filters.shape[2], "filters")
        pooling = record.choice("pooling", POOLINGS)
        window = record.count("pool_size"), record.count("pool_stride"), record.count("padding", 0)
        geometry = read_geometry(shape, len(filters), filters.shape[1], *window)
        geometry = geometry.with_pooling(pooling)
        layer = ImageLayer(
            **cls._read_codes(record, _extent(geometry).width),
            image_shape=shape,
            centre=record.number("centre"),
            scale=record.number("scale", minimum=1e-300),
            filters=filters,
            pooling=pooling,
            pool_size=geometry.pool_size,
            pool_stride=geometry.pool_stride,
            padding=geometry.padding,
            threshold=record.number("threshold", minimum=0),
            contrast_floor=record.number("contrast_floor", minimum=0),
        )
        return cls(layer)

    def _write_pooling(self) -> Fields:
        """Return the pooling's settings, which are both stored fields and estimator parameters."""
        return {
            "pooling": self.layer.pooling,
            "pool_size": self.layer.pool_size,
            "pool_stride": self.layer.pool_stride,
            "padding": self.layer.padding,
        }


@dataclass(frozen=True)
class ConvolutionSpec:
    """The settings from which a `Convolution` block is drawn."""

    n_filters: int | None  # None for as many as give at most `max_pooled_features`
    filter_size: int
    window: tuple[int, int, int]  # the pooling's size, stride and padding
    filters: str
    pooling: str
    seed: int
    max_pooled_features: int = DEFAULT_FEATURES

    def geometry(self, shape: tuple[int, ...]) -> Geometry:
        """Return the checked geometry on images of this shape, with the filter count settled."""
        n_filters = self.n_filters or 1
        geometry = Geometry(*image_shape(shape), n_filters, self.filter_size, *self.window)
        geometry = check_geometry(geometry).with_pooling(self.pooling)
        if self.n_filters:
            return geometry
        count = max(self.max_pooled_features // _extent(geometry).width, 1)
        if count >= _FILTERS_PER_GROUP:
            count -= count % _FILTERS_PER_GROUP
        return geometry._replace(filters=count)

    def extent(self, shape: tuple[int, ...]) -> Extent:
        return _extent(self.geometry(shape))

    def with_width(self, width: int) -> Self:
        """Return a copy with as many filters as give at most `width` features, or with one."""
        return replace(self, n_filters=None, max_pooled_features=width)

    def draw(self, backend: Backend, sample: InputSample, precision: str) -> Convolution:
        geometry = self.geometry(sample.shape)
        centre, scale = _pixel_scale(sample) if sample.scaled else (0.0, 1.0)
        n_filters, size, channels = geometry.filters, geometry.filter_size, geometry.channels
        threshold = floor = 0.0
        if self.filters == "orthogonal":
            filters = orthogonal_filters(backend, n_filters, size, channels, self.seed)
        if self.filters == "patches" or self.pooling == "rectified":
            patches = (sample_patches(sample.x, geometry, self.seed) - centre) / scale
            if self.filters == "patches":
                floor = contrast_floor(patches)
                patches = normalised(patches, floor)
                filters = whitened_filters(patches, n_filters)
                filters = filters.reshape(n_filters, size, -1, channels)
            threshold = _RELATIVE_THRESHOLD * typical_response(patches, filters)
        layer = ImageLayer(
            precision="float64",
            offset=np.zeros(_extent(geometry).width),
            step=np.ones(_extent(geometry).width),
            image_shape=(geometry.height, geometry.width, geometry.channels),
            centre=centre,
            scale=scale,
            filters=filters,
            pooling=self.pooling,
            pool_size=geometry.pool_size,
            pool_stride=geometry.pool_stride,
            padding=geometry.padding,
            threshold=threshold,
            contrast_floor=floor,
        )
        return Convolution(calibrate(backend, layer, precision, sample, (0.0, math.inf)))


def _pixel_scale(sample: InputSample) -> tuple[float, float]:
    """Return the one centre and scale that map all pixels to [0, 1].

    Pixels are scaled alike, so that a filter means the same everywhere. Their mean is not taken
    off: squaring would then confuse dark with bright.
    """
    low, high = float(sample.columns.low.min()), float(sample.columns.high.max())
    return low, (high - low) or 1.0
