"""Puts input columns on one scale, whatever their units."""

import numpy as np

from .._types import Array
from .sample import InputSample

_FARTHEST = 6  # how many units from its centre a sampled value may lie
_NEARLY_ALL = 0.99


def centre_and_scale(sample: InputSample) -> tuple[Array, Array]:
    """Standardisation, except for columns whose deviation understates the values they take.

    A border pixel is nearly always 0, so dividing by its deviation would make its rare other
    values drown the rest of the row. Such a column is given at least the scale of a typical one.
    """
    mean, deviation, reach, at_extreme = sample.summary
    scale = np.maximum(deviation, reach / _FARTHEST)
    varies = reach > 1e-14 * np.abs(mean) + 1e-300  # by more than rounding
    nearly_constant = (at_extreme > _NEARLY_ALL) | ~varies
    if nearly_constant.any():
        typical = np.median(scale[varies]) if varies.any() else 1.0
        scale[nearly_constant] = np.maximum(scale, typical)[nearly_constant]
        scale[~varies] = np.maximum(scale, np.abs(mean))[~varies]
    return mean, scale
