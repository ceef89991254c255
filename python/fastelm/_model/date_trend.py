"""A straight line in the date. It is taken off the targets, and added to the predictions."""

from dataclasses import dataclass, replace

import numpy as np

from .._design.dataset import Dataset
from .._input.rows import Rows
from .._types import Array


@dataclass(frozen=True, eq=False)
class DateTrend:
    """It goes on beyond the dates that were learned for as long again, and then holds."""

    column: int
    centre: float  # where it is 0, in seconds
    slopes: Array  # for each output, by the second
    ends: Array  # the first and last dates that were learned

    @property
    def reach(self) -> Array:
        return 2 * self.ends - self.ends[::-1]

    def dates(self, rows: Rows) -> Array:
        """Return the rows' dates. A gap counts as the centre."""
        return np.nan_to_num(rows.column(self.column), nan=self.centre)

    def offsets(self, dates: Array) -> Array:
        """Return its value at some dates, as (dates, outputs)."""
        return np.outer(dates.clip(*self.reach) - self.centre, self.slopes)

    def removed_from(self, data: Dataset) -> Dataset:
        offsets = np.outer(self.dates(data.rows) - self.centre, self.slopes)
        return replace(data, y=data.y - offsets.reshape(data.y.shape))

    def spanning(self, dates: Array) -> "DateTrend":
        dates = np.append(self.ends, dates)
        return replace(self, ends=np.array([dates.min(), dates.max()]))
