"""Finds rows that are copies of one another, as bootstrapping and oversampling make them.

A row that is left out while its copy stays in is not out of sample, and a model that memorises
would look perfect. So copies are left out together.
"""

import numpy as np

from .._backend.arrays import on_host
from .._types import Array
from .rows import Rows

_ROWS_A_FEATURE = 10  # with more, a model cannot memorise rows, and copies do not mislead
MOST_COPIES = 10  # a row that is more common than this will come again, and is worth knowing
_MOST_DISAGREEING = 0.1
_TILE_BYTES = 16 << 20


def count_copies(rows: Rows, y: Array, width: int) -> Array | None:
    """How many rows to leave out with each; None if each stands alone."""
    if rows.count > _ROWS_A_FEATURE * width:
        return None
    keys = np.concatenate(
        [
            hash_rows(on_host(rows.take(index)))
            for index in rows.slices(max(_TILE_BYTES // rows.row_bytes, 1))
        ]
    )
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    differs = (y != y[first[group]]).reshape(len(y), -1).any(axis=1)
    # Equal rows with different targets are separate draws of a few possible rows, not copies.
    if len(np.unique(group[differs])) > _MOST_DISAGREEING * np.count_nonzero(sizes > 1):
        return None
    return np.minimum(sizes, MOST_COPIES)[group].astype(np.float64)


def hash_rows(rows: Array) -> Array:
    """64 bits for each row of a C-ordered matrix, from its bytes alone."""
    words = rows.view(f"u{min(rows.itemsize, 4)}")
    # Odd multipliers with no linear relation among them: a SplitMix64 step of each position.
    factors = np.arange(1, words.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    factors = (factors ^ (factors >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.einsum("ij,j->i", words, factors | np.uint64(1))
