"""Conformal prediction intervals, from the residuals of rows that were left out."""

import numpy as np

from .._design.holdout import OutOfSample
from .._types import Array


def half_widths(held: OutOfSample, coverage: float) -> Array:
    """For each output, the residual that a new row stays within with probability `coverage`.

    The new row counts as one more residual, of typical weight and unknown size. So with too few
    rows for the coverage, the width is infinite.
    """
    residuals = np.abs(held.scores - held.targets)
    order = np.argsort(residuals, axis=0)
    needed = coverage * (held.weights.sum() + held.weights.mean()) * (1 - 1e-12)
    ranks = (held.weights[order].cumsum(axis=0) < needed).sum(axis=0)
    ordered = np.vstack([np.take_along_axis(residuals, order, axis=0), np.full(len(ranks), np.inf)])
    return ordered[ranks, np.arange(len(ranks))]
