"""The earlier rows' loss, as a quadratic about the model's present coefficients.

With φ for a row's moving features less a centre, and then a 1, moving their coefficients and the
intercept by Δ costs ``of_loss * Δᵀ (Σ w φ φᵀ) Δ / 2``. A `Curvature` holds that sum in some form.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._design.dataset import Dataset
from ..._design.statistics import Statistics
from ..._features.concat import Concat
from ..._record import Fields, Record
from ..._types import Array
from .moving import DenseMovingFeatures, MovingFeatures, first_features

_RELATIVE_JITTER = 1e-5  # of the diagonal, added to hide the rounding of the sum to float32
_MATRIX_COPIES = 6  # matrices of the curvature's width that an update holds at once

Operator = Callable[[Array], Array]


class Curvature(Protocol):
    """The sum Σ w φ φᵀ over the rows learned so far, whole or approximated.

    `columns` are among the model's features. An operator acts on (columns + 1, outputs).
    """

    kind: ClassVar[str]  # its name in a model file

    @property
    def weight(self) -> float:
        """The total weight of the rows."""

    @property
    def of_loss(self) -> float:
        """The loss's second derivative in a score, as a mean over rows."""

    @property
    def mean_square(self) -> float:
        """The mean squared length of a row's features."""

    @property
    def update_bytes(self) -> int:
        """The bytes of memory that an update needs for the curvature."""

    def moving(self, data: Dataset, features: Concat) -> MovingFeatures:
        """Return the features that these rows may move."""

    def all_columns(self, features: Concat) -> tuple[Array, Array]:
        """Return the columns that any rows may move, and their centre."""

    def times(self, columns: Array) -> Operator:
        """Return the operator that multiplies by the sum, on these columns and the intercept."""

    def solver(self, columns: Array, penalties: Array) -> Operator:
        """Return the inverse of the sum with `penalties` on its diagonal."""

    def scaled(self, factor: float) -> Self:
        """Return the curvature with every row's weight multiplied by `factor`."""

    def added(self, rows: Any) -> Self:
        """Return the curvature with some rows from `moving` added."""

    def without(self, rows: Any, alpha: float, min_left: float) -> Self | None:
        """Return the curvature less some rows from `moving`, or None if it is too rough for that.

        It is too rough if, even with the penalty `alpha`, some direction would keep less than
        `min_left` of its share.
        """

    def merged(self, other: Self) -> Self:
        """Return the curvature of the rows of both, about this one's centre."""

    def write(self) -> Fields:
        """Return the fields to store in a model file."""

    @classmethod
    def read(cls, record: Record, features: Concat) -> Self:
        """Return the curvature that `write` stored, checked against the model's features."""


@dataclass(frozen=True, eq=False)
class FullCurvature:
    """A curvature that stores the whole matrix, for up to a few thousand features."""

    kind: ClassVar[str] = "full"

    centre: Array
    packed: Array  # the lower triangle of Σ w φ φᵀ over the total weight, in float32
    weight: float
    of_loss: float

    @classmethod
    def of(
        cls, sums: Statistics, columns: Array, features: Concat, centre: Array, of_loss: float
    ) -> Self:
        """Return the curvature of some increasing `columns` of sums that are on the host.

        `features` is the feature map of those columns alone.
        """
        empty = cls(centre, np.zeros(0, np.float32), 0.0, of_loss)
        return empty._with_matrix(_products(sums, columns, features, centre))

    @property
    def mean_square(self) -> float:
        return float(self._diagonal.sum())

    @property
    def update_bytes(self) -> int:
        return 8 * _MATRIX_COPIES * len(self.centre) ** 2

    def moving(self, data: Dataset, features: Concat) -> DenseMovingFeatures:
        return DenseMovingFeatures(data, features, self.centre)

    def all_columns(self, features: Concat) -> tuple[Array, Array]:
        return first_features(features, len(self.centre))[0], self.centre

    def times(self, columns: Array) -> Operator:
        return partial(np.matmul, _add_to_diagonal(self._matrix(), self._jitter))

    def solver(self, columns: Array, penalties: Array) -> Operator:
        matrix = _add_to_diagonal(self._matrix(), self._jitter + penalties)
        return partial(cho_solve, cho_factor(matrix.T, overwrite_a=True), check_finite=False)

    def scaled(self, factor: float) -> Self:
        return replace(self, weight=factor * self.weight)

    def added(self, rows: DenseMovingFeatures) -> Self:
        return self._with_matrix(self._matrix() + self._products_of(rows))

    def without(self, rows: DenseMovingFeatures, alpha: float, min_left: float) -> Self | None:
        earlier = self._matrix()
        left = earlier - self._products_of(rows)
        margin = left - min_left * left[-1, -1] / self.weight * earlier
        try:
            cho_factor(_add_to_diagonal(margin, self._jitter + alpha / 2).T, overwrite_a=True)
        except np.linalg.LinAlgError:
            return None
        return self._with_matrix(left)

    def merged(self, other: Self) -> Self:
        # The other's φ is this one's plus `shift` times its last entry.
        matrix = other._matrix()
        shift = np.append(other.centre - self.centre, 0)
        matrix += np.outer(shift, matrix[-1])
        matrix += np.outer(matrix[:, -1], shift)
        return self._with_matrix(self._matrix() + matrix)

    def write(self) -> Fields:
        return {
            "centre": self.centre,
            "packed": self.packed,
            "weight": self.weight,
            "of_loss": self.of_loss,
        }

    @classmethod
    def read(cls, record: Record, features: Concat) -> Self:
        width = len(record.array("centre", None))
        record.require(not features.is_sparse, "centre")
        record.require(first_features(features, width)[1].width == width, "centre")
        return cls(
            record.array("centre", width),
            record.array("packed", (width + 1) * (width + 2) // 2, dtype=np.float32),
            record.number("weight", minimum=1e-300),
            record.number("of_loss", minimum=1e-300),
        )

    @property
    def _diagonal(self) -> Array:
        """The mean square of each feature."""
        row_ends = np.cumsum(np.arange(1, len(self.centre) + 1))
        return self.packed[row_ends - 1].astype(np.float64)

    @property
    def _jitter(self) -> Array:
        """The values to add to the matrix's diagonal to hide its rounding. The intercept's is 0."""
        return np.append(_RELATIVE_JITTER * self.weight * self._diagonal.clip(1e-30), 0)

    def _matrix(self) -> Array:
        """Return Σ w φ φᵀ as a new square matrix, in float64."""
        size = len(self.centre) + 1
        matrix = np.empty((size, size))
        is_lower = np.tri(size, dtype=bool)
        matrix[is_lower] = matrix.T[is_lower] = self.packed
        matrix *= self.weight
        return matrix

    def _products_of(self, rows: DenseMovingFeatures) -> Array:
        """Return Σ w φ φᵀ over these rows."""
        design = rows.design
        sums = design.statistics.on(design.backend.host)
        return _products(sums, np.arange(len(self.centre)), design.features, self.centre)

    def _with_matrix(self, matrix: Array) -> Self:
        """Return a curvature with the same centre that stores `matrix` as its Σ w φ φᵀ."""
        weight = float(matrix[-1, -1])
        packed = matrix[np.tri(len(matrix), dtype=bool)] / weight
        return replace(self, packed=packed.astype(np.float32), weight=weight)


def _products(sums: Statistics, columns: Array, features: Concat, centre: Array) -> Array:
    """Return Σ w φ φᵀ, from sums over codes."""
    weight = sums.totals[-1]
    step = features.step
    shift = features.offset - centre  # a centred feature is step * code + shift
    scaled = step * sums.cross[columns, -1]
    crossed = np.outer(shift, scaled + weight / 2 * shift)
    products = np.empty((len(columns) + 1,) * 2)
    products[:-1, :-1] = sums.gram.submatrix(columns) * step * step[:, None] + crossed + crossed.T
    products[-1] = products[:, -1] = np.append(scaled + weight * shift, weight)
    return products


def _add_to_diagonal(matrix: Array, values: Array) -> Array:
    """Add `values` to the matrix's diagonal in place, and return the matrix."""
    matrix.flat[:: len(matrix) + 1] += values
    return matrix
