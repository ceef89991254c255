"""Rows that a stream holds as they came: those it has yet to sum, and a sample of the rest."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._input.copies import hash_rows
from .._input.sampling import SAMPLE_ROWS
from .._types import Array, Index

_MOST_BYTES = 32 << 20  # as float64: half a Gram matrix of 4,096 features, at most


def most_held(n_inputs: int) -> int:
    return min(max(_MOST_BYTES // (8 * n_inputs), 32), SAMPLE_ROWS)


@dataclass(frozen=True, eq=False)
class RawRows:
    x: Array
    y: Array
    weights: Array
    counts: Array  # how many times each came. This and its weight are negative to forget it

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Index) -> "RawRows":
        return RawRows(self.x[index], self.y[index], self.weights[index], self.counts[index])

    def scaled(self, factors: Array | float) -> "RawRows":
        return replace(self, weights=self.weights * factors)

    def negated(self) -> "RawRows":
        return replace(self, weights=-self.weights, counts=-self.counts)

    @staticmethod
    def joined(parts: Sequence["RawRows"]) -> "RawRows":
        columns = zip(*((part.x, part.y, part.weights, part.counts) for part in parts), strict=True)
        return RawRows(*map(np.concatenate, columns))

    def thinned(self, *, fading: bool = False) -> "RawRows":
        """The different rows with the lowest hashes: a random sample that depends only on which
        rows came, not on their order or on how they were split."""
        keys, first, group = np.unique(self._keys(), return_index=True, return_inverse=True)
        weights, counts = (
            np.bincount(group, each, len(keys)) for each in (self.weights, self.counts)
        )
        # A row that has faded to nothing makes room for a new one.
        kept = np.flatnonzero((counts > 0) & (weights > fading * 1e-6 * weights.max(initial=0)))
        kept = kept[: most_held(self.x.shape[1])]
        return RawRows(self.x[first[kept]], self.y[first[kept]], weights[kept], counts[kept])

    def _keys(self) -> Array:
        y = self.y
        if y.dtype.kind not in "fiub":
            labels, codes = np.unique(y, return_inverse=True)
            y = np.array([zlib.crc32(str(label).encode()) for label in labels], np.int64)[codes]
        values = np.column_stack([self.x, y.astype(np.float64)])
        keys = hash_rows(np.add(values, 0.0, order="C"))  # adding 0 makes -0 into 0
        keys ^= keys >> np.uint64(32)
        return keys * np.uint64(0x94D049BB133111EB)
