"""The features that an update may move, for one chunk of rows, as an operator.

A row of the operator is φ: the features less a centre, and then a 1 for the intercept.
"""

from typing import Protocol

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._features.concat import Concat
from ..._input.sampling import runs
from ..._input.sparse import on_used_columns
from ..._types import Array


class MovingFeatures(Protocol):
    data: Dataset
    columns: Array  # among the model's features
    centre: Array  # of those columns

    def times(self, move: Array) -> Array:
        """Return the change in the rows' scores for a move of (columns + 1, outputs)."""

    def transposed_times(self, residuals: Array) -> Array:
        """Return Σ φ rᵀ, of (columns + 1, outputs)."""


class DenseMovingFeatures:
    def __init__(self, data: Dataset, features: Concat, centre: Array) -> None:
        """As many features move as `centre` has values: all, or those of `first_features`."""
        self.data, self.centre = data, centre
        self.columns, features = first_features(features, len(centre))
        self.design = Design(data, features)
        self._shift, self._step = features.offset - centre, features.step[:, None]

    def times(self, move: Array) -> Array:
        constant = self._shift @ move[:-1] + move[-1]
        return self.design.times(slice(None), self._step * move[:-1]) + constant

    def transposed_times(self, residuals: Array) -> Array:
        design, totals = self.design, residuals.sum(axis=0)
        sums = np.zeros((len(self.columns), residuals.shape[1]))
        for index in runs(design.count, design.tile_rows):
            for columns, codes in design.tile(index).columns():
                sums[columns] += design.backend.product(codes.T, residuals[index])
        return np.vstack([self._step * sums + np.outer(self._shift, totals), totals])

    def weighted_rows(self, index: slice) -> Array:
        """Return √w φ for some rows, in float32."""
        backend = self.data.backend
        codes = backend.to_host(self.design.tile(index).joined(backend))
        rows = np.ones((len(codes), len(self.columns) + 1), np.float32)
        np.multiply(codes, self._step.T.astype(np.float32), out=rows[:, :-1])
        rows[:, :-1] += self._shift.astype(np.float32)
        if (weights := self.data.some_weights(index)) is not None:
            rows *= np.sqrt(weights, dtype=np.float32)[:, None]
        return rows


class SparseMovingFeatures:
    """Only the columns that the chunk uses move, so an update costs what its non-zeros do."""

    def __init__(self, data: Dataset) -> None:
        self.columns, self.x = on_used_columns(data.rows.take_sparse(slice(None)))
        self.data, self.centre = data, np.zeros(len(self.columns))

    def times(self, move: Array) -> Array:
        return self.x @ move[:-1] + move[-1]

    def transposed_times(self, residuals: Array) -> Array:
        return np.vstack([self.x.T @ residuals, residuals.sum(axis=0)])


def first_features(features: Concat, count: int) -> tuple[Array, Concat]:
    """Return the columns of at most so many features, and those alone. If that is not all of a
    one-solve model's, they are of the first block's first neurons or filters."""
    if features.is_one_solve and features.width <= count:
        return np.arange(features.width), features
    block = features.blocks[0]
    if block.extent.width <= count:
        return np.arange(block.extent.width), Concat((block,))
    columns, part = block.select(slice(0, max(count // block.extent.unit_width, 1)))
    return columns, Concat((part,))
