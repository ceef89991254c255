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
from .._backend.layers import Shifts
from .._input.rows import Rows
from .._input.sampling import row_numbers, runs
from .._record import Fields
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
    """The codes of some rows, in one array for each run of blocks that share a precision."""

    parts: Sequence[DeviceArray]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, index: Index) -> "Tile":
        return Tile([part[index] for part in self.parts])

    def columns(self) -> Iterator[tuple[slice, DeviceArray]]:
        """Yield each part's columns among all the features, and the part."""
        start = 0
        for part in self.parts:
            stop = start + part.shape[1]
            yield slice(start, stop), part
            start = stop

    def times(self, backend: Backend, factors: Array) -> Array:
        """Return ``codes @ factors``, on the host."""
        total = backend.xp.zeros((len(self), factors.shape[1]))
        self.add_product(backend, backend.to_device(factors), total)
        return backend.to_host(total)

    def add_product(self, backend: Backend, factors: DeviceArray, total: DeviceArray) -> None:
        """Add ``codes @ factors`` to `total`, in place."""
        if len(self.parts) == 1:
            backend.add_product(self.parts[0], factors, total)
            return
        for columns, part in self.columns():
            backend.add_product(part, factors[columns], total)

    def sweep(
        self,
        backend: Backend,
        factors: DeviceArray,
        offsets: DeviceArray | None,
        weights: Array | None,
    ) -> DeviceArray:
        """Return `Backend.sweep`'s sums of codes times errors, over all the parts of the tile.

        The first part is swept, with the other parts' scores added to its offsets.
        """
        (first_columns, codes), *others = self.columns()
        if not others:
            return backend.sweep(codes, factors, offsets, weights)
        xp = backend.xp
        shape = (len(self), factors.shape[1])
        scores = xp.zeros(shape) if offsets is None else offsets.copy()
        weighted = xp.empty(shape)
        for columns, part in others:
            backend.add_product(part, factors[columns], scores)
        first_factors = xp.concatenate([factors[first_columns], factors[-1:]])
        swept = backend.sweep(codes, first_factors, scores, weights, weighted)
        total = xp.zeros((len(factors) + 1, shape[1]))
        total[first_columns] = swept[:-2]
        total[-2:] = swept[-2:]  # the sums for the constant and for the errors themselves
        for columns, part in others:
            backend.add_product(part.T, weighted, total[columns])
        return total

    def joined(self, backend: Backend) -> DeviceArray:
        """Return the codes as one array, which is in float64 if there are several parts."""
        if len(self.parts) == 1:
            return self.parts[0]
        return backend.xp.concatenate([part.astype(np.float64) for part in self.parts], axis=1)


@dataclass(frozen=True, eq=False)
class Concat:
    """A model's features: blocks side by side.

    The first block is the hidden layer. Its precision and fill are those of the whole.

    Every block reads the inputs, but for prototypes: they come second of two, and read the first.
    """

    blocks: tuple[FeatureMap, ...]

    @classmethod
    def draw(
        cls, specs: Sequence[FeatureSpec], backend: Backend, sample: InputSample, precision: str
    ) -> "Concat":
        """Draw a block from each spec, and return them side by side."""
        return cls(tuple(spec.draw(backend, sample, precision) for spec in specs))

    @property
    def precision(self) -> str:
        """Return the type of the first block's codes."""
        return self.blocks[0].precision

    @cached_property
    def is_sparse(self) -> bool:
        """Return whether the features are the sparse columns of a linear model."""
        return isinstance(self.blocks[0], SparseLinks)

    @property
    def has_forest(self) -> bool:
        """Return whether the last block is a forest."""
        return isinstance(self.blocks[-1], Forest)

    @property
    def has_prototypes(self) -> bool:
        """Return whether the last block is one of prototypes."""
        return isinstance(self.blocks[-1], Prototypes)

    @property
    def is_one_solve(self) -> bool:
        """Return whether one solve on these features' sums could have given their read-out."""
        return not (self.has_forest or self.has_prototypes)

    @cached_property
    def extent(self) -> Extent:
        """Return the size of all the blocks together."""
        return Extent.total([block.extent for block in self.blocks])

    @cached_property
    def width(self) -> int:
        """Return the number of features."""
        return len(self.step)

    @cached_property
    def offset(self) -> Array:
        """Return the value of each feature when its code is 0."""
        return np.concatenate([block.offset for block in self.blocks])

    @cached_property
    def step(self) -> Array:
        """Return how much each feature rises when its code rises by 1."""
        return np.concatenate([block.step for block in self.blocks])

    @cached_property
    def columns(self) -> list[slice]:
        """Return each block's columns among all the features."""
        ends = np.cumsum([0, *(len(block.step) for block in self.blocks)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def parts(self) -> list[tuple[str, int]]:
        """Return the precision and width of each part of a tile."""
        groups = groupby(self.blocks, lambda block: block.precision)
        return [
            (precision, sum(len(block.step) for block in blocks)) for precision, blocks in groups
        ]

    @property
    def rounded(self) -> Array:
        """Return a mask of the features that have 8-bit codes."""
        masks = [np.full(len(block.step), block.precision == "int8") for block in self.blocks]
        return np.concatenate(masks)

    def equals(self, other: "Concat") -> bool:
        """Return whether the two have the same blocks, going by their stored fields."""
        fields = [block.write() for block in self.blocks]
        other_fields = [block.write() for block in other.blocks]
        return len(fields) == len(other_fields) and all(map(_same_fields, fields, other_fields))

    def dequantized(self, precision: str) -> "Concat":
        """Return the same features in floating point, or unchanged if there are prototypes."""
        if self.has_prototypes:  # they read codes
            return self
        return Concat(tuple(block.dequantized(precision) for block in self.blocks))

    def select(self, columns: int) -> list[tuple[Array, "Concat"]]:
        """Split the features into sets of about `columns`, and return the sets.

        Each is a pair: its columns among all the features, and a `Concat` that computes those
        alone.
        """
        sets = []
        block_start = 0
        for block in self.blocks:
            width, unit = block.extent.width, block.extent.unit_width
            for units in runs(width // unit, columns // unit):
                block_columns, part = block.select(units)
                sets.append((block_start + block_columns, Concat((part,))))
            block_start += width
        return sets

    def tile_rows(self, backend: Backend, outputs: int = 0) -> int:
        """Return how many rows to encode at a time, with `outputs` targets held for each."""
        return self.extent.tile_rows(backend, self.precision, outputs)

    def empty(self, backend: Backend, n_rows: int, *, mapped: bool = True) -> Tile:
        """Return an unfilled tile of `n_rows` rows. See `Backend.empty_codes` for `mapped`."""
        return Tile(
            [backend.empty_codes(n_rows, width, kind, mapped=mapped) for kind, width in self.parts]
        )

    def encode(self, backend: Backend, rows: Rows, index: Index, out: Tile | None = None) -> Tile:
        """Return the codes of the rows at `index`, written to `out` if it is given.

        The rows are read in pieces, so that wide input is never in memory for a whole tile.
        """
        if rows.count == 1:
            return self._encode_piece(backend, rows, index, out)
        numbers = range(rows.count)[index] if isinstance(index, slice) else index
        pieces = runs(len(numbers), backend.piece_bytes // rows.row_bytes)
        if len(pieces) == 1:
            return self._encode_piece(backend, rows, index, out)
        out = self.empty(backend, len(numbers)) if out is None else out
        for run in pieces:
            piece_numbers = numbers[run]
            if isinstance(piece_numbers, range):
                piece: Index = slice(piece_numbers.start, piece_numbers.stop)
            else:
                piece = piece_numbers
            self._encode_piece(backend, rows, piece, out[run])
        return out

    def transform(self, backend: Backend, rows: Rows) -> DeviceArray:
        """Return the features of all the rows in float64, on the device that the rows are on."""
        if self.is_sparse:
            return rows.take_sparse(slice(None))
        features = rows.xp.empty((rows.count, self.width))
        step, offset = backend.to_device(self.step), backend.to_device(self.offset)
        for index in runs(rows.count, self.tile_rows(backend)):
            codes = self.encode(backend, rows, index).joined(backend)
            features[index] = moved_to(rows.xp, codes * step + offset)
        return features

    def _encode_piece(self, backend: Backend, rows: Rows, index: Index, out: Tile | None) -> Tile:
        """Read the rows at `index` at once, and return their codes. Gaps are filled if allowed."""
        if rows.views > 1 and len(self.blocks) == 1 and isinstance(backend, CpuBackend):
            images = rows.padded_images(index)
            if images:
                numbers = row_numbers(index, rows.count)
                out = self.empty(backend, len(numbers)) if out is None else out
                if self._encode_shifted_views(backend, rows, numbers, images, out):
                    return out
        x = backend.to_device(rows.take(index))
        fill = self.blocks[0].fill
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
        raise rows.non_finite_error(index)

    def _encode_shifted_views(
        self,
        backend: CpuBackend,
        rows: Rows,
        numbers: Array,
        images: tuple[slice, Array, Shifts],
        out: Tile,
    ) -> bool:
        """Encode shifted views into `out`, with one convolution for all the views of an image.

        `images` is from `Rows.padded_images`. Return False if a pixel is not finite.
        """
        whole, padded, shifts = images
        block = self.blocks[0]
        assert isinstance(block, Convolution)
        if not backend.encode_shifted(block.layer, padded, shifts, out.parts[0][whole]):
            return False
        # The images at the two ends have only some of their views here.
        for end in (slice(whole.start), slice(whole.stop, None)):
            if len(numbers[end]):
                self._encode_piece(backend, rows, numbers[end], out[end])
        return True

    def _encode_inputs(self, backend: Backend, x: DeviceArray, out: Tile | None) -> Tile:
        """Return every block's codes of the inputs x. Raise NotFiniteError if one is not finite."""
        if len(self.blocks) == 1:
            return Tile([self.blocks[0].encode(backend, x, None if out is None else out.parts[0])])
        out = self.empty(backend, len(x)) if out is None else out
        codes = None
        for block, part, columns, reads_codes in self._layout:
            inputs = codes if reads_codes else x  # those of the block before
            codes = out.parts[part][:, columns]
            block.encode(backend, inputs, codes)
        return out

    @cached_property
    def _layout(self) -> list[tuple[FeatureMap, int, slice, bool]]:
        """Return each block, its part of a tile, its columns there, and whether it reads codes."""
        layout = []
        for part, (_, blocks) in enumerate(groupby(self.blocks, lambda block: block.precision)):
            end = 0
            for block in blocks:
                start, end = end, end + len(block.step)
                layout.append((block, part, slice(start, end), isinstance(block, Prototypes)))
        return layout


def _same_fields(first: Fields, second: Fields) -> bool:
    """Return whether two blocks' stored fields have the same names and values."""
    if first.keys() != second.keys():
        return False
    return all(np.array_equal(first[name], second[name]) for name in first)
