"""Brings in the far values of a column: outliers by clipping, and heavy tails by compression."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._types import Array, DeviceArray

# A tail is heavy beyond this ratio of the root-mean-square distance from the median to the median
# distance. A Gaussian has 1.48.
_HEAVY_TAIL_RATIO = 2


@dataclass(frozen=True)
class Limits:
    """Clips some columns to a range. A value more than its slack beyond that counts as a gap."""

    columns: tuple[int, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    slacks: tuple[float, ...]

    def clip(self, xp: Any, rows: DeviceArray) -> DeviceArray:
        """Return a float64 copy of the rows, with these columns clipped. Infinities are kept."""
        values = on_host(rows[:, list(self.columns)]).astype(np.float64)
        clipped = values.clip(self.lows, self.highs)
        clipped[np.abs(values - clipped) > self.slacks] = np.nan
        clipped = np.where(np.isinf(values), values, clipped)
        rows = rows.astype(np.float64)
        rows[:, list(self.columns)] = xp.asarray(clipped)
        return rows


@dataclass(frozen=True)
class Tails:
    """Compresses some columns by ``asinh((x - centre) / unit)``: linear, then logarithmic."""

    columns: tuple[int, ...]
    centres: tuple[float, ...]
    units: tuple[float, ...]

    @classmethod
    def of(cls, sample: Array, bounded: Array) -> "Tails | None":
        """Return the heavy-tailed columns of a sample, but for the `bounded` ones, or else None."""
        heavy = []
        low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
        has_three_values = ((sample > low) & (sample < high)).any(axis=0)
        candidates = np.flatnonzero(has_three_values & ~bounded)
        for j, column in zip(
            candidates.tolist(), sample.T[candidates].astype(np.float64), strict=True
        ):
            values = np.sort(column[np.isfinite(column)])
            centre = _sorted_median(values)
            distances = np.sort(np.abs(values - centre))
            if np.count_nonzero(distances[1:] > distances[:-1]) < 2:
                continue
            unit = _sorted_median(distances[distances > 0])
            if np.mean(np.minimum(distances / unit, 1e9) ** 2) > _HEAVY_TAIL_RATIO**2:
                heavy.append((j, centre, unit))
        return cls(*zip(*heavy, strict=True)) if heavy else None

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        """Return the columns, the centres and the units as arrays."""
        return np.array(self.columns), np.array(self.centres), np.array(self.units)

    def compress(self, xp: Any, rows: DeviceArray) -> DeviceArray:
        """Return a copy of the rows in float64, with these columns compressed."""
        columns, centres, units = map(xp.asarray, self._arrays)
        rows = rows.astype(np.float64)
        rows[:, columns] = xp.arcsinh((rows.take(columns, axis=1) - centres) / units)
        return rows

    def expand(self, rows: Array) -> Array:
        """Return a copy of compressed rows in their original units, which undoes `compress`."""
        rows = rows.copy()
        columns = list(self.columns)
        rows[:, columns] = np.sinh(rows[:, columns]) * self.units + self.centres
        return rows


def _sorted_median(ordered: Array) -> float:
    """Return the median of sorted values."""
    return float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)
