"""Puts input columns on one scale, whatever their units."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._record import Fields, Record
from ..._types import Array

_FARTHEST = 6  # units from its centre that a value may lie: one Gaussian value in 5e8 is farther
_WILD = 12  # deviations: twice that, so a column that reaches this far has outliers
_NEARLY_ALL = 0.99  # of a column at one value: its other values then lie ten deviations out
_TRIMMED = 0.004  # of each end of a column with outliers: at most 1 / _WILD² of it can be wild
_RANGE_SLACK = 0.02  # a sample may miss a pixel's last few levels
_MANY_COLUMNS = 16  # a 4 x 4 image; fewer columns may share a range by chance


class Scaling(NamedTuple):
    """Inputs become ``(x - centre) / scale``, and a missing one counts as `fill`."""

    centre: Array
    scale: Array
    fill: Array

    def write(self) -> Fields:
        return {"centre": self.centre, "scale": self.scale, "fill": self.fill}

    @classmethod
    def read(cls, record: Record, size: int) -> "Scaling":
        scale = record.array("scale", size, positive=True)
        return cls(record.array("centre", size), scale, record.array("fill", size))


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    mean: Array
    deviation: Array
    low: Array
    high: Array
    at_extreme: Array  # the share of the rows at `low`, or at `high`

    @cached_property
    def reach(self) -> Array:
        """How far values lie from the mean."""
        return np.maximum(self.high - self.mean, self.mean - self.low)

    @cached_property
    def shares_units(self) -> Array:
        return shares_units(self.low, self.high)

    @property
    def within_shared_range(self) -> Array:
        """Which columns also keep under the top of that range, and so have no far values."""
        low, high = np.median(self.low), np.median(self.high)
        return self.shares_units & (self.high <= high + _RANGE_SLACK * (high - low))


def shares_units(lows: Array, highs: Array) -> Array:
    """Which columns start from the floor of a range that most columns span, as pixels do."""
    low, high = np.median(lows), np.median(highs)
    slack = _RANGE_SLACK * (high - low)
    from_floor = np.abs(lows - low) <= slack
    spanning = from_floor & (np.abs(highs - high) <= slack)
    return from_floor & (high > low and spanning.sum() >= max(len(spanning) / 2, _MANY_COLUMNS))


def standardise(x: Array, columns: ColumnSummary) -> tuple[Array, Array, Array]:
    """Each column's centre, scale and deviation, from a sample x and its summary.

    This is standardisation, except where the deviation misleads. A border pixel is nearly always
    0, so dividing by its deviation would make its rare other values drown the rest of the row.
    And one wild value must not shrink the rest of its column to nothing.
    """
    centre, deviation, reach = columns.mean.copy(), columns.deviation.copy(), columns.reach.copy()
    varies = reach > 1e-14 * np.abs(centre) + 1e-300  # by more than rounding
    nearly_constant = (columns.at_extreme > _NEARLY_ALL) | ~varies
    wild = (reach > _WILD * deviation) & ~nearly_constant
    if wild.any() and (wild := wild & ~columns.shares_units).any():
        values = x[:, wild] / reach[wild]
        values = values.clip(*np.quantile(values, [_TRIMMED, 1 - _TRIMMED], axis=0))
        mean, unit = values.mean(axis=0), reach[wild]
        centre[wild], deviation[wild] = mean * unit, values.std(axis=0) * unit
        reach[wild] = np.maximum(np.abs(values - mean).max(axis=0), 1e-12) * unit

    scale = np.maximum(deviation, reach / _FARTHEST)
    if nearly_constant.any():
        typical = np.median(scale[varies]) if varies.any() else 1.0
        borrows = (nearly_constant & columns.shares_units) | ~varies
        scale[borrows] = np.maximum(scale, typical)[borrows]
        scale[~varies] = np.maximum(scale, np.abs(centre))[~varies]
    return centre, scale, deviation
