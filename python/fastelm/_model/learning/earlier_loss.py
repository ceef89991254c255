"""What a move of the coefficients costs on the rows that a model has learned and no longer holds.

A move Δ is (columns + 1, outputs), with the intercept last. `product` is always C Δ, for the
curvature's sum C = Σ w φ φᵀ. A descent keeps that up to date, so no method multiplies by C again.
"""

import numpy as np

from ..._solvers.losses.functions import Loss
from ..._types import Array
from .curvature import Curvature

_MAX_LOG_GROWTH = 200  # so that the cost of a wild step is still finite


class QuadraticLoss:
    """The cost ``of_loss * Δᵀ C Δ / 2``, for a loss whose curvature is bounded."""

    def __init__(self, curvature: Curvature, columns: Array) -> None:
        self.times = curvature.times(columns)
        self.of_loss = curvature.of_loss

    def cost(self, move: Array, product: Array) -> float:
        """Return how much the move raises the earlier rows' loss."""
        return self.of_loss * float(np.vdot(move, product)) / 2

    def gradient(self, move: Array, product: Array) -> Array:
        """Return the cost's gradient in the move."""
        return self.of_loss * product

    def curvatures(self, move: Array, product: Array) -> Array:
        """Return the rows' mean second derivative in each output's score, after the move."""
        return np.full(move.shape[1], self.of_loss)


class ExponentialLoss(QuadraticLoss):
    """The cost under the Poisson loss, for which a quadratic makes it far too cheap to rise.

    A row whose score changes by d costs its mean times ``exp(d) - 1 - d``. The curvature gives the
    mean m and variance v of those changes. If they are normal, exp(d) averages ``exp(m + v / 2)``.
    """

    def __init__(self, curvature: Curvature, columns: Array) -> None:
        super().__init__(curvature, columns)
        intercept_alone = np.zeros((len(columns) + 1, 1))
        intercept_alone[-1] = 1
        self._feature_sums = self.times(intercept_alone)
        self._weight = float(self._feature_sums[-1, 0])

    def cost(self, move: Array, product: Array) -> float:
        mean, log_growth = self._changes(move, product)
        return self.of_loss * self._weight * float(np.sum(np.expm1(log_growth) - mean))

    def gradient(self, move: Array, product: Array) -> Array:
        mean, log_growth = self._changes(move, product)
        of_variance = np.exp(log_growth) * (product - self._feature_sums * mean)
        return self.of_loss * (of_variance + self._feature_sums * np.expm1(log_growth))

    def curvatures(self, move: Array, product: Array) -> Array:
        return self.of_loss * np.exp(self._changes(move, product)[1])

    def _changes(self, move: Array, product: Array) -> tuple[Array, Array]:
        """Return the mean change of each output's score, and the log of its counts' growth."""
        mean = product[-1] / self._weight
        variance = np.einsum("jk,jk->k", move, product) / self._weight - mean**2
        return mean, np.minimum(mean + variance / 2, _MAX_LOG_GROWTH)


def earlier_loss(loss: Loss, curvature: Curvature, columns: Array) -> QuadraticLoss:
    """Return the cost of moving these columns, for earlier rows with this loss and curvature."""
    kind = ExponentialLoss if loss.is_for_counts else QuadraticLoss
    return kind(curvature, columns)
