"""Brings in the far values of a column: outliers by clipping, and heavy tails by compression."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._backend.arrays import on_host
from .._types import Array, DeviceArray

_HEAVY = 2  # root-mean-square over median distance from the median: a Gaussian has 1.48


@dataclass(frozen=True)
class Limits:
    """These columns are clipped. A value that lies more than `slacks` beyond counts as a gap."""

    columns: tuple[int, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    slacks: tuple[float, ...]

    def clip(self, xp: Any, rows: DeviceArray) -> DeviceArray:
        values = on_host(rows[:, list(self.columns)]).astype(np.float64)
        clipped = values.clip(self.lows, self.highs)
        clipped[np.abs(values - clipped) > self.slacks] = np.nan
        clipped = np.where(np.isinf(values), values, clipped)
        rows = rows.astype(np.float64)
        rows[:, list(self.columns)] = xp.asarray(clipped)
        return rows


@dataclass(frozen=True)
class Tails:
    """In these columns x becomes ``asinh((x - centre) / unit)``: linear, then logarithmic."""

    columns: tuple[int, ...]
    centres: tuple[float, ...]
    units: tuple[float, ...]

    @classmethod
    def of(cls, sample: Array, bounded: Array) -> "Tails | None":
        """Return the heavy-tailed columns of a sample, but for the `bounded` ones, or else None."""
        found = []
        low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
        has_three_values = ((sample > low) & (sample < high)).any(axis=0)
        several = np.flatnonzero(has_three_values & ~bounded)
        for j, column in zip(several.tolist(), sample.T[several].astype(np.float64), strict=True):
            values = np.sort(column[np.isfinite(column)])
            centre = _middle(values)
            distances = np.sort(np.abs(values - centre))
            if np.count_nonzero(distances[1:] > distances[:-1]) < 2:
                continue
            unit = _middle(distances[distances > 0])
            if np.mean(np.minimum(distances / unit, 1e9) ** 2) > _HEAVY**2:
                found.append((j, centre, unit))
        return cls(*zip(*found, strict=True)) if found else None

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return np.array(self.columns), np.array(self.centres), np.array(self.units)

    def compress(self, xp: Any, rows: DeviceArray) -> DeviceArray:
        """Return a copy of the rows in float64, with these columns compressed."""
        columns, centres, units = map(xp.asarray, self._arrays)
        rows = rows.astype(np.float64)
        rows[:, columns] = xp.arcsinh((rows.take(columns, axis=1) - centres) / units)
        return rows

    def expand(self, rows: Array) -> Array:
        """The inverse of `compress`."""
        rows, columns = rows.copy(), list(self.columns)
        rows[:, columns] = np.sinh(rows[:, columns]) * self.units + self.centres
        return rows


def _middle(ordered: Array) -> float:
    """Return the median of sorted values."""
    return float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)
