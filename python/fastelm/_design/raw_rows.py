"""Rows that a stream holds as they came: those it has yet to sum, and a sample of the rest."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._input.sampling import SAMPLE_ROWS
from .._types import Array, Index
from .copies import hash_rows

_MAX_BYTES = 32 << 20  # as float64: half a Gram matrix of 4,096 features, at most


def most_held(n_inputs: int) -> int:
    return min(max(_MAX_BYTES // (8 * n_inputs), 32), SAMPLE_ROWS)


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

    def thinned(self, *, fading: bool = False) -> tuple["RawRows", float]:
        """The different rows with the lowest keys: a random sample that depends only on which
        rows came, not on their order or on how they were split. Also the lowest key left out."""
        keys, first, weights, counts = self._netted()
        # A row that has faded to nothing makes room for a new one.
        kept = np.flatnonzero(weights > fading * 1e-6 * weights.max(initial=0))
        kept, rest = np.split(kept, [most_held(self.x.shape[1])])
        rows = RawRows(
            self.x[first[kept]], self.y[first[kept]], weights[kept], counts[kept].clip(1)
        )
        return rows, float(keys[rest[0]]) if len(rest) else 1.0

    def is_overdrawn(self, hash_cutoff: float) -> bool:
        """Whether a row with a key below the horizon has lost more weight than it was given."""
        keys, _, weights, _ = self._netted()
        return bool((weights[keys < hash_cutoff] < 0).any())

    def _netted(self) -> tuple[Array, Array, Array, Array]:
        """The different rows' keys, rising from 0 to 1, and their positions, weights and counts."""
        keys, first, group = np.unique(self._keys(), return_index=True, return_inverse=True)
        weights, gross, counts = (
            np.bincount(group, each, len(keys))
            for each in (self.weights, np.abs(self.weights), self.counts)
        )
        weights[np.abs(weights) < 1e-6 * gross] = 0  # the rounding of float32 weights
        return keys / 2**64, first, weights, counts

    def _keys(self) -> Array:
        y = self.y
        if y.dtype.kind not in "fiub":
            labels, codes = np.unique(y, return_inverse=True)
            y = np.array([zlib.crc32(str(label).encode()) for label in labels], np.int64)[codes]
        values = np.column_stack([self.x, y.astype(np.float64)])
        values[np.isnan(values)] = np.nan  # of which there are many
        keys = hash_rows(np.add(values, 0.0, order="C"))  # adding 0 makes -0 into 0
        keys ^= keys >> np.uint64(32)
        return keys * np.uint64(0x94D049BB133111EB)
