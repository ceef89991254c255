"""The features that an update may move, for one chunk of rows, as an operator.

A row of the operator is φ: the features less a centre, and then a 1 for the intercept.
"""

from typing import Protocol

import numpy as np

from ..._design.dataset import Dataset
from ..._design.design import Design
from ..._features.concat import Concat
from ..._input.sampling import runs
from ..._input.sparse import drop_empty_columns
from ..._types import Array


class MovingFeatures(Protocol):
    """The matrix of a chunk's φ, known by its products with other matrices."""

    data: Dataset
    columns: Array  # among the model's features
    centre: Array  # of those columns

    def times(self, move: Array) -> Array:
        """Return the change in the rows' scores for a move of (columns + 1, outputs)."""

    def transposed_times(self, residuals: Array) -> Array:
        """Return Σ φ rᵀ, (columns + 1, outputs), for residuals r of (rows, outputs)."""


class DenseMovingFeatures:
    """The moving features of dense rows, computed a tile at a time."""

    def __init__(self, data: Dataset, features: Concat, centre: Array) -> None:
        """Let as many features move as `centre` has values: all, or those of `first_features`."""
        self.data, self.centre = data, centre
        self.columns, features = first_features(features, len(centre))
        self.design = Design(data, features)
        self._shift = features.offset - centre
        self._step = features.step[:, None]

    def times(self, move: Array) -> Array:
        constant = self._shift @ move[:-1] + move[-1]
        return self.design.times(slice(None), self._step * move[:-1]) + constant

    def transposed_times(self, residuals: Array) -> Array:
        design = self.design
        totals = residuals.sum(axis=0)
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
        weights = self.data.optional_weights(index)
        if weights is not None:
            rows *= np.sqrt(weights, dtype=np.float32)[:, None]
        return rows


class SparseMovingFeatures:
    """The moving features of sparse rows, which are only the columns that the chunk uses.

    An update therefore costs in proportion to the chunk's non-zeros.
    """

    def __init__(self, data: Dataset) -> None:
        self.columns, self.x = drop_empty_columns(data.rows.take_sparse(slice(None)))
        self.data = data
        self.centre = np.zeros(len(self.columns))

    def times(self, move: Array) -> Array:
        return self.x @ move[:-1] + move[-1]

    def transposed_times(self, residuals: Array) -> Array:
        return np.vstack([self.x.T @ residuals, residuals.sum(axis=0)])


def first_features(features: Concat, count: int) -> tuple[Array, Concat]:
    """Return the columns of at most `count` features, and a feature map of those alone.

    They are all the features of a one-solve model that is narrow enough. Otherwise they are of the
    first block's first neurons or filters, of which at least one is taken.
    """
    if features.is_one_solve and features.width <= count:
        return np.arange(features.width), features
    block = features.blocks[0]
    if block.extent.width <= count:
        return np.arange(block.extent.width), Concat((block,))
    n_units = max(count // block.extent.unit_width, 1)
    columns, part = block.select(slice(0, n_units))
    return columns, Concat((part,))
