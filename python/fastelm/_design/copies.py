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
_ROWS_A_FEATURE = 10  # with more different rows, a model cannot memorise, and copies do not mislead
_MAX_COPIED = 10  # times those rows: beyond that, hashing them would outweigh the fit in memory
_MAX_DISAGREEING = 0.1  # of the sets of equal rows: a few mislabelled copies are to be expected
_MIN_COVERAGE = 1 / 16  # of all the combinations of values, for those to be the possible rows


def find_copies(rows: Rows, y: Array, width: int, tile_bytes: int) -> Array | None:
    """A number for each row that its copies share, or None if copies cannot mislead this model."""
    most = _ROWS_A_FEATURE * width
    if rows.count > _MAX_COPIED * most:
        return None
    if rows.count > most:
        # Among m rows drawn from d different ones, about m² / 2d are repeats.
        drawn = np.random.default_rng(0).choice(rows.count, min(most, SAMPLE_ROWS), replace=False)
        keys = _hashes(rows.subset(np.sort(drawn)), tile_bytes)
        if 2 * most * (len(keys) - len(np.unique(keys))) < len(keys) ** 2 / 2:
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
    if len(np.unique(group[differs])) > _MAX_DISAGREEING * np.count_nonzero(sizes > 1):
        return None
    if sizes.max() <= MAX_COPIES or not _are_few_possible(rows, np.sort(first), tile_bytes):
        return group
    order = np.argsort(group, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    leaders = np.empty_like(order)
    leaders[order] = order[np.arange(len(order)) - rank % MAX_COPIES]
    return np.unique(leaders, return_inverse=True)[1]


def _are_few_possible(rows: Rows, distinct: Array, tile_bytes: int) -> bool:
    """Whether these rows are much of all that their whole-numbered columns can hold."""
    some = distinct[sample_rows(len(distinct), max(tile_bytes // rows.row_bytes, 1))]
    values = np.sort(np.nan_to_num(on_host(rows.source.read(rows.originals(some)))), axis=0)
    levels = 1 + np.count_nonzero(values[1:] != values[:-1], axis=0)
    coverage = np.log(len(distinct)) - np.log(levels).sum()
    return bool((values == values.round()).all() and coverage >= np.log(_MIN_COVERAGE))


def _hashes(rows: Rows, tile_bytes: int) -> Array:
    tiles = runs(rows.count, tile_bytes // rows.row_bytes)
    return np.concatenate([hash_rows(rows.columns(index)) for index in tiles])


def hash_rows(rows: Array) -> Array:
    """64 bits for each row of a C-ordered matrix, from its bytes alone."""
    words = rows.view(f"u{min(rows.itemsize, 4)}")
    # Odd multipliers with no linear relation among them: a SplitMix64 step of each position.
    factors = np.arange(1, words.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    factors = (factors ^ (factors >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.einsum("ij,j->i", words, factors | np.uint64(1))
