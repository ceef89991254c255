"""A straight line in the date. It is taken off the targets, and added to the predictions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._design.dataset import Dataset
from ..._input.rows import Rows
from ..._input.targets import Responses
from ..._types import Array

_STRAY_SHARE, _STRAY_DISTANCE = 0.02, 3  # of the dates at each end; and times the others' span
_MIN_FAR_ROWS = 8  # beyond its reach: fewer may be slips, and would have all the leverage


@dataclass(frozen=True, eq=False)
class DateTrend:
    """It goes on beyond the dates that were learned for as long again, and then holds."""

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
        ends, scatter = np.array([dates.min(), dates.max()]), weights @ (dates - centre) ** 2
        return cls(column, centre, 0 * slopes, slopes, ends, float(weights.sum()), float(scatter))

    @property
    def reach(self) -> Array:
        return 2 * self.ends - self.ends[::-1]

    def offsets(self, rows: Rows) -> tuple[Array, bool]:
        """Return its value for each row and output, and whether any row was beyond its reach."""
        dates = np.nan_to_num(rows.column(self.column), nan=self.centre)
        held = dates.clip(*self.reach)
        return self._at(held), bool((held != dates).any())

    def removed_from(self, data: Dataset) -> Dataset:
        if data.coding.width != len(self.slopes):
            raise ValueError("y does not have the shape that it had before")
        offsets = self._at(np.nan_to_num(self._dates(data), nan=self.centre).clip(*self.reach))
        assert isinstance(data.coding, Responses)
        return replace(data, y=data.coding.less(data.y, offsets))

    def refitted(self, data: Dataset, errors: Array, fading: float) -> Self:
        """Return the least-squares line once it has learned rows that had these errors.

        It turns about the earlier rows' centre, so that what was taken off those stays right on
        average. The network's intercept learns the rest.
        """
        dates, weights = self._dates(data), data.row_weights(slice(None))
        known = ~np.isnan(dates) & (weights > 0)
        held = dates.clip(*self.reach)
        if np.count_nonzero(known & (held != dates)) < _MIN_FAR_ROWS:
            known &= held == dates
        if not known.any():
            return self
        errors = errors - np.outer(dates - held, self.slopes)
        earlier = replace(self, weight=fading * self.weight, scatter=fading * self.scatter)
        both = earlier._pooled(self.through(self.column, dates[known], weights[known], self.slopes))
        pull = (weights * (dates - both.centre))[known] @ errors[known]
        turned = replace(self, slopes=self.slopes + pull / max(both.scatter, 1e-300))
        return replace(both, slopes=turned.slopes, levels=turned._at(np.array([both.centre]))[0])

    def merged(self, other: Self) -> Self:
        levels = np.average([self.levels, other.levels], 0, [self.weight, other.weight])
        slopes = np.average([self.slopes, other.slopes], 0, [self.scatter, other.scatter])
        both = self._pooled(other)
        return replace(both, levels=levels, slopes=slopes)

    def _pooled(self, other: Self) -> Self:
        """Return it with the other's dates among its own."""
        weight, gap = self.weight + other.weight, other.centre - self.centre
        scatter = self.scatter + other.scatter + gap**2 * self.weight * other.weight / weight
        ends = np.array([min(self.ends[0], other.ends[0]), max(self.ends[1], other.ends[1])])
        centre = self.centre + gap * other.weight / weight
        return replace(self, centre=centre, ends=ends, weight=weight, scatter=scatter)

    def _dates(self, data: Dataset) -> Array:
        """Return the rows' dates, with a gap for any stray one that is beyond its reach."""
        dates = data.rows.column(self.column)
        is_within_reach = dates == dates.clip(*self.reach)
        return np.where(is_within_reach, dates, without_strays(np.append(dates, self.ends))[:-2])

    def _at(self, dates: Array) -> Array:
        return self.levels + np.outer(dates - self.centre, self.slopes)


def without_strays(dates: Array) -> Array:
    """Return the dates with a gap for any few that lie far from the rest, as 1970 often does."""
    ordered = np.sort(dates[~np.isnan(dates)])
    if len(ordered) < 1 / _STRAY_SHARE:
        return dates
    count = int(_STRAY_SHARE * len(ordered))
    low, high = ordered[count], ordered[-1 - count]
    slack = _STRAY_DISTANCE * (high - low) or np.inf
    return np.where((dates < low - slack) | (dates > high + slack), np.nan, dates)
