"""The rows from which a feature map learns its scales."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import Backend
from .._input.rows import Rows, spread
from .._input.targets import Coding
from .._types import Array, Index

_LEAST_ROWS, _MOST_ROWS = 32, 4096
_MOST_BYTES = 32 << 20  # as float32; the same on every device and for every type
_MANY_COLUMNS = 16


@dataclass(frozen=True, eq=False)
class InputSample:
    index: Index
    x: Array  # all finite
    mean: Array  # this and the rest describe each column
    deviation: Array
    low: Array
    high: Array
    at_extreme: Array  # the share of the rows at `low`, or at `high`
    y: Array | None = None  # with its coding, where the targets are known
    coding: Coding | None = None

    @classmethod
    def of(cls, backend: Backend, rows: Rows, weights: Array | None = None) -> "InputSample":
        most = min(
            max(min(backend.piece_bytes, _MOST_BYTES) // (4 * rows.size), _LEAST_ROWS), _MOST_ROWS
        )
        index = spread(rows.count, most, weights)
        x = backend.to_host(rows.take(index))
        shares = np.ones(len(x)) if weights is None else weights[index]
        summary = backend.host.summarise_columns(x, shares)
        if len(rows.shape) == 1 and not np.isfinite(summary).all() and not np.isinf(x).any():
            x = _with_means(x, shares)
            summary = backend.host.summarise_columns(x, shares)
        if not np.isfinite(summary).all():
            raise rows.not_finite(index)
        sample = cls(index, x, *summary)
        if rows.count > most and len(rows.shape) == 1:
            sample._find_rare_values(backend, rows, weights, most)
        return sample

    @cached_property
    def reach(self) -> Array:
        """How far values lie from the mean."""
        return np.maximum(self.high - self.mean, self.mean - self.low)

    @cached_property
    def shares_units(self) -> Array:
        """Which columns start from the floor of a range that most columns span, as pixels do."""
        low, high = np.median(self.low), np.median(self.high)
        from_floor = np.abs(self.low - low) <= (high - low) / 50
        spanning = from_floor & (np.abs(self.high - high) <= (high - low) / 50)
        return from_floor & (high > low and spanning.sum() >= max(len(spanning) / 2, _MANY_COLUMNS))

    def _find_rare_values(
        self, backend: Backend, rows: Rows, weights: Array | None, step: int
    ) -> None:
        """The sample says nothing of the units of a column that is constant in it, so look on."""
        constant = self.low == self.high
        if not constant.any() or not len(columns := np.flatnonzero(constant & ~self.shares_units)):
            return
        for index in rows.slices(step):
            values = backend.to_host(rows.take(index))[:, columns]
            values = values if weights is None else values[weights[index] > 0]
            if np.isinf(values).any():
                raise rows.not_finite(index)
            if len(values):
                self.low[columns] = np.fmin(self.low[columns], np.fmin.reduce(values))
                self.high[columns] = np.fmax(self.high[columns], np.fmax.reduce(values))


def _with_means(x: Array, weights: Array) -> Array:
    """In place of NaN; 0 in a column that has nothing else."""
    known = ~np.isnan(x)
    shares = known * weights[:, None]
    means = (np.where(known, x, 0) * (shares / shares.sum(axis=0).clip(1e-300))).sum(axis=0)
    return np.where(known, x, means)
