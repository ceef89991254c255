"""What the rest of the pipeline knows of any feature map."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._backend import Backend, NotFiniteError
from .._backend.arrays import moved_to
from .._backend.layers import DenseLayer, Layer
from .._input.rows import Rows
from .._types import Array, DeviceArray, Index

_TILE_BYTES = 16 << 20  # of codes: with its packed copies, about a last-level cache
_INPUT_BYTES = 64 << 20
_MOST_TILE_ROWS = 16384


@dataclass(frozen=True, eq=False)
class Tile:
    """The features of some rows: a layer's codes, then any direct links, which stay float64."""

    codes: DeviceArray
    links: DeviceArray | None = None

    def __len__(self) -> int:
        return len(self.codes)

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

    def unrounded(self, precision: str) -> "FeatureMap":
        """The same features in floating point."""
        step = np.ones_like(self.layer.step)
        layer = replace(self.layer, precision=precision, offset=0 * step, step=step)
        return replace(self, layer=layer)

    def encode(self, backend: Backend, rows: Rows, index: Index) -> Tile:
        most = self._input_rows(backend, rows)
        if rows.count > most and len(numbers := rows.numbers(index)) > most:
            return self._encode_in_pieces(backend, rows, numbers, most)
        try:
            return self._encode(backend, backend.to_device(rows.take(index)))
        except NotFiniteError:
            raise rows.not_finite(index) from None

    def tiles(self, backend: Backend, rows: Rows) -> Iterator[tuple[slice, Tile]]:
        for index in rows.slices(self.tile_rows(backend, rows)):
            yield index, self.encode(backend, rows, index)

    def tile_rows(self, backend: Backend, rows: Rows) -> int:
        # The Gram matrix is read and written once for every 4,096 bytes of a column of codes.
        run = 4096 // np.dtype(self.precision).itemsize
        runs = max(backend.tile_scale * _TILE_BYTES // (4096 * self.width), 1)
        most = min(backend.tile_scale, 2) * _MOST_TILE_ROWS
        return min(runs * run, most, self._input_rows(backend, rows) if self.direct_links else most)

    def transform(self, backend: Backend, rows: Rows) -> DeviceArray:
        """Float64 features, where the rows are."""
        features = rows.xp.empty((rows.count, self.width))
        step, offset = backend.to_device(self.step), backend.to_device(self.offset)
        for index, tile in self.tiles(backend, rows):
            features[index] = moved_to(rows.xp, tile.joined(backend) * step + offset)
        return features

    def _input_rows(self, backend: Backend, rows: Rows) -> int:
        return max(backend.tile_scale * _INPUT_BYTES // rows.row_bytes, 1)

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


class GivenFeatures(FeatureMap):
    """Rows that are features already."""

    @classmethod
    def like(cls, rows: Rows) -> "GivenFeatures":
        ones = np.ones(math.prod(rows.shape))
        return cls(Layer(rows.dtype.name, 0 * ones, ones))

    def _encode(self, backend: Backend, x: DeviceArray) -> Tile:
        if self.precision != "int8" and not backend.xp.isfinite(x).all():
            raise NotFiniteError
        return Tile(x)
