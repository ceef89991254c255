"""Sparse input that is too wide to be made dense, even a tile at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._types import Array, Index
from .sampling import row_numbers
from .source import Source

MAX_DENSE = 8192  # columns: beyond this, dense weights would outweigh the Gram matrix
BUCKETS = 2048  # a random projection to so many keeps distances to 2%
_OUTSIZE = 16  # times the typical column's largest value: such a column is in other units
_NEARLY_ALL, _OFFSET = 0.9, 2  # of the rows; and times its range, that an offset column reaches
_PIECE_VALUES = 1 << 17  # that are surveyed at once


@dataclass(frozen=True)
class SparseInput:
    """Zeros stay zeros, and a NaN counts as one. For neurons, each column is added to one of
    a few `buckets` with a sign, both from a hash of its number."""

    buckets: int  # 0 if the columns go in as they are
    outsize: tuple[int, ...] = ()  # columns that are scaled down,
    factors: tuple[float, ...] = ()  # by these,
    centres: tuple[float, ...] = ()  # once their non-zeros have lost these, if any

    @classmethod
    def learn(cls, source: Source, buckets: int, *, scaled: bool) -> Self:
        columns, low, high, counts = _survey(source)
        largest = np.maximum(high, -low)
        typical = np.median(largest) if scaled and len(largest) else np.inf
        # Such as a year: nearly every row has it, and all its values lie far from zero.
        is_offset = (counts > _NEARLY_ALL * source.count) & (low < high)
        is_offset &= high - low < largest / _OFFSET
        outsize = largest > _OUTSIZE * typical
        centres = np.where(is_offset, low / 2 + high / 2, 0)[outsize]
        reach = np.maximum(high[outsize] - centres, centres - low[outsize])
        found = columns[outsize], typical / reach, centres if centres.any() else centres[:0]
        return cls(buckets, *(tuple(each.tolist()) for each in found))

    def read(self, source: Source, index: Index) -> Any:
        rows = source.read_sparse(index)
        if not (usable := np.abs(rows.data) < 1e30).all():
            rows.data[np.isnan(rows.data)] = 0
            if len(bad := np.flatnonzero(~usable & (rows.data != 0))):
                row = row_numbers(index, source.count)[
                    np.searchsorted(rows.indptr, bad[0], "right") - 1
                ]
                where = f"column {rows.indices[bad[0]]}, row {row}"
                raise ValueError(
                    f"X contains infinity or a value too large to compute with in {where}"
                )
        if self.outsize:
            cells = np.flatnonzero(np.isin(rows.indices, self.outsize) & (rows.data != 0))
            which = np.searchsorted(self.outsize, rows.indices[cells])
            if self.centres:
                rows.data[cells] -= np.take(self.centres, which)
            rows.data[cells] *= np.take(self.factors, which)
        return rows

    def hashed(self, source: Source, index: Index) -> Array:
        rows = self.read(source, index)
        keys = (rows.indices.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)
        rows.data *= 1 - 2.0 * (keys % 2)
        buckets = (keys // 2 % self.buckets).astype(rows.indptr.dtype)
        shape = rows.shape[0], self.buckets
        return type(rows)((rows.data, buckets, rows.indptr), shape).toarray()


def on_used_columns(x: Any) -> tuple[Array, Any]:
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
    It takes no memory for the other columns, which may be billions."""
    columns: Array = np.zeros(0, np.int64)
    counts: Array = np.zeros(0)
    low, high = np.zeros((2, 0))
    rows_a_piece = _PIECE_VALUES * source.count // max(source.array.nnz, 1)
    start = 0
    while start < source.count:
        # Pieces grow with the columns so far, so that sorting those again stays cheap.
        stop = start + max(rows_a_piece, 1) * (1 + len(columns) // _PIECE_VALUES)
        rows, start = SparseInput(0).read(source, slice(start, min(stop, source.count))), stop
        rows.eliminate_zeros()
        columns, which = np.unique(np.append(columns, rows.indices), return_inverse=True)
        counts = np.bincount(which, np.append(counts, np.ones(rows.nnz)))
        lows, highs = np.append(low, rows.data), np.append(high, rows.data)
        low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
        np.minimum.at(low, which, lows)
        np.maximum.at(high, which, highs)
    return columns, low, high, counts
