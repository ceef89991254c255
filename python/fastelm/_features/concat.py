"""Blocks of features side by side, and the tiles of codes that they give."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import Backend, NotFiniteError
from .._backend.arrays import moved_to
from .._input.rows import Rows
from .._input.sampling import runs
from .._types import Array, DeviceArray, Index
from .dense import Dense
from .feature_map import Extent, FeatureMap, FeatureSpec
from .identity import Identity
from .image import Convolution
from .sample import InputSample

BLOCKS: dict[str, type[FeatureMap]] = {
    block.kind: block for block in (Dense, Convolution, Identity)
}


@dataclass(frozen=True, eq=False)
class Tile:
    """The codes of some rows: an array for each block, in that block's precision."""

    parts: Sequence[DeviceArray]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, index: Index) -> "Tile":
        return Tile([part[index] for part in self.parts])

    def columns(self) -> Iterator[tuple[slice, DeviceArray]]:
        """Each part, with its columns among all the features."""
        start = 0
        for part in self.parts:
            yield slice(start, start := start + part.shape[1]), part

    def times(self, backend: Backend, factors: Array) -> Array:
        """``codes @ factors``."""
        if len(self.parts) == 1:
            return backend.product(self.parts[0], factors)
        return np.sum([backend.product(part, factors[own]) for own, part in self.columns()], axis=0)

    def add_transposed_times(self, backend: Backend, factors: Array, total: DeviceArray) -> None:
        """``total += codes.T @ factors``."""
        for own, part in self.columns():
            backend.add_product(part.T, backend.to_device(factors), total[own])

    def joined(self, backend: Backend) -> DeviceArray:
        if len(self.parts) == 1:
            return self.parts[0]
        return backend.xp.concatenate([part.astype(np.float64) for part in self.parts], axis=1)


@dataclass(frozen=True, eq=False)
class Concat:
    """The first block is the hidden layer. Its precision and fill are those of the whole."""

    blocks: tuple[FeatureMap, ...]

    @classmethod
    def draw(
        cls, specs: Sequence[FeatureSpec], backend: Backend, sample: InputSample, precision: str
    ) -> "Concat":
        return cls(tuple(spec.draw(backend, sample, precision) for spec in specs))

    @property
    def precision(self) -> str:
        return self.blocks[0].precision

    @cached_property
    def extent(self) -> Extent:
        return Extent.total([block.extent for block in self.blocks])

    @cached_property
    def width(self) -> int:
        return len(self.step)

    @cached_property
    def offset(self) -> Array:
        return np.concatenate([block.offset for block in self.blocks])

    @cached_property
    def step(self) -> Array:
        return np.concatenate([block.step for block in self.blocks])

    def equals(self, other: "Concat") -> bool:
        ours, theirs = ([block.write() for block in each.blocks] for each in (self, other))
        return len(ours) == len(theirs) and all(
            a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)
            for a, b in zip(ours, theirs, strict=True)
        )

    def dequantized(self, precision: str) -> "Concat":
        return Concat(tuple(block.dequantized(precision) for block in self.blocks))

    def select(self, columns: int) -> list[tuple[Array, "Concat"]]:
        """The features in sets of about this many: each set's columns, and a map to it alone."""
        sets, first = [], 0
        for block in self.blocks:
            width, unit = block.extent.width, block.extent.unit_width
            for units in runs(width // unit, columns // unit):
                own, part = block.select(units)
                sets.append((first + own, Concat((part,))))
            first += width
        return sets

    def tile_rows(self, backend: Backend, outputs: int = 0) -> int:
        return self.extent.tile_rows(backend, self.precision, outputs)

    def encode(self, backend: Backend, rows: Rows, index: Index) -> Tile:
        """Reads the rows in pieces, so that wide input is never in memory for a whole tile."""
        if rows.count == 1:
            return self._encode_piece(backend, rows, index)
        numbers = range(rows.count)[index] if isinstance(index, slice) else index
        pieces = runs(len(numbers), backend.piece_bytes // rows.row_bytes)
        if len(pieces) == 1:
            return self._encode_piece(backend, rows, index)
        shapes = (((len(numbers), len(block.step)), block.precision) for block in self.blocks)
        tile = Tile([backend.xp.empty(*shape) for shape in shapes])
        for run in pieces:
            some = numbers[run]
            piece = slice(some.start, some.stop) if isinstance(some, range) else some
            parts = self._encode_piece(backend, rows, piece).parts
            for whole, part in zip(tile.parts, parts, strict=True):
                whole[run] = part
        return tile

    def transform(self, backend: Backend, rows: Rows) -> DeviceArray:
        """Float64 features, on the device that the rows are on."""
        features = rows.xp.empty((rows.count, self.width))
        step, offset = backend.to_device(self.step), backend.to_device(self.offset)
        for index in runs(rows.count, self.tile_rows(backend)):
            codes = self.encode(backend, rows, index).joined(backend)
            features[index] = moved_to(rows.xp, codes * step + offset)
        return features

    def _encode_piece(self, backend: Backend, rows: Rows, index: Index) -> Tile:
        x = backend.to_device(rows.take(index))
        try:
            return Tile([block.encode(backend, x) for block in self.blocks])
        except NotFiniteError:
            x = backend.to_host(x)
        # Gaps are filled only now, so that rows with none pay nothing.
        if (fill := self.blocks[0].fill) is not None:
            x = backend.to_device(np.where(np.isnan(x), fill, x))
            with suppress(NotFiniteError):
                return Tile([block.encode(backend, x) for block in self.blocks])
        raise rows.not_finite(index)
