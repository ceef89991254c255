"""Puts input columns on one scale, whatever their units."""

import numpy as np

from .._types import Array
from .sample import InputSample

_FARTHEST = 6  # how many units from its centre an ordinary value may lie
_WILD = 12  # deviations: a column that reaches this far has outliers
_NEARLY_ALL = 0.99


def centre_and_scale(sample: InputSample) -> tuple[Array, Array, Array]:
    """Each column's centre and scale, and its deviation once scaled.

    This is standardisation, except where the deviation misleads. A border pixel is nearly always
    0, so dividing by its deviation would make its rare other values drown the rest of the row.
    And one wild value must not shrink the rest of its column to nothing.
    """
    centre, deviation, reach = sample.mean.copy(), sample.deviation.copy(), sample.reach.copy()
    varies = reach > 1e-14 * np.abs(centre) + 1e-300  # by more than rounding
    nearly_constant = (sample.at_extreme > _NEARLY_ALL) | ~varies
    wild = (reach > _WILD * deviation) & ~nearly_constant
    if wild.any() and (wild := wild & ~sample.shares_units).any():
        values = sample.x[:, wild] / reach[wild]
        values = values.clip(*np.quantile(values, [0.004, 0.996], axis=0))
        mean, unit = values.mean(axis=0), reach[wild]
        centre[wild], deviation[wild] = mean * unit, values.std(axis=0) * unit
        reach[wild] = np.maximum(np.abs(values - mean).max(axis=0), 1e-12) * unit

    scale = np.maximum(deviation, reach / _FARTHEST)
    if nearly_constant.any():
        typical = np.median(scale[varies]) if varies.any() else 1.0
        borrows = (nearly_constant & sample.shares_units) | ~varies
        scale[borrows] = np.maximum(scale, typical)[borrows]
        scale[~varies] = np.maximum(scale, np.abs(centre))[~varies]
    return centre, scale, deviation / scale
