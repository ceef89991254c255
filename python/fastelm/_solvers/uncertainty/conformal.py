"""Conformal intervals and quantiles, from the errors of rows that were left out.

`errors` is (rows, outputs), and `weights` is (rows,).
"""

import numpy as np

from ..._types import Array


def half_widths(errors: Array, weights: Array, coverage: float) -> Array:
    """Return, for each output, the size that a new row's error stays within with this probability.

    The new row counts as one more error, of typical weight and unknown size. So with too few
    rows for the coverage, the width is infinite.
    """
    sizes = np.abs(errors)
    order = np.argsort(sizes, axis=0)
    needed = coverage * (weights.sum() + weights.mean()) * (1 - 1e-12)
    ranks = (weights[order].cumsum(axis=0) < needed).sum(axis=0)
    ordered = np.vstack([np.take_along_axis(sizes, order, axis=0), np.full(len(ranks), np.inf)])
    return ordered[ranks, np.arange(len(ranks))]


def quantiles(errors: Array, weights: Array, levels: Array) -> Array:
    """Return the errors that a new row's stays below with these probabilities: (levels, outputs).

    Of n rows, the k-th smallest is the quantile k / (n + 1). Beyond the ends, it is the last one.
    """
    result = np.empty((len(levels), errors.shape[1]))
    for output, column in enumerate(errors.T):
        order = np.argsort(column)
        middles = weights[order].cumsum() + (weights.mean() - weights[order]) / 2
        result[:, output] = np.interp(
            levels, middles / (weights.sum() + weights.mean()), column[order]
        )
    return result
