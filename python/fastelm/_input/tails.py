"""Compresses the tails of skewed and heavy-tailed columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array, DeviceArray
from .sampling import SAMPLE_ROWS, sample_rows

_HEAVY = 2  # root-mean-square over median distance from the median: a Gaussian has 1.48


@dataclass(frozen=True)
class Tails:
    """In these columns x becomes ``asinh((x - centre) / unit)``: linear, then logarithmic."""

    columns: tuple[int, ...]
    centres: tuple[float, ...]
    units: tuple[float, ...]

    @classmethod
    def of(cls, sample: Array) -> "Tails | None":
        """The heavy-tailed columns of a sample, or None if it has none."""
        found = []
        for j, column in enumerate(sample[sample_rows(len(sample), SAMPLE_ROWS)].T):
            values = column[np.isfinite(column)].astype(np.float64)
            centre = float(np.median(values)) if len(values) else 0.0
            distances = np.abs(values - centre)
            if len(np.unique(distances)) < 3:
                continue
            unit = float(np.median(distances[distances > 0]))
            if np.mean(np.minimum(distances / unit, 1e9) ** 2) > _HEAVY**2:
                found.append((j, centre, unit))
        return cls(*zip(*found, strict=True)) if found else None

    def compress(self, xp: Any, rows: DeviceArray) -> DeviceArray:
        columns, centres, units = map(xp.asarray, (self.columns, self.centres, self.units))
        rows = rows.astype(np.float64)
        rows[:, columns] = xp.arcsinh((rows[:, columns] - centres) / units)
        return rows
