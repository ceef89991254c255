"""The one way in which rows are sampled."""

import numpy as np

from .._types import Array, Index

SAMPLE_ROWS = 4096  # these give a mean to 1/64 of a deviation, and a 90% quantile to 0.5%


def sample_rows(count: int, most: int, weights: Array | None = None, seed: int = 0) -> Index:
    """At most `most` of `count` rows, leaving out those of no weight.

    One row is drawn from each of `most` equal runs, so neither sorted nor periodic data biases it.
    """
    if weights is not None and not weights.all():
        weighed = np.flatnonzero(weights)
        return weighed[sample_rows(len(weighed), most, seed=seed)]
    if count <= most:
        return slice(0, count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def row_numbers(index: Index, count: int) -> Array:
    return np.arange(*index.indices(count)) if isinstance(index, slice) else index


def runs(count: int, step: int) -> list[slice]:
    """Consecutive slices of at most `step` that cover `count`."""
    step = max(step, 1)
    return [slice(i, min(i + step, count)) for i in range(0, count, step)]
