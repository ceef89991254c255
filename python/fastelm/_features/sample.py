"""The rows from which a feature map learns its scales."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import Backend
from .._input.rows import Rows
from .._input.sampling import SAMPLE_ROWS, runs, sample_rows
from .._input.targets import Coding
from .._types import Array, Index
from .scaling import ColumnSummary, Scaling, standardise

_LEAST_ROWS = 32  # these give a deviation to an eighth, however wide the rows are
_MOST_BYTES = 32 << 20  # as float32, so that the sample is the same on every device and type


@dataclass(frozen=True, eq=False)
class InputSample:
    index: Index
    shape: tuple[int, ...]  # of a row
    x: Array  # all finite
    columns: ColumnSummary
    scaled: bool  # False if the inputs are to be used as they are
    y: Array | None = None  # with its coding, where the targets are known
    coding: Coding | None = None
    fixed: Scaling | None = None  # an earlier fit's, to be kept

    @classmethod
    def of(
        cls, backend: Backend, rows: Rows, weights: Array | None = None, *, scaled: bool
    ) -> "InputSample":
        fitting = min(backend.piece_bytes, _MOST_BYTES) // (4 * rows.size)
        most = min(max(fitting, _LEAST_ROWS), SAMPLE_ROWS)
        index = sample_rows(rows.count, most, weights)
        x = backend.to_host(rows.take(index))
        shares = np.ones(len(x)) if weights is None else weights[index]
        summary = backend.host.summarise_columns(x, shares)
        if not np.isfinite(summary).all():
            if len(rows.shape) == 1 and not np.isinf(x).any():
                x = _with_means(x, shares)
                summary = backend.host.summarise_columns(x, shares)
            if not np.isfinite(summary).all():
                raise rows.not_finite(index)
        columns = ColumnSummary(*summary)
        if rows.count > most and len(rows.shape) == 1:
            _find_rare_values(backend, rows, weights, columns, most)
        return cls(index, rows.shape, x, columns, scaled)

    @cached_property
    def scaling(self) -> Scaling:
        centre, scale, _ = self._standardised
        if self.scaled or self.fixed:
            return self.fixed or Scaling(centre, scale, centre)
        return Scaling(np.zeros(len(centre)), np.ones(len(centre)), centre)

    @property
    def deviation(self) -> Array:
        """The deviation of each scaled input. Inputs that are not scaled count as standardised."""
        scale = self.scaling.scale
        return self._standardised[2] / scale if self.scaled else np.ones(len(scale))

    @cached_property
    def _standardised(self) -> tuple[Array, Array, Array]:
        return standardise(self.x, self.columns)


def _find_rare_values(
    backend: Backend, rows: Rows, weights: Array | None, summary: ColumnSummary, step: int
) -> None:
    """Widens the range of columns that are constant in the sample to that of all the rows."""
    constant = summary.low == summary.high
    if not constant.any() or not len(columns := np.flatnonzero(constant & ~summary.shares_units)):
        return
    for index in runs(rows.count, step):
        values = backend.to_host(rows.take(index))[:, columns]
        values = values if weights is None else values[weights[index] > 0]
        if np.isinf(values).any():
            raise rows.not_finite(index)
        if len(values):
            summary.low[columns] = np.fmin(summary.low[columns], np.fmin.reduce(values))
            summary.high[columns] = np.fmax(summary.high[columns], np.fmax.reduce(values))


def _with_means(x: Array, weights: Array) -> Array:
    """Replaces NaN with its column's mean, or with 0 in a column that has nothing else."""
    known = ~np.isnan(x)
    shares = known * weights[:, None]
    means = (np.where(known, x, 0) * (shares / shares.sum(axis=0).clip(1e-300))).sum(axis=0)
    return np.where(known, x, means)
