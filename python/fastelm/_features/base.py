"""What the rest of the pipeline knows of any feature map."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._backend import Backend, NotFiniteError
from .._backend.arrays import moved_to
from .._backend.layers import MAX_ROUNDED_INPUTS, DenseLayer, Geometry, ImageLayer, Layer
from .._input.rows import Rows
from .._types import Array, DeviceArray, Index


class Extent(NamedTuple):
    """How large a feature map is, which is known before it is drawn."""

    width: int  # features, links included
    links: int
    weights: int
    fan_in: int  # inputs to one neuron
    operations: float  # for one feature
    least_block: int  # the fewest features that can be computed alone

    @classmethod
    def dense(cls, n_inputs: int, n_neurons: int, direct_links: bool) -> "Extent":
        links = direct_links * n_inputs
        return cls(n_neurons + links, links, n_inputs * n_neurons, n_inputs, 2 * n_inputs + 150, 1)

    @classmethod
    def image(cls, g: Geometry) -> "Extent":
        width, fan_in = math.prod(g.pooled_shape), g.filter_size**2 * g.channels
        positions = (g.height - g.filter_size + 1) * (g.width - g.filter_size + 1)
        operations = (3 * fan_in + 150) * positions * g.filters / width
        return cls(width, 0, fan_in * g.filters, fan_in, operations, width // g.filters)

    @property
    def can_round(self) -> bool:
        return self.fan_in <= MAX_ROUNDED_INPUTS


def tile_rows(backend: Backend, rows: Rows, extent: Extent, precision: str) -> int:
    size = np.dtype(precision).itemsize
    # The Gram matrix is read and written once for every 4,096 bytes of a column of codes.
    best = max(backend.best_tile_bytes // (4096 * extent.width), 1) * 4096 // size
    most = backend.most_tile_bytes // (extent.width * size + 8 * extent.links)
    return max(min(best, most, backend.most_tile_rows), 1)


@dataclass(frozen=True, eq=False)
class Tile:
    """The features of some rows: a layer's codes, then any direct links, which stay float64."""

    codes: DeviceArray
    links: DeviceArray | None = None

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + (0 if self.links is None else self.links.nbytes)

    def times(self, backend: Backend, factors: Array) -> Array:
        """``[codes, links] @ factors``."""
        if self.links is None:
            return backend.product(self.codes, factors)
        width = self.codes.shape[1]
        return backend.product(self.codes, factors[:width]) + backend.product(
            self.links, factors[width:]
        )

    def transposed_times(self, backend: Backend, factors: Array) -> Array:
        """``[codes, links].T @ factors``."""
        parts = [self.codes] if self.links is None else [self.codes, self.links]
        return np.concatenate([backend.product(part.T, factors) for part in parts])

    def add_transposed_times(self, backend: Backend, factors: Array, total: Array) -> None:
        """As `transposed_times`, but with no temporary as large as `total` on the CPU."""
        if backend is backend.host and self.links is None:
            backend.add_product(self.codes.T, factors, total)
        else:
            total += self.transposed_times(backend, factors)

    def joined(self, backend: Backend) -> DeviceArray:
        if self.links is None:
            return self.codes
        return backend.xp.concatenate([self.codes.astype(np.float64), self.links], axis=1)


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Feature j of a row is ``offset[j] + step[j] * code[j]``."""

    layer: Layer
    direct_links: bool = False

    @property
    def precision(self) -> str:
        return self.layer.precision

    @property
    def width(self) -> int:
        return len(self.step)

    @cached_property
    def offset(self) -> Array:
        return self._extended(self.layer.offset, 0)

    @cached_property
    def step(self) -> Array:
        return self._extended(self.layer.step, 1)

    @cached_property
    def saturates(self) -> bool:
        """Whether a feature can be far above its highest code."""
        bounded = isinstance(self.layer, DenseLayer) and self.layer.activation != "relu"
        return self.precision == "int8" and not bounded

    @cached_property
    def extent(self) -> Extent:
        if isinstance(self.layer, ImageLayer):
            return Extent.image(self.layer.geometry)
        n_inputs = len(self.layer.centre) if isinstance(self.layer, DenseLayer) else 0
        return Extent.dense(n_inputs, len(self.layer.step), self.direct_links)

    def equals(self, other: "FeatureMap") -> bool:
        if (type(self.layer), self.direct_links) != (type(other.layer), other.direct_links):
            return False
        names = [field.name for field in fields(self.layer) if field.init]
        return all(np.array_equal(getattr(self.layer, n), getattr(other.layer, n)) for n in names)

    @property
    def units(self) -> int:
        """Neurons or filters."""
        return len(self.layer.step) // self.extent.least_block

    def unit_slices(self, most_features: int) -> Iterator[slice]:
        step = max(most_features // self.extent.least_block, 1)
        return (slice(i, min(i + step, self.units)) for i in range(0, self.units, step))

    def block(self, units: slice) -> tuple[Array, "FeatureMap"]:
        """Some units' columns, and a map to those alone. The links go with the last unit."""
        layer = self.layer
        columns = np.arange(len(layer.step)).reshape(-1, self.units)[:, units].ravel()
        layer = replace(layer, offset=layer.offset[columns], step=layer.step[columns])
        if isinstance(layer, ImageLayer):
            return columns, FeatureMap(replace(layer, filters=layer.filters[units]))
        if not isinstance(layer, DenseLayer):
            return columns, GivenFeatures(layer, columns=units)
        links = self.direct_links and units.stop == self.units
        if links:
            columns = np.append(columns, np.arange(self.units, self.width))
        return columns, FeatureMap(
            replace(layer, weights=layer.weights[units], bias=layer.bias[units]), links
        )

    def unrounded(self, precision: str) -> "FeatureMap":
        """The same features in floating point."""
        step = np.ones_like(self.layer.step)
        layer = replace(self.layer, precision=precision, offset=0 * step, step=step)
        return replace(self, layer=layer)

    def encode(self, backend: Backend, rows: Rows, index: Index) -> Tile:
        if rows.count > 1:
            most = max(backend.piece_bytes // rows.row_bytes, 1)
            if len(numbers := rows.numbers(index)) > most:
                return self._encode_in_pieces(backend, rows, numbers, most)
        x = rows.take(index)
        try:
            return self._encode(backend, backend.to_device(x))
        except NotFiniteError:
            x = backend.to_host(x)
        if isinstance(self.layer, DenseLayer):
            # A missing value is its column's centre. Rows with none pay nothing for this.
            with suppress(NotFiniteError):
                return self._encode(
                    backend, backend.to_device(np.where(np.isnan(x), self.layer.centre, x))
                )
        raise rows.not_finite(index)

    def tiles(self, backend: Backend, rows: Rows) -> Iterator[tuple[slice, Tile]]:
        for index in rows.slices(self.tile_rows(backend, rows)):
            yield index, self.encode(backend, rows, index)

    def tile_rows(self, backend: Backend, rows: Rows) -> int:
        return tile_rows(backend, rows, self.extent, self.precision)

    def transform(self, backend: Backend, rows: Rows) -> DeviceArray:
        """Float64 features, where the rows are."""
        features = rows.xp.empty((rows.count, self.width))
        step, offset = backend.to_device(self.step), backend.to_device(self.offset)
        for index, tile in self.tiles(backend, rows):
            features[index] = moved_to(rows.xp, tile.joined(backend) * step + offset)
        return features

    def _encode_in_pieces(
        self, backend: Backend, rows: Rows, numbers: range | Array, step: int
    ) -> Tile:
        """So that wide input, sparse or on disk, is never in memory for a whole tile."""
        count, width = len(numbers), len(self.layer.step)
        codes = backend.xp.empty((count, width), self.precision)
        links = backend.xp.empty((count, self.width - width)) if self.direct_links else None
        for start in range(0, count, step):
            some = numbers[start : start + step]
            piece = self.encode(
                backend, rows, slice(some.start, some.stop) if isinstance(some, range) else some
            )
            codes[start : start + step] = piece.codes
            if links is not None:
                links[start : start + step] = piece.links
        return Tile(codes, links)

    def _encode(self, backend: Backend, x: DeviceArray) -> Tile:
        codes = backend.encode(self.layer, x)
        if not self.direct_links:
            return Tile(codes)
        assert isinstance(self.layer, DenseLayer)
        centre, scale = map(backend.to_device, (self.layer.centre, self.layer.scale))
        return Tile(codes, (x - centre) / scale)

    def _extended(self, values: Array, for_links: float) -> Array:
        if not self.direct_links:
            return values
        assert isinstance(self.layer, DenseLayer)
        return np.concatenate([values, np.full(len(self.layer.centre), for_links)])


@dataclass(frozen=True, eq=False)
class GivenFeatures(FeatureMap):
    """Rows that are features already."""

    columns: slice | None = None

    @classmethod
    def like(cls, rows: Rows) -> "GivenFeatures":
        ones = np.ones(math.prod(rows.shape))
        return cls(Layer(rows.dtype.name, 0 * ones, ones))

    def _encode(self, backend: Backend, x: DeviceArray) -> Tile:
        if self.precision != "int8" and not backend.xp.isfinite(x).all():
            raise NotFiniteError
        return Tile(x[:, self.columns] if self.columns else x)
