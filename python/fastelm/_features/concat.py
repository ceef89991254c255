"""Blocks of features side by side, and the tiles of codes that they give."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from .._backend import Backend, NotFiniteError
from .._backend.arrays import moved_to
from .._backend.cpu import CpuBackend
from .._input.rows import Rows
from .._input.sampling import row_numbers, runs
from .._types import Array, DeviceArray, Index
from .blocks.additive import Additive
from .blocks.dense import Dense
from .blocks.forest import Forest
from .blocks.identity import Identity, RoundedIdentity
from .blocks.image import Convolution
from .blocks.prototypes import Prototypes
from .blocks.rules import Rules
from .blocks.series import SeriesFilters
from .blocks.sparse_links import SparseLinks
from .drawing.sample import InputSample
from .feature_map import Extent, FeatureMap, FeatureSpec

BLOCKS: dict[str, type[FeatureMap]] = {
    block.kind: block
    for block in (
        Dense,
        Convolution,
        Identity,
        RoundedIdentity,
        Additive,
        Rules,
        Forest,
        Prototypes,
        SeriesFilters,
        SparseLinks,
    )
}


@dataclass(frozen=True, eq=False)
class Tile:
    """The codes of some rows: an array for each run of blocks that have one precision."""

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
        total = backend.xp.zeros((len(self), factors.shape[1]))
        self.add_product(backend, backend.to_device(factors), total)
        return backend.to_host(total)

    def add_product(self, backend: Backend, factors: DeviceArray, total: DeviceArray) -> None:
        if len(self.parts) == 1:
            backend.add_product(self.parts[0], factors, total)
            return
        for own, part in self.columns():
            backend.add_product(part, factors[own], total)

    def sweep(
        self,
        backend: Backend,
        factors: DeviceArray,
        offsets: DeviceArray | None,
        weights: Array | None,
    ) -> DeviceArray:
        """As Backend.sweep. The other blocks' scores are offsets to those of the first."""
        (first, codes), *others = self.columns()
        if not others:
            return backend.sweep(codes, factors, offsets, weights)
        xp, shape = backend.xp, (len(self), factors.shape[1])
        scores, weighted = xp.zeros(shape) if offsets is None else offsets.copy(), xp.empty(shape)
        for own, part in others:
            backend.add_product(part, factors[own], scores)
        own_factors = xp.concatenate([factors[first], factors[-1:]])
        swept = backend.sweep(codes, own_factors, scores, weights, weighted)
        total = xp.zeros((len(factors) + 1, shape[1]))
        total[first], total[-2:] = swept[:-2], swept[-2:]
        for own, part in others:
            backend.add_product(part.T, weighted, total[own])
        return total

    def joined(self, backend: Backend) -> DeviceArray:
        if len(self.parts) == 1:
            return self.parts[0]
        return backend.xp.concatenate([part.astype(np.float64) for part in self.parts], axis=1)


@dataclass(frozen=True, eq=False)
class Concat:
    """The first block is the hidden layer. Its precision and fill are those of the whole.

    Every block reads the inputs, but for prototypes: they come second of two, and read the first.
    """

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
    def is_sparse(self) -> bool:
        return isinstance(self.blocks[0], SparseLinks)

    @property
    def has_forest(self) -> bool:
        return isinstance(self.blocks[-1], Forest)

    @property
    def has_prototypes(self) -> bool:
        return isinstance(self.blocks[-1], Prototypes)

    @property
    def is_one_solve(self) -> bool:
        """Whether a solve on these features' sums could have given their read-out."""
        return not (self.has_forest or self.has_prototypes)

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

    @cached_property
    def columns(self) -> list[slice]:
        """Of each block."""
        ends = np.cumsum([0, *(len(block.step) for block in self.blocks)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def parts(self) -> list[tuple[str, int]]:
        """The precision and width of each part of a tile."""
        alike = groupby(self.blocks, lambda block: block.precision)
        return [(precision, sum(len(b.step) for b in run)) for precision, run in alike]

    @property
    def rounded(self) -> Array:
        """Which features have 8-bit codes."""
        return np.concatenate([np.full(len(b.step), b.precision == "int8") for b in self.blocks])

    def equals(self, other: "Concat") -> bool:
        ours, theirs = ([block.write() for block in each.blocks] for each in (self, other))
        return len(ours) == len(theirs) and all(
            a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)
            for a, b in zip(ours, theirs, strict=True)
        )

    def dequantized(self, precision: str) -> "Concat":
        if self.has_prototypes:  # they read codes
            return self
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

    def empty(self, backend: Backend, n_rows: int, *, mapped: bool = True) -> Tile:
        """Return room for the codes of so many rows, as `Backend.empty_codes` does."""
        return Tile(
            [backend.empty_codes(n_rows, width, kind, mapped=mapped) for kind, width in self.parts]
        )

    def encode(self, backend: Backend, rows: Rows, index: Index, out: Tile | None = None) -> Tile:
        """Reads the rows in pieces, so that wide input is never in memory for a whole tile."""
        if rows.count == 1:
            return self._encode_piece(backend, rows, index, out)
        numbers = range(rows.count)[index] if isinstance(index, slice) else index
        pieces = runs(len(numbers), backend.piece_bytes // rows.row_bytes)
        if len(pieces) == 1:
            return self._encode_piece(backend, rows, index, out)
        out = self.empty(backend, len(numbers)) if out is None else out
        for run in pieces:
            some = numbers[run]
            piece = slice(some.start, some.stop) if isinstance(some, range) else some
            self._encode_piece(backend, rows, piece, out[run])
        return out

    def transform(self, backend: Backend, rows: Rows) -> DeviceArray:
        """Float64 features, on the device that the rows are on."""
        if self.is_sparse:
            return rows.take_sparse(slice(None))
        features = rows.xp.empty((rows.count, self.width))
        step, offset = backend.to_device(self.step), backend.to_device(self.offset)
        for index in runs(rows.count, self.tile_rows(backend)):
            codes = self.encode(backend, rows, index).joined(backend)
            features[index] = moved_to(rows.xp, codes * step + offset)
        return features

    def _encode_piece(self, backend: Backend, rows: Rows, index: Index, out: Tile | None) -> Tile:
        if (
            rows.views > 1
            and len(self.blocks) == 1
            and isinstance(backend, CpuBackend)
            and (found := rows.padded_images(index))
        ):
            # Shifted views share a convolution, but for those of the images at the two ends.
            (whole, padded, shifts), block = found, self.blocks[0]
            assert isinstance(block, Convolution)
            numbers = row_numbers(index, rows.count)
            out = self.empty(backend, len(numbers)) if out is None else out
            if backend.encode_shifted(block.layer, padded, shifts, out.parts[0][whole]):
                for end in (slice(whole.start), slice(whole.stop, None)):
                    if len(numbers[end]):
                        self._encode_piece(backend, rows, numbers[end], out[end])
                return out
        x, fill = backend.to_device(rows.take(index)), self.blocks[0].fill
        # For one row, a look for gaps costs less than a try that fails.
        looks_first = (len(x) == 1 and len(self.blocks) > 1) or backend is not backend.host
        if looks_first and fill is not None and x.dtype.kind == "f":
            x = backend.xp.where(backend.xp.isnan(x), backend.to_device(fill), x)
        try:
            return self._encode_inputs(backend, x, out)
        except NotFiniteError:
            x = backend.to_host(x)
        # The CPU fills gaps only now, so that rows with none pay nothing.
        if fill is not None:
            x = backend.to_device(np.where(np.isnan(x), fill, x))
            with suppress(NotFiniteError):
                return self._encode_inputs(backend, x, out)
        raise rows.not_finite(index)

    def _encode_inputs(self, backend: Backend, x: DeviceArray, out: Tile | None) -> Tile:
        if len(self.blocks) == 1:
            return Tile([self.blocks[0].encode(backend, x, None if out is None else out.parts[0])])
        out = self.empty(backend, len(x)) if out is None else out
        codes = None
        for block, part, columns, reads_codes in self._layout:
            inputs, codes = codes if reads_codes else x, out.parts[part][:, columns]
            block.encode(backend, inputs, codes)
        return out

    @cached_property
    def _layout(self) -> list[tuple[FeatureMap, int, slice, bool]]:
        """Each block, its part of a tile, its columns there, and whether it reads codes."""
        layout = []
        for part, (_, blocks) in enumerate(groupby(self.blocks, lambda block: block.precision)):
            end = 0
            for block in blocks:
                start, end = end, end + len(block.step)
                layout.append((block, part, slice(start, end), isinstance(block, Prototypes)))
        return layout
