"""The one way in which rows are sampled."""

import numpy as np

from .._types import Array, Index

SAMPLE_ROWS = 4096  # these give a mean to 1/64 of a deviation, and a 90% quantile to 0.5%


def sample_rows(count: int, max_rows: int, weights: Array | None = None, seed: int = 0) -> Index:
    """Return an index of at most `max_rows` of `count` rows, leaving out those of no weight.

    One row is drawn from each of `max_rows` equal runs, so neither sorted nor periodic data biases
    it.
    """
    if weights is not None and not weights.all():
        weighted_rows = np.flatnonzero(weights)
        return weighted_rows[sample_rows(len(weighted_rows), max_rows, seed=seed)]
    if count <= max_rows:
        return slice(0, count)
    edges = np.arange(max_rows + 1) * count // max_rows
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def row_numbers(index: Index, count: int) -> Array:
    """Return an index into `count` rows as an array of row numbers."""
    return np.arange(*index.indices(count)) if isinstance(index, slice) else index


def runs(count: int, step: int) -> list[slice]:
    """Return consecutive slices of at most `step` rows that cover `count` rows."""
    step = max(step, 1)
    return [slice(i, min(i + step, count)) for i in range(0, count, step)]
