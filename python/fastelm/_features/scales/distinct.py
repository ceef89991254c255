"""Tells values that really differ from those that differ only by rounding.

A threshold between the latter would put a row on either side by how it was computed, or by whether
it came as float32.
"""

import numpy as np

from ..._types import Array

_SPREAD_TOLERANCE = 1e-6  # a few steps of float32
_SIZE_TOLERANCE = 1e-14  # a few steps of float64


def are_distinct_steps(ordered: Array) -> Array:
    """Return whether each of some sorted values, along the last axis, differs from the next."""
    tail = ordered.shape[-1] // 20  # so that outliers do not hide the steps among the rest
    spread = ordered[..., -1 - tail] - ordered[..., tail]
    full_range = ordered[..., -1] - ordered[..., 0]
    spread = np.where(spread > _SIZE_TOLERANCE * full_range, spread, full_range)[..., None]
    tolerance = _SPREAD_TOLERANCE * spread + _SIZE_TOLERANCE * np.abs(ordered[..., 1:])
    return np.diff(ordered) > tolerance
