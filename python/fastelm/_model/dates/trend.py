"""A straight line in the date. It is taken off the targets, and added to the predictions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._design.dataset import Dataset
from ..._input.rows import Rows
from ..._input.targets import Responses
from ..._types import Array

_STRAY_SHARE = 0.02  # of the dates at each end, that may be strays
_STRAY_DISTANCE = 3  # times the span of the others: a date further from them is a stray
_MIN_FAR_ROWS = 8  # beyond its reach: fewer may be slips, and would have all the leverage


@dataclass(frozen=True, eq=False)
class DateTrend:
    """Holds a straight line in the date for each output.

    It goes on beyond the dates that were learned for as long again, and is then level.
    """

    column: int
    centre: float  # the mean of those dates, in seconds
    levels: Array  # of each output, there
    slopes: Array  # by the second
    ends: Array  # the first and last of the dates
    weight: float  # of their rows
    scatter: float  # the weighted sum of their squared distances from the centre

    @classmethod
    def through(cls, column: int, dates: Array, weights: Array, slopes: Array) -> Self:
        """Return the line that is 0 at the mean of these dates, which have no gaps."""
        centre = float(np.average(dates, weights=weights))
        ends = np.array([dates.min(), dates.max()])
        scatter = weights @ (dates - centre) ** 2
        return cls(column, centre, 0 * slopes, slopes, ends, float(weights.sum()), float(scatter))

    @property
    def reach(self) -> Array:
        """Return the first and last date between which the line goes on."""
        return 2 * self.ends - self.ends[::-1]

    def offsets(self, rows: Rows) -> tuple[Array, bool]:
        """Return the line's value for each row and output, and whether any row is out of reach."""
        dates = np.nan_to_num(rows.column(self.column), nan=self.centre)
        held = dates.clip(*self.reach)
        return self._at(held), bool((held != dates).any())

    def removed_from(self, data: Dataset) -> Dataset:
        """Return the data with the line taken off its targets."""
        if data.coding.width != len(self.slopes):
            raise ValueError("y does not have the shape that it had before")
        dates = np.nan_to_num(self._dates(data), nan=self.centre)
        offsets = self._at(dates.clip(*self.reach))
        assert isinstance(data.coding, Responses)
        return replace(data, y=data.coding.less(data.y, offsets))

    def refitted(self, data: Dataset, errors: Array, fading: float) -> Self:
        """Return the least-squares line once it has learned rows that had these errors.

        It turns about the earlier rows' centre, so that what was taken off those stays right on
        average. The network's intercept learns the rest.
        """
        dates, weights = self._dates(data), data.row_weights(slice(None))
        is_usable = ~np.isnan(dates) & (weights > 0)
        held = dates.clip(*self.reach)
        if np.count_nonzero(is_usable & (held != dates)) < _MIN_FAR_ROWS:
            is_usable &= held == dates
        if not is_usable.any():
            return self
        errors = errors - np.outer(dates - held, self.slopes)
        earlier = replace(self, weight=fading * self.weight, scatter=fading * self.scatter)
        later = self.through(self.column, dates[is_usable], weights[is_usable], self.slopes)
        pooled = earlier._pooled(later)
        covariance = (weights * (dates - pooled.centre))[is_usable] @ errors[is_usable]
        turned = replace(self, slopes=self.slopes + covariance / max(pooled.scatter, 1e-300))
        levels = turned._at(np.array([pooled.centre]))[0]
        return replace(pooled, slopes=turned.slopes, levels=levels)

    def merged(self, other: Self) -> Self:
        """Return the weighted mean of two lines, over the dates of both."""
        levels = np.average([self.levels, other.levels], 0, [self.weight, other.weight])
        slopes = np.average([self.slopes, other.slopes], 0, [self.scatter, other.scatter])
        pooled = self._pooled(other)
        return replace(pooled, levels=levels, slopes=slopes)

    def _pooled(self, other: Self) -> Self:
        """Return this line with the centre, ends, weight and scatter of both lines' dates."""
        weight = self.weight + other.weight
        gap = other.centre - self.centre
        scatter = self.scatter + other.scatter + gap**2 * self.weight * other.weight / weight
        ends = np.array([min(self.ends[0], other.ends[0]), max(self.ends[1], other.ends[1])])
        centre = self.centre + gap * other.weight / weight
        return replace(self, centre=centre, ends=ends, weight=weight, scatter=scatter)

    def _dates(self, data: Dataset) -> Array:
        """Return the rows' dates, with a gap for any stray one that is beyond its reach."""
        dates = data.rows.column(self.column)
        is_within_reach = dates == dates.clip(*self.reach)
        # The ends of the learned dates help to say which of these are strays.
        cleaned = without_strays(np.append(dates, self.ends))[:-2]
        return np.where(is_within_reach, dates, cleaned)

    def _at(self, dates: Array) -> Array:
        """Return the line's values at these dates, as (dates, outputs)."""
        return self.levels + np.outer(dates - self.centre, self.slopes)


def without_strays(dates: Array) -> Array:
    """Return the dates with a gap for any few that lie far from the rest, as 1970 often does."""
    ordered = np.sort(dates[~np.isnan(dates)])
    if len(ordered) < 1 / _STRAY_SHARE:
        return dates
    count = int(_STRAY_SHARE * len(ordered))
    low, high = ordered[count], ordered[-1 - count]
    slack = _STRAY_DISTANCE * (high - low) if high != low else np.inf
    return np.where((dates < low - slack) | (dates > high + slack), np.nan, dates)
