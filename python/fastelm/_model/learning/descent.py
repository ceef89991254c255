"""Conjugate gradients for the move of a model's coefficients that best suits a chunk of rows.

A move Δ is (columns + 1, outputs), with the intercept last.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ..._solvers.losses.functions import Loss
from ..._types import Array
from .curvature import Operator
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


def best_move(chunk: ChunkLoss, prior: Operator, pull: Array, precondition: Operator) -> Array:
    """Return the Δ that minimises ``Σ w loss(scores + φ Δ) + Δᵀ prior(Δ) / 2 + pull · Δ``.

    Δ and `pull` are (columns + 1, outputs). The method is nonlinear conjugate gradients, for which
    `precondition` applies roughly the inverse of the objective's curvature.
    """
    move = np.zeros_like(pull)
    scores = chunk.scores
    loss, means = chunk.evaluate(scores)
    direction = np.zeros_like(pull)
    last_gradient = np.zeros_like(pull)
    decrements: list[float] = []
    for _ in range(_MAX_STEPS):
        gradient = chunk.gradient(means) + pull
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
        pull_change = prior(direction)
        prior_slope = np.vdot(pull, direction)
        prior_curvature = np.vdot(pull_change, direction)
        loss_curvature = np.vdot(chunk.weights * change, chunk.loss.curvature_times(means, change))
        length = -np.vdot(gradient, direction) / max(prior_curvature + loss_curvature, 1e-300)
        for _ in range(_MAX_HALVINGS):
            new_loss, means = chunk.evaluate(scores + length * change)
            if new_loss + length * (prior_slope + length * prior_curvature / 2) <= loss:
                break
            length /= 2
        else:
            break
        move = move + length * direction
        pull = pull + length * pull_change
        scores = scores + length * change
        loss = new_loss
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
