"""Finds the columns in which a few values, such as sentinels or slips, lie far from all others."""

import numpy as np

from ..._backend.arrays import on_host
from ..._input.rows import Rows
from ..._input.sampling import row_numbers
from ..._input.tails import Limits
from ..._types import Array
from ..drawing.sample import InputSample

# A value is cut off if it lies this many times as far out as the one before it. The farthest of a
# Gaussian or log-normal column never is, and that of a Cauchy column is one time in eight.
_GAP_RATIO = 8
# More than 1 / _GAP² of a column would not stand out from its deviation.
_MAX_OUTLIER_SHARE = 0.02
# So few outliers count as missing: they inform nothing, and clipped would have much leverage.
_MAX_SLIPS = 5
_HEADROOM = 1.25  # times the others' reach: outliers stay distinct, and leave the scale as it is


def find_limits(rows: Rows, sample: InputSample, y: Array | None) -> Limits | None:
    """Return the limits at which to clip the columns that have outliers, or None if none has.

    `y` is given for regression. Where outliers have outlying targets too, they are real, and the
    column is left alone.
    """
    columns = sample.columns
    suspects = columns.reach > _GAP_RATIO * columns.deviation
    if not suspects.any():
        return None
    suspects &= ~columns.shares_units | (columns.high > _GAP_RATIO * np.median(columns.high))
    if not suspects.any():
        return None
    sampled = row_numbers(sample.index, rows.count)
    index = np.union1d(sampled, sample.farthest[: len(sampled)])
    x = on_host(rows.take(index))
    suspects &= ((x > columns.low) & (x < columns.high)).any(axis=0)  # an indicator has none
    limits = []
    for column in np.flatnonzero(suspects):
        has_value = ~np.isnan(x[:, column])
        values = x[has_value, column].astype(np.float64)
        if len(values) * _MAX_OUTLIER_SHARE < 1:
            continue
        centre = float(np.median(values))
        distances = np.abs(values - centre)
        max_outliers = int(len(values) * _MAX_OUTLIER_SHARE)
        farthest = np.sort(distances)[-max_outliers - 1 :]
        gaps = np.flatnonzero((farthest[1:] > _GAP_RATIO * farthest[:-1]) & (farthest[:-1] > 0))
        if not len(gaps):
            continue
        reach = float(farthest[gaps[0]])  # of the values before the first gap
        if y is not None and _targets_stand_out(y[index][has_value], distances > reach):
            continue
        n_outliers = len(farthest) - 1 - gaps[0]
        slack = _GAP_RATIO / 2 * reach if n_outliers <= _MAX_SLIPS else 1e300
        limits.append((int(column), centre - _HEADROOM * reach, centre + _HEADROOM * reach, slack))
    return Limits(*zip(*limits, strict=True)) if limits else None


def _targets_stand_out(y: Array, outlying: Array) -> bool:
    """Return whether most outliers have a target beyond the others' range, by half its width."""
    y = y.reshape(len(y), -1).astype(np.float64)
    low, high = y[~outlying].min(axis=0), y[~outlying].max(axis=0)
    beyond = np.abs(y[outlying] - (low + high) / 2) > high - low
    return bool(beyond.any(axis=1).mean() > 0.5)
