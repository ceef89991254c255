"""Finds rows that are copies of one another, as bootstrapping and oversampling make them.

A row that is left out while its copy stays in is not out of sample, and a model that memorises
would look perfect. So copies are left out together.
"""

import numpy as np

from .._backend.arrays import on_host
from .._types import Array
from .rows import Rows
from .sampling import runs

MOST_COPIES = 10  # a row that is more common than this will come again, and is worth knowing
_MOST_DISAGREEING = 0.1  # of the sets of equal rows: a few mislabelled copies are to be expected


def find_copies(rows: Rows, y: Array, tile_bytes: int) -> Array | None:
    """A number for each row that its copies share, or None if no row has a copy."""
    tiles = runs(rows.count, tile_bytes // rows.row_bytes)
    keys = np.concatenate([hash_rows(on_host(rows.take(index))) for index in tiles])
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
    order = np.argsort(group, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    leaders = np.empty_like(order)
    leaders[order] = order[np.arange(len(order)) - rank % MOST_COPIES]
    return np.unique(leaders, return_inverse=True)[1]


def hash_rows(rows: Array) -> Array:
    """64 bits for each row of a C-ordered matrix, from its bytes alone."""
    words = rows.view(f"u{min(rows.itemsize, 4)}")
    # Odd multipliers with no linear relation among them: a SplitMix64 step of each position.
    factors = np.arange(1, words.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    factors = (factors ^ (factors >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.einsum("ij,j->i", words, factors | np.uint64(1))
