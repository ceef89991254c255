"""Sparse input that is too wide to be made dense, even a tile at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._types import Array, Index
from .sampling import row_numbers
from .source import Source

MAX_DENSE_COLUMNS = 8192  # columns: beyond this, dense weights would outweigh the Gram matrix
N_HASH_BUCKETS = 2048  # a random projection to so many keeps distances to 2%
# A column is in other units if its largest value is so many times the typical column's.
_MAX_SCALE_RATIO = 16
_MIN_OFFSET_DENSITY = 0.9  # the share of the rows in which an offset column is not zero
_MIN_OFFSET_RATIO = 2  # of an offset column's largest value to its range
_VALUES_PER_PIECE = 1 << 17  # that are surveyed at once
_MAX_MAGNITUDE = 1e30  # of a value that can be computed with


@dataclass(frozen=True)
class SparseInput:
    """Scales wide sparse rows and, for neurons, hashes their columns into a few buckets.

    Zeros stay zeros, and a NaN counts as zero. Each column is added to one of the `buckets` with a
    sign, both from a hash of its number.
    """

    buckets: int  # 0 if the columns go in as they are
    outsize: tuple[int, ...] = ()  # columns that are scaled down
    factors: tuple[float, ...] = ()  # by which those columns are multiplied
    centres: tuple[float, ...] = ()  # that are first subtracted from their non-zeros, if any

    @classmethod
    def learn(cls, source: Source, buckets: int, *, scaled: bool) -> Self:
        """Return the encoding of a sparse source. If `scaled`, outsize columns are scaled down."""
        columns, low, high, counts = _survey(source)
        largest = np.maximum(high, -low)
        typical = np.median(largest) if scaled and len(largest) else np.inf
        # Such as a year: nearly every row has it, and all its values lie far from zero.
        is_offset = (counts > _MIN_OFFSET_DENSITY * source.count) & (low < high)
        is_offset &= high - low < largest / _MIN_OFFSET_RATIO
        outsize = largest > _MAX_SCALE_RATIO * typical
        centres = np.where(is_offset, low / 2 + high / 2, 0)[outsize]
        reach = np.maximum(high[outsize] - centres, centres - low[outsize])
        factors = typical / reach
        return cls(
            buckets,
            outsize=tuple(columns[outsize].tolist()),
            factors=tuple(factors.tolist()),
            centres=tuple(centres.tolist()) if centres.any() else (),
        )

    def read(self, source: Source, index: Index) -> Any:
        """Return these rows as a scaled CSR array.

        Raise ValueError for a huge or infinite value.
        """
        rows = source.read_sparse(index)
        usable = np.abs(rows.data) < _MAX_MAGNITUDE
        if not usable.all():
            rows.data[np.isnan(rows.data)] = 0
            too_large = np.flatnonzero(~usable & (rows.data != 0))
            if len(too_large):
                position = np.searchsorted(rows.indptr, too_large[0], "right") - 1
                row = row_numbers(index, source.count)[position]
                where = f"column {rows.indices[too_large[0]]}, row {row}"
                raise ValueError(
                    f"X contains infinity or a value too large to compute with in {where}"
                )
        if self.outsize:
            cells = np.flatnonzero(np.isin(rows.indices, self.outsize) & (rows.data != 0))
            positions = np.searchsorted(self.outsize, rows.indices[cells])
            if self.centres:
                rows.data[cells] -= np.take(self.centres, positions)
            rows.data[cells] *= np.take(self.factors, positions)
        return rows

    def hashed(self, source: Source, index: Index) -> Array:
        """Return these rows with their columns hashed, as a dense array of (rows, buckets)."""
        rows = self.read(source, index)
        keys = (rows.indices.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)
        # The lowest bit of a key gives the sign, and the others give the bucket.
        rows.data *= 1 - 2.0 * (keys % 2)
        buckets = (keys // 2 % self.buckets).astype(rows.indptr.dtype)
        shape = rows.shape[0], self.buckets
        return type(rows)((rows.data, buckets, rows.indptr), shape).toarray()


def drop_empty_columns(x: Any) -> tuple[Array, Any]:
    """Return the columns of a CSR array that have values, and the array of those alone."""
    from scipy.sparse import csr_array

    is_used = np.zeros(x.shape[1], bool)
    is_used[x.indices] = True
    used = np.flatnonzero(is_used)
    places = np.zeros(x.shape[1], x.indices.dtype)
    places[used] = np.arange(len(used))
    positions = places[x.indices]
    return used, csr_array((x.data, positions, x.indptr), (x.shape[0], len(used)))


def _survey(source: Source) -> tuple[Array, Array, Array, Array]:
    """Return the columns that have non-zeros, with the lowest, the highest and the count of those.

    It takes no memory for the other columns, which may be billions.
    """
    columns: Array = np.zeros(0, np.int64)
    counts: Array = np.zeros(0)
    low, high = np.zeros((2, 0))
    rows_per_piece = _VALUES_PER_PIECE * source.count // max(source.array.nnz, 1)
    start = 0
    while start < source.count:
        # Pieces grow with the columns so far, so that sorting those again stays cheap.
        stop = start + max(rows_per_piece, 1) * (1 + len(columns) // _VALUES_PER_PIECE)
        rows = SparseInput(0).read(source, slice(start, min(stop, source.count)))
        start = stop
        rows.eliminate_zeros()
        columns, positions = np.unique(np.append(columns, rows.indices), return_inverse=True)
        counts = np.bincount(positions, np.append(counts, np.ones(rows.nnz)))
        lows, highs = np.append(low, rows.data), np.append(high, rows.data)
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        np.minimum.at(low, positions, lows)
        np.maximum.at(high, positions, highs)
    return columns, low, high, counts
