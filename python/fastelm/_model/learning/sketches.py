"""Curvatures for features that are too many for a matrix: ``Σ w φ φᵀ ≈ SᵀS + diagonal``.

The few rows of S keep the directions that many rows share, and the diagonal stands for the rest.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, pinvh

from ..._design.dataset import Dataset
from ..._design.summary import NEVER_LEARNED
from ..._features.concat import Concat
from ..._input.sampling import runs
from ..._record import Fields, Record
from ..._types import Array
from .curvature import Operator
from .moving import DenseMovingFeatures, SparseMovingFeatures

_MAX_DENSE_BYTES = 16 << 20  # of a dense S: 400 rows of a default series model
_MIN_DENSE_ROWS = 64  # that a dense S may keep, however wide it is
_SPARSE_ROWS = 256  # of a sparse S. With 64, chunks that are sorted by their target do harm
_MAX_SHARED_COLUMNS = 2048  # of sparse input that S spans: rarer ones seldom meet in a row
_MIN_PENALTY = 1e-6  # relative to the mean diagonal, since S is in float32
_ROUNDING_TOLERANCE = 1e-3  # on a leverage or a relative length, since S is in float32


class _Sketch:
    """The methods of `Curvature` that dense and sparse sketches share."""

    sketch: Any  # S, in float32. Its last column is the intercept's
    diagonal: Any  # of all the features
    weight: float

    @property
    def mean_square(self) -> float:
        return float(np.sum(self.sketch[:, :-1] ** 2)) / self.weight

    @property
    def update_bytes(self) -> int:
        return 8 * self.sketch.nbytes + 4 * self.diagonal.nbytes

    def times(self, columns: Array) -> Operator:
        sketch = self._sketch_on(columns)
        diagonal = self._diagonal_on(columns)[:, None]
        return lambda move: sketch.T @ (sketch @ move) + diagonal * move

    def solver(self, columns: Array, penalties: Array) -> Operator:
        """Return the inverse of the sum with `penalties` on its diagonal.

        It uses the Woodbury identity, for which even the intercept needs some diagonal.
        """
        sketch = self._sketch_on(columns)
        min_diagonal = _MIN_PENALTY * max(float(np.mean(sketch**2)) * len(sketch), self.weight)
        inverse = 1 / (self._diagonal_on(columns) + penalties).clip(min_diagonal)
        scaled = sketch * inverse
        factor = cho_factor(scaled @ sketch.T + np.eye(len(sketch)))
        return lambda side: inverse[:, None] * side - scaled.T @ cho_solve(factor, scaled @ side)

    def _diagonal_on(self, columns: Array) -> Array:
        """Return the diagonal for these columns, and the weight that S lacks for the intercept."""
        lacking = self.weight - float(np.sum(self.sketch[:, -1].astype(np.float64) ** 2))
        return np.append(self.diagonal[columns], max(lacking, 0))

    def _sketch_on(self, columns: Array) -> Array:
        """Return S for these columns and the intercept, in float64."""
        return self.sketch.astype(np.float64)


@dataclass(frozen=True, eq=False)
class DenseSketch(_Sketch):
    """A sketch whose S is the rows' leading principal directions, exact while rows are few.

    S is worked out when it is first needed, since most models never go on learning.
    """

    kind: ClassVar[str] = "dense_sketch"

    centre: Array
    rows: Array  # √w φ, or any matrix with their Gram matrix, in float32
    dropped: Array  # the diagonal of what has been left out of those
    weight: float
    of_loss: float

    @classmethod
    def of(cls, rows: DenseMovingFeatures, of_loss: float) -> Self:
        """Return the exact sketch of these rows."""
        weight = float(rows.data.row_weights(slice(None)).sum())
        dropped = 0 * rows.centre
        return cls(rows.centre, rows.weighted_rows(slice(None)), dropped, weight, of_loss)

    @staticmethod
    def capacity(width: int) -> int:
        """Return the number of rows that S may keep for this many features."""
        return max(_MAX_DENSE_BYTES // (4 * width), _MIN_DENSE_ROWS)

    @property
    def sketch(self) -> Array:
        """The matrix S, of at most `capacity` rows."""
        return self._compact.rows

    @property
    def diagonal(self) -> Array:
        """The diagonal of the part of the sum that S leaves out."""
        return self._compact.dropped

    def moving(self, data: Dataset, features: Concat) -> DenseMovingFeatures:
        return DenseMovingFeatures(data, features, self.centre)

    def all_columns(self, features: Concat) -> tuple[Array, Array]:
        return np.arange(len(self.centre)), self.centre

    def scaled(self, factor: float) -> Self:
        rows = np.float32(factor**0.5) * self.sketch
        dropped = factor * self.diagonal
        return replace(self, rows=rows, dropped=dropped, weight=factor * self.weight)

    def added(self, rows: DenseMovingFeatures) -> Self:
        total = self
        for index in runs(rows.data.rows.count, self.capacity(len(self.centre))):
            weight = float(rows.data.row_weights(index).sum())
            total = total._with_rows(rows.weighted_rows(index), 0.0, weight)
        return total

    def without(self, rows: DenseMovingFeatures, alpha: float, min_left: float) -> Self | None:
        """Return the sketch less these rows, or None unless it is exact and holds them.

        The rows are A S for some A, so what is left is Sᵀ (I - AᵀA) S.
        """
        if self.diagonal.any() or rows.data.rows.count > self.capacity(len(self.centre)):
            return None
        sketch = self.sketch.astype(np.float64)
        removed = rows.weighted_rows(slice(None))
        mixtures = removed @ sketch.T @ pinvh(sketch @ sketch.T, rtol=1e-12)
        leverages, axes = np.linalg.eigh(mixtures.T @ mixtures)
        residual_norm = np.linalg.norm(mixtures @ sketch - removed)
        is_spanned = residual_norm <= _ROUNDING_TOLERANCE * np.linalg.norm(removed)
        kept = leverages < 1 - _ROUNDING_TOLERANCE
        if not is_spanned or not kept.any() or leverages[-1] > 1 + _ROUNDING_TOLERANCE:
            return None
        left = (axes[:, kept] * np.sqrt(1 - leverages[kept])).T @ sketch
        weight = self.weight - float(rows.data.row_weights(slice(None)).sum())
        return replace(self, rows=left.astype(np.float32), weight=weight)

    def merged(self, other: Self) -> Self:
        rows = other.sketch.copy()
        rows[:, :-1] += np.outer(rows[:, -1], other.centre - self.centre)
        return self._with_rows(rows, other.diagonal, other.weight)

    def write(self) -> Fields:
        # Principal directions mix the rows, and leave no row's features to be read.
        principal = self._principal() if self._compact is self else self._compact
        return {
            "centre": self.centre,
            "sketch": principal.rows,
            "diagonal": principal.dropped,
            "weight": self.weight,
            "of_loss": self.of_loss,
        }

    @classmethod
    def read(cls, record: Record, features: Concat) -> Self:
        record.require(features.is_one_solve and not features.is_sparse, "centre")
        centre = record.array("centre", features.width)
        return cls(centre, *_read_sketch(record, features.width, features.width))

    @property
    def _compact(self) -> "DenseSketch":
        """This sketch if its rows are within the capacity, and otherwise its truncation."""
        return self if len(self.rows) <= self.capacity(len(self.centre)) else self._truncated

    @cached_property
    def _truncated(self) -> "DenseSketch":
        """The result of `_principal`, computed once."""
        return self._principal()

    def _principal(self) -> "DenseSketch":
        """Return the sketch with its rows rotated to their leading principal directions.

        Directions beyond the capacity are added to the diagonal.
        """
        axes = np.linalg.eigh((self.rows @ self.rows.T).astype(np.float64))[1][:, ::-1]
        rotated = np.ascontiguousarray(axes.T, np.float32) @ self.rows
        kept, rest = np.split(rotated, [self.capacity(len(self.centre))])
        dropped = self.dropped + np.einsum("ij,ij->j", rest, rest)[:-1]
        return replace(self, rows=kept.copy(), dropped=dropped)

    def _with_rows(self, rows: Array, diagonal: Array | float, weight: float) -> Self:
        """Return the sketch with these rows appended, and this diagonal and weight added."""
        rows = np.vstack([self.sketch, rows])
        dropped = self.diagonal + diagonal
        return replace(self, rows=rows, dropped=dropped, weight=self.weight + weight)


@dataclass(frozen=True, eq=False)
class SparseSketch(_Sketch):
    """A sketch of sparse rows, with an exact diagonal.

    Each row is also added to one row of S, with a random sign. Each square therefore counts twice,
    which errs toward moving too little. S spans the commonest columns, and treats any other as
    constant at its mean.
    """

    kind: ClassVar[str] = "sparse_sketch"

    sketch: Array
    diagonal: Array
    weight: float
    of_loss: float
    n_folded: int  # rows so far, which seeds the next ones' signs
    shared: Array  # the columns of S, rising
    sums: Array  # of all the columns

    @classmethod
    def of_squares(cls, squares: Array, of_loss: float) -> Self:
        """Return a diagonal sketch, from the sums of squares of each column and then a constant."""
        sketch = np.zeros((_SPARSE_ROWS, 1), np.float32)
        sketch[0] = squares[-1] ** 0.5
        shared = np.zeros(0, np.int64)
        sums = np.zeros(len(squares) - 1)
        return cls(sketch, squares[:-1], float(squares[-1]), of_loss, 0, shared, sums)

    def moving(self, data: Dataset, features: Concat) -> SparseMovingFeatures:
        return SparseMovingFeatures(data)

    def all_columns(self, features: Concat) -> tuple[Array, Array]:
        columns = np.flatnonzero(self.diagonal)
        return columns, np.zeros(len(columns))

    def scaled(self, factor: float) -> Self:
        return replace(
            self,
            sketch=np.float32(factor**0.5) * self.sketch,
            diagonal=factor * self.diagonal,
            weight=factor * self.weight,
            sums=factor * self.sums,
        )

    def added(self, rows: SparseMovingFeatures) -> Self:
        weights = rows.data.row_weights(slice(None))
        total = self._with_totals(*self._totals_after(rows, weights))
        folding = self._folding(len(weights)).multiply(np.sqrt(weights)).tocsr()
        _, in_sketch, in_rows = np.intersect1d(total.shared, rows.columns, return_indices=True)
        total.sketch[:, in_sketch] += (folding @ rows.x[:, in_rows]).toarray()
        total.sketch[:, -1] += folding.sum(axis=1)
        return replace(total, n_folded=self.n_folded + len(weights))

    def without(self, rows: SparseMovingFeatures, alpha: float, min_left: float) -> Self:
        """Return the sketch less these rows: the diagonal exactly, and S by their share."""
        diagonal, sums, weight = self._totals_after(rows, -rows.data.row_weights(slice(None)))
        if diagonal.min() < -1e-6 * self.diagonal.max():
            raise ValueError(NEVER_LEARNED)
        return replace(self.scaled(weight / self.weight), diagonal=diagonal.clip(0), sums=sums)

    def merged(self, other: Self) -> Self:
        total = self._with_totals(
            self.diagonal + other.diagonal, self.sums + other.sums, self.weight + other.weight
        )
        total.sketch[:] += self._folding(len(other.sketch)) @ other._sketch_on(total.shared)
        return replace(total, n_folded=self.n_folded + len(other.sketch))

    def write(self) -> Fields:
        return vars(self) | {"shared": self.shared if len(self.shared) else None}

    @classmethod
    def read(cls, record: Record, features: Concat) -> Self:
        shared = np.zeros(0, np.int64)
        if "shared" in record:
            shared = record.array("shared", None, dtype=np.int64)
        record.require(features.is_sparse and (np.diff(shared) > 0).all(), "shared")
        record.require(((shared >= 0) & (shared < features.width)).all(), "shared")
        sketch, diagonal, weight, of_loss = _read_sketch(record, len(shared), features.width)
        n_folded = record.count("n_folded", 0)
        sums = record.array("sums", features.width)
        return cls(sketch, diagonal, weight, of_loss, n_folded, shared, sums)

    def _folding(self, count: int) -> Any:
        """Return the sparse matrix that adds each of `count` rows to a row of S, with a sign."""
        signs = np.random.default_rng(self.n_folded).choice(np.array([-1, 1], np.float32), count)
        targets = (self.n_folded + np.arange(count)) % len(self.sketch)
        return sparse.csr_array((signs, (targets, np.arange(count))), (len(self.sketch), count))

    def _sketch_on(self, columns: Array) -> Array:
        sketch = np.outer(self.sketch[:, -1], np.append(self.sums[columns] / (self.weight or 1), 1))
        _, in_columns, in_shared = np.intersect1d(columns, self.shared, return_indices=True)
        sketch[:, in_columns] = self.sketch[:, in_shared]
        return sketch

    def _totals_after(
        self, rows: SparseMovingFeatures, weights: Array
    ) -> tuple[Array, Array, float]:
        """Return the diagonal, the sums and the weight, with those of some rows added."""
        diagonal, sums = self.diagonal.copy(), self.sums.copy()
        diagonal[rows.columns] += rows.x.power(2).T @ weights
        sums[rows.columns] += rows.x.T @ weights
        return diagonal, sums, self.weight + float(weights.sum())

    def _with_totals(self, diagonal: Array, sums: Array, weight: float) -> Self:
        """Return a copy whose S spans the columns that are commonest by this diagonal."""
        used = np.flatnonzero(diagonal)
        shared = np.sort(used[np.argsort(-diagonal[used], kind="stable")[:_MAX_SHARED_COLUMNS]])
        sketch = self._sketch_on(shared).astype(np.float32)
        return replace(
            self, sketch=sketch, diagonal=diagonal, weight=weight, shared=shared, sums=sums
        )


def _read_sketch(record: Record, n_columns: int, width: int) -> tuple[Array, Array, float, float]:
    """Read and check the fields that every sketch has: (S, diagonal, weight, of_loss)."""
    diagonal = record.array("diagonal", width)
    record.require(diagonal.min() >= 0, "diagonal")
    return (
        record.array("sketch", None, n_columns + 1, dtype=np.float32),
        diagonal,
        record.number("weight", minimum=1e-300),
        record.number("of_loss", minimum=1e-300),
    )
