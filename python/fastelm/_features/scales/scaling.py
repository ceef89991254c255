"""Puts input columns on one scale, whatever their units."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._record import Fields, Record
from ..._types import Array

# How many scaled units from its centre a value may lie. One Gaussian value in 5e8 is farther.
_MAX_SCALED_REACH = 6
_WILD_DEVIATIONS = 12  # twice that, so a column that reaches this far has outliers
# With this share of a column at one value, its other values lie ten deviations out.
_NEARLY_CONSTANT_SHARE = 0.99
# The share cut from each end of a column with outliers. At most 1 / _WILD² is wild.
_TRIMMED_SHARE = 0.004
_RANGE_SLACK = 0.02  # of the shared range: a sample may miss a pixel's last few levels
_MIN_SHARING_COLUMNS = 16  # a 4 x 4 image; fewer columns may share a range by chance


class Scaling(NamedTuple):
    """Inputs become ``(x - centre) / scale``, and a missing one counts as `fill`."""

    centre: Array
    scale: Array
    fill: Array

    def write(self) -> Fields:
        """Return the fields that store the scaling in a model file."""
        return {"centre": self.centre, "scale": self.scale, "fill": self.fill}

    @classmethod
    def read(cls, record: Record, size: int) -> "Scaling":
        """Return the scaling of `size` inputs that `write` stored."""
        scale = record.array("scale", size, positive=True)
        return cls(record.array("centre", size), scale, record.array("fill", size))


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """The mean, deviation and range of each column of some rows."""

    mean: Array
    deviation: Array
    low: Array
    high: Array
    at_extreme: Array  # the share of the rows at `low`, or at `high`

    @cached_property
    def reach(self) -> Array:
        """Return how far each column's farthest value lies from its mean."""
        return np.maximum(self.high - self.mean, self.mean - self.low)

    @cached_property
    def shares_units(self) -> Array:
        """Return a mask of the columns that start from the floor of a range that most span."""
        return shares_units(self.low, self.high)

    @property
    def within_shared_range(self) -> Array:
        """Return a mask of the columns that share units and keep under their range's top.

        Such columns have no far values.
        """
        low, high = np.median(self.low), np.median(self.high)
        return self.shares_units & (self.high <= high + _RANGE_SLACK * (high - low))


def shares_units(lows: Array, highs: Array) -> Array:
    """Return a mask of the columns that start from the floor of a range that most columns span.

    Pixels do, for example.
    """
    low, high = np.median(lows), np.median(highs)
    slack = _RANGE_SLACK * (high - low)
    from_floor = np.abs(lows - low) <= slack
    spanning = from_floor & (np.abs(highs - high) <= slack)
    min_spanning = max(len(spanning) / 2, _MIN_SHARING_COLUMNS)
    if high > low and spanning.sum() >= min_spanning:
        return from_floor
    return np.zeros_like(from_floor)


def standardise(x: Array, columns: ColumnSummary) -> tuple[Array, Array, Array]:
    """Return each column's centre, scale and deviation, from a sample x and its summary.

    This is standardisation, except where the deviation misleads. A border pixel is nearly always
    0, so dividing by its deviation would make its rare other values drown the rest of the row.
    And one wild value must not shrink the rest of its column to nothing.
    """
    centre, deviation, reach = columns.mean.copy(), columns.deviation.copy(), columns.reach.copy()
    varies = reach > 1e-14 * np.abs(centre) + 1e-300  # by more than rounding
    nearly_constant = (columns.at_extreme > _NEARLY_CONSTANT_SHARE) | ~varies
    wild = (reach > _WILD_DEVIATIONS * deviation) & ~nearly_constant
    if wild.any():  # so that `shares_units` is computed only when it matters
        wild &= ~columns.shares_units
    if wild.any():
        values = x[:, wild] / reach[wild]
        values = values.clip(*np.quantile(values, [_TRIMMED_SHARE, 1 - _TRIMMED_SHARE], axis=0))
        mean, unit = values.mean(axis=0), reach[wild]
        centre[wild], deviation[wild] = mean * unit, values.std(axis=0) * unit
        reach[wild] = np.maximum(np.abs(values - mean).max(axis=0), 1e-12) * unit

    scale = np.maximum(deviation, reach / _MAX_SCALED_REACH)
    if nearly_constant.any():
        typical = np.median(scale[varies]) if varies.any() else 1.0
        borrows = (nearly_constant & columns.shares_units) | ~varies
        scale[borrows] = np.maximum(scale, typical)[borrows]
        scale[~varies] = np.maximum(scale, np.abs(centre))[~varies]
    return centre, scale, deviation
