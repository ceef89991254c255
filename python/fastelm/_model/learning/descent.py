"""Conjugate gradients for the move of a model's coefficients that best suits a chunk of rows.

A move Δ is (columns + 1, outputs), with the intercept last.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ..._solvers.losses.functions import Loss
from ..._types import Array
from .curvature import Operator
from .earlier_loss import QuadraticLoss
from .moving import MovingFeatures

_MAX_STEPS = 30  # the squared loss with a full curvature takes one
_MAX_HALVINGS = 40  # of a step's length, in the line search
_TOLERANCE = 1e-8  # of the squared Newton decrement, relative to that of the first step


class ChunkLoss(NamedTuple):
    """The weighted loss of a chunk of rows, as a function of their scores."""

    features: MovingFeatures
    loss: Loss
    scores: Array  # before any move
    targets: Array
    weights: Array  # (rows, 1)

    @classmethod
    def of(cls, features: MovingFeatures, loss: Loss, scores: Array) -> "ChunkLoss":
        """Return the loss of the rows of `features`, which have these scores before any move."""
        targets = loss.targets(features.data.targets(slice(None)))
        weights = features.data.row_weights(slice(None))[:, None]
        return cls(features, loss, scores, targets, weights)

    def evaluate(self, scores: Array) -> tuple[float, Array]:
        """Return the weighted loss at these scores, and the rows' predicted means."""
        losses, means = self.loss.evaluate(scores, self.targets)
        return float(np.sum(self.weights * losses)), means

    def gradient(self, means: Array) -> Array:
        """Return the loss's gradient in the move, given the predicted means from `evaluate`."""
        return self.features.transposed_times(self.weights * (means - self.targets))


def best_move(
    chunk: ChunkLoss, earlier: QuadraticLoss, penalties: Array, pull: Array, precondition: Operator
) -> Array:
    """Return the Δ that minimises the new rows' loss, the earlier rows' and the penalty.

    That is ``Σ w loss(scores + φ Δ) + earlier.cost(Δ) + Σ penalties Δ² / 2 + pull · Δ``, where Δ,
    `penalties` and `pull` are (columns + 1, outputs). The method is nonlinear conjugate gradients,
    for which `precondition` applies roughly the inverse of the objective's curvature.
    """

    def evaluate(move: Array, product: Array, scores: Array) -> tuple[float, Array]:
        """Return the objective, and the new rows' predicted means."""
        loss, means = chunk.evaluate(scores)
        penalty = float(np.vdot(penalties * move / 2 + pull, move))
        return loss + earlier.cost(move, product) + penalty, means

    move, product, direction, last_gradient = np.zeros((4, *pull.shape))
    scores = chunk.scores
    objective, means = evaluate(move, product, scores)
    decrements: list[float] = []
    for _ in range(_MAX_STEPS):
        gradient = chunk.gradient(means) + earlier.gradient(move, product) + penalties * move + pull
        newton = precondition(gradient)
        decrements.append(float(np.vdot(newton, gradient)))
        if decrements[-1] <= _TOLERANCE * decrements[0]:
            break
        momentum = 0.0
        if len(decrements) > 1:  # by the formula of Polak and Ribière
            momentum = max(float(np.vdot(newton, gradient - last_gradient)) / decrements[-2], 0)
        direction = momentum * direction - newton
        last_gradient = gradient

        # Take the Newton step along the direction, and halve it while the objective would rise.
        change = chunk.features.times(direction)
        product_change = earlier.times(direction)
        resistance = earlier.curvatures(move, product) * product_change + penalties * direction
        loss_curvature = np.vdot(chunk.weights * change, chunk.loss.curvature_times(means, change))
        curvature = np.vdot(resistance, direction) + loss_curvature
        length = -np.vdot(gradient, direction) / max(curvature, 1e-300)
        for _ in range(_MAX_HALVINGS):
            trial = (
                move + length * direction,
                product + length * product_change,
                scores + length * change,
            )
            trial_objective, means = evaluate(*trial)
            if trial_objective <= objective:
                break
            length /= 2
        else:
            break
        move, product, scores = trial
        objective = trial_objective
    return move


def solve_linear(times: Operator, right_side: Array, precondition: Operator) -> Array:
    """Return the x for which ``times(x)`` is `right_side`, by conjugate gradients.

    `precondition` applies roughly the inverse of `times`.
    """
    shape, size = right_side.shape, right_side.size

    def flattened(operator: Operator) -> LinearOperator:
        """Return the operator as one on flat vectors, for SciPy."""
        return LinearOperator((size, size), lambda x: operator(x.reshape(shape)), dtype=float)

    x, _ = cg(
        flattened(times), right_side.ravel(), M=flattened(precondition), maxiter=_MAX_STEPS, atol=0
    )
    return x.reshape(shape)
