"""Finds rows that are copies of one another, as bootstrapping and oversampling make them.

A row that is left out while its copy stays in is not out of sample, and a model that memorises
would look perfect. So copies are left out together.
"""

import numpy as np

from .._backend.arrays import on_host
from .._input.rows import Rows
from .._input.sampling import SAMPLE_ROWS, runs, sample_rows
from .._types import Array

MAX_COPIES = 10  # of one of a few possible rows: it will come again, and is worth knowing
# With more different rows for each feature, a model cannot memorise, and copies do not mislead.
_ROWS_PER_FEATURE = 10
_MAX_ROWS_FACTOR = 10  # times those rows: beyond it, hashing them would outweigh the fit in memory
_MAX_DISAGREEING_SHARE = 0.1  # of the sets of equal rows: a few may be mislabelled copies
_MIN_COVERAGE = 1 / 16  # of all the combinations of values, for those to be the possible rows


def find_copies(rows: Rows, y: Array, width: int, tile_bytes: int) -> Array | None:
    """Return a number for each row that its copies share.

    Return None if there are no copies, or if they cannot mislead a model of `width` features.
    """
    max_distinct = _ROWS_PER_FEATURE * width
    if rows.count > _MAX_ROWS_FACTOR * max_distinct:
        return None
    if rows.count > max_distinct and _seem_mostly_distinct(rows, max_distinct, tile_bytes):
        return None
    keys = _hashes(rows, tile_bytes)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    _, first, group, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    differs = (y != y[first[group]]).reshape(len(y), -1).any(axis=1)
    # Equal rows with different targets are separate draws of a few possible rows, not copies.
    if len(np.unique(group[differs])) > _MAX_DISAGREEING_SHARE * np.count_nonzero(sizes > 1):
        return None
    if sizes.max() <= MAX_COPIES or not _are_few_possible(rows, np.sort(first), tile_bytes):
        return group
    return _split_large_groups(group)


def _seem_mostly_distinct(rows: Rows, max_distinct: int, tile_bytes: int) -> bool:
    """Return whether a sample has so few repeats that well over `max_distinct` rows must differ."""
    n_drawn = min(max_distinct, SAMPLE_ROWS)
    drawn = np.random.default_rng(0).choice(rows.count, n_drawn, replace=False)
    keys = _hashes(rows.subset(np.sort(drawn)), tile_bytes)
    # Among m rows drawn from d different ones, about m² / 2d are repeats.
    n_repeats = len(keys) - len(np.unique(keys))
    return 2 * max_distinct * n_repeats < len(keys) ** 2 / 2


def _split_large_groups(group: Array) -> Array:
    """Return new group numbers for the rows, with at most MAX_COPIES rows in each group."""
    order = np.argsort(group, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    leaders = np.empty_like(order)
    leaders[order] = order[np.arange(len(order)) - rank % MAX_COPIES]
    return np.unique(leaders, return_inverse=True)[1]


def _are_few_possible(rows: Rows, distinct: Array, tile_bytes: int) -> bool:
    """Return whether the rows are whole numbers, and cover much of what their columns can hold."""
    sampled = distinct[sample_rows(len(distinct), max(tile_bytes // rows.row_bytes, 1))]
    values = np.sort(np.nan_to_num(on_host(rows.source.read(rows.originals(sampled)))), axis=0)
    levels = 1 + np.count_nonzero(values[1:] != values[:-1], axis=0)
    coverage = np.log(len(distinct)) - np.log(levels).sum()
    return bool((values == values.round()).all() and coverage >= np.log(_MIN_COVERAGE))


def _hashes(rows: Rows, tile_bytes: int) -> Array:
    """Return a hash of each row, reading a tile at a time."""
    tiles = runs(rows.count, tile_bytes // rows.row_bytes)
    return np.concatenate([hash_rows(rows.columns(index)) for index in tiles])


def hash_rows(rows: Array) -> Array:
    """Return a 64-bit hash of each row of a C-ordered matrix, from its bytes alone."""
    words = rows.view(f"u{min(rows.itemsize, 4)}")
    # Odd multipliers with no linear relation among them: a SplitMix64 step of each position.
    factors = np.arange(1, words.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    factors = (factors ^ (factors >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.einsum("ij,j->i", words, factors | np.uint64(1))
