"""Sparse input that is too wide to be made dense, even a tile at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._types import Array, Index
from .sampling import row_numbers, runs
from .source import Source

MOST_DENSE = 8192  # columns: beyond this, dense weights would outweigh the Gram matrix
BUCKETS = 2048  # a random projection to so many keeps distances to 2%
_OUTSIZE = 16  # times the typical column's largest value: such a column is in other units


@dataclass(frozen=True)
class SparseInput:
    """Columns are never centred, and a NaN counts as 0. For neurons, each column is added to one of
    a few `buckets` with a sign, both from a hash of its number."""

    buckets: int  # 0 if the columns go in as they are
    outsize: tuple[int, ...] = ()  # columns that are scaled down,
    factors: tuple[float, ...] = ()  # by these

    @classmethod
    def learn(cls, source: Source, buckets: int, *, scaled: bool) -> Self:
        largest = np.zeros(source.shape[0])
        for index in runs(source.count, 1 << 14):
            rows = cls(0).read(source, index)
            np.maximum.at(largest, rows.indices, np.abs(rows.data))
        typical = np.median(largest[largest > 0]) if scaled and largest.any() else np.inf
        outsize = np.flatnonzero(largest > _OUTSIZE * typical)
        return cls(buckets, tuple(outsize.tolist()), tuple((typical / largest[outsize]).tolist()))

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
            rows.data *= self._factors.take(rows.indices, mode="clip")
        return rows

    def hashed(self, source: Source, index: Index) -> Array:
        rows = self.read(source, index)
        keys = (rows.indices.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)
        rows.data *= 1 - 2.0 * (keys % 2)
        buckets = (keys // 2 % self.buckets).astype(rows.indptr.dtype)
        shape = rows.shape[0], self.buckets
        return type(rows)((rows.data, buckets, rows.indptr), shape).toarray()

    @cached_property
    def _factors(self) -> Array:
        factors = np.ones(self.outsize[-1] + 2)
        factors[list(self.outsize)] = self.factors
        return factors
