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
_GAP = 8
_MAX_OUTLIERS = 0.02  # of a column: more than 1 / _GAP² would not stand out from its deviation
_SLIPS = 5  # so few outliers teach nothing, and at the edge they would have much leverage
_HEADROOM = 1.25  # times the others' reach: outliers stay distinct, and leave the scale as it is


def find_limits(rows: Rows, sample: InputSample, y: Array | None) -> Limits | None:
    """`y` is given for regression. Where outliers have outlying targets too, they are real."""
    columns = sample.columns
    suspects = columns.reach > _GAP * columns.deviation
    if not suspects.any():
        return None
    suspects &= ~columns.shares_units | (columns.high > _GAP * np.median(columns.high))
    if not suspects.any():
        return None
    sampled = row_numbers(sample.index, rows.count)
    index = np.union1d(sampled, sample.farthest[: len(sampled)])
    x, found = on_host(rows.take(index)), []
    suspects &= ((x > columns.low) & (x < columns.high)).any(axis=0)  # an indicator has none
    for j in np.flatnonzero(suspects):
        known = ~np.isnan(x[:, j])
        values = x[known, j].astype(np.float64)
        if len(values) * _MAX_OUTLIERS < 1:
            continue
        centre = float(np.median(values))
        distances = np.abs(values - centre)
        last = np.sort(distances)[-int(len(values) * _MAX_OUTLIERS) - 1 :]
        gaps = np.flatnonzero((last[1:] > _GAP * last[:-1]) & (last[:-1] > 0))
        if not len(gaps):
            continue
        reach = float(last[gaps[0]])
        if y is None or not _stand_out(y[index][known], distances > reach):
            slack = _GAP / 2 * reach if len(last) - 1 - gaps[0] <= _SLIPS else 1e300
            found.append((int(j), centre - _HEADROOM * reach, centre + _HEADROOM * reach, slack))
    return Limits(*zip(*found, strict=True)) if found else None


def _stand_out(y: Array, outlying: Array) -> bool:
    """Whether most outlying rows have a target beyond the others' range, by half its width."""
    y = y.reshape(len(y), -1).astype(np.float64)
    low, high = y[~outlying].min(axis=0), y[~outlying].max(axis=0)
    beyond = np.abs(y[outlying] - (low + high) / 2) > high - low
    return bool(beyond.any(axis=1).mean() > 0.5)
