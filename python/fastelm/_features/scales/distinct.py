"""Tells values that differ from those that differ only by rounding. A threshold between the latter
would put a row on either side by how it was computed, or by whether it came as float32."""

import numpy as np

from ..._types import Array

_OF_SPREAD = 1e-6  # a few steps of float32
_OF_SIZE = 1e-14  # and of float64


def real_steps(ordered: Array) -> Array:
    """Return whether each of some sorted values, along the last axis, differs from the next."""
    tail = ordered.shape[-1] // 20  # so that outliers do not hide the steps among the rest
    spread = ordered[..., -1 - tail] - ordered[..., tail]
    whole = ordered[..., -1] - ordered[..., 0]
    spread = np.where(spread > _OF_SIZE * whole, spread, whole)[..., None]
    return np.diff(ordered) > _OF_SPREAD * spread + _OF_SIZE * np.abs(ordered[..., 1:])
