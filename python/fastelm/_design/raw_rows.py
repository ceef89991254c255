"""Rows that a stream holds as they came: those it has yet to sum, and a sample of the rest."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._input.sampling import SAMPLE_ROWS
from .._types import Array, Index
from .copies import hash_rows

_MAX_BYTES = 32 << 20  # as float64: half a Gram matrix of 4,096 features, at most


def max_raw_rows(n_inputs: int) -> int:
    """Return how many rows of `n_inputs` inputs a stream may hold as they came."""
    return min(max(_MAX_BYTES // (8 * n_inputs), 32), SAMPLE_ROWS)


@dataclass(frozen=True, eq=False)
class RawRows:
    """Rows of inputs with their uncoded targets, their weights, and how often each came."""

    x: Array
    y: Array
    weights: Array
    counts: Array  # how many times each came. This and its weight are negative to forget it

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Index) -> "RawRows":
        return RawRows(self.x[index], self.y[index], self.weights[index], self.counts[index])

    def scaled(self, factors: Array | float) -> "RawRows":
        """Return the rows with their weights multiplied by `factors`."""
        return replace(self, weights=self.weights * factors)

    def negated(self) -> "RawRows":
        """Return the rows with negative weights and counts, which cancel the originals."""
        return replace(self, weights=-self.weights, counts=-self.counts)

    @staticmethod
    def joined(parts: Sequence["RawRows"]) -> "RawRows":
        """Return the rows of all the parts, in order."""
        columns = zip(*((part.x, part.y, part.weights, part.counts) for part in parts), strict=True)
        return RawRows(*map(np.concatenate, columns))

    def thinned(self, *, fading: bool = False) -> tuple["RawRows", float]:
        """Return the different rows with the lowest keys, and the lowest key left out, or 1.

        They are a random sample that depends only on which rows came, not on their order or on how
        they were split.
        """
        keys, first, weights, counts = self._netted()
        # A row that has faded to nothing makes room for a new one.
        min_weight = 1e-6 * weights.max(initial=0) if fading else 0.0
        kept = np.flatnonzero(weights > min_weight)
        kept, rest = np.split(kept, [max_raw_rows(self.x.shape[1])])
        rows = RawRows(
            self.x[first[kept]], self.y[first[kept]], weights[kept], counts[kept].clip(1)
        )
        return rows, float(keys[rest[0]]) if len(rest) else 1.0

    def is_overdrawn(self, hash_cutoff: float) -> bool:
        """Return whether a row with a key below the cutoff has lost more weight than it had."""
        keys, _, weights, _ = self._netted()
        return bool((weights[keys < hash_cutoff] < 0).any())

    def _netted(self) -> tuple[Array, Array, Array, Array]:
        """Return the different rows' keys, first positions, net weights and net counts.

        The keys rise, and lie between 0 and 1.
        """
        keys, first, group = np.unique(self._keys(), return_index=True, return_inverse=True)
        weights = np.bincount(group, self.weights, len(keys))
        gross = np.bincount(group, np.abs(self.weights), len(keys))
        counts = np.bincount(group, self.counts, len(keys))
        weights[np.abs(weights) < 1e-6 * gross] = 0  # the rounding of float32 weights
        return keys / 2**64, first, weights, counts

    def _keys(self) -> Array:
        """Return a 64-bit hash of each row's inputs and target."""
        y = self.y
        if y.dtype.kind not in "fiub":
            labels, codes = np.unique(y, return_inverse=True)
            y = np.array([zlib.crc32(str(label).encode()) for label in labels], np.int64)[codes]
        values = np.column_stack([self.x, y.astype(np.float64)])
        values[np.isnan(values)] = np.nan  # NaN has many bit patterns
        keys = hash_rows(np.add(values, 0.0, order="C"))  # adding 0 makes -0 into 0
        keys ^= keys >> np.uint64(32)
        return keys * np.uint64(0x94D049BB133111EB)
