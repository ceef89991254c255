"""Finds the move that best suits a chunk of rows, under the model's own loss.

It minimises ``Σ w loss(scores + φ Δ) + Δᵀ prior(Δ) / 2 + pull · Δ`` over Δ, which is (columns + 1,
outputs), by preconditioned conjugate gradients.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ..._solvers.losses.functions import Loss
from ..._types import Array
from .curvature import Operator
from .moving import MovingFeatures

_MAX_STEPS = 30  # the squared loss with a full curvature takes one
_TOLERANCE = 1e-8  # of what the first step promised


class ChunkLoss(NamedTuple):
    features: MovingFeatures
    loss: Loss
    scores: Array  # before any move
    targets: Array
    weights: Array  # (rows, 1)

    @classmethod
    def of(cls, features: MovingFeatures, loss: Loss, scores: Array) -> "ChunkLoss":
        targets = loss.targets(features.data.targets(slice(None)))
        return cls(features, loss, scores, targets, features.data.row_weights(slice(None))[:, None])

    def evaluate(self, scores: Array) -> tuple[float, Array]:
        """Return the weighted loss at these scores, and the rows' means."""
        losses, means = self.loss.evaluate(scores, self.targets)
        return float(np.sum(self.weights * losses)), means

    def gradient(self, means: Array) -> Array:
        return self.features.transposed_times(self.weights * (means - self.targets))


def best_move(chunk: ChunkLoss, prior: Operator, pull: Array, solve: Operator) -> Array:
    """Return the minimiser. `solve` is roughly the inverse of the objective's curvature."""
    move, scores = np.zeros_like(pull), chunk.scores
    value, means = chunk.evaluate(scores)
    direction, last_gradient, promises = np.zeros_like(pull), np.zeros_like(pull), list[float]()
    for _ in range(_MAX_STEPS):
        gradient = chunk.gradient(means) + pull
        newton = solve(gradient)
        promises.append(float(np.vdot(newton, gradient)))
        if promises[-1] <= _TOLERANCE * promises[0]:
            break
        momentum = 0.0
        if len(promises) > 1:  # of Polak and Ribière
            momentum = max(float(np.vdot(newton, gradient - last_gradient)) / promises[-2], 0)
        direction, last_gradient = momentum * direction - newton, gradient

        change, resistance = chunk.features.times(direction), prior(direction)
        slope, stiffness = np.vdot(pull, direction), np.vdot(resistance, direction)
        bending = np.vdot(chunk.weights * change, chunk.loss.curvature_times(means, change))
        length = -np.vdot(gradient, direction) / max(stiffness + bending, 1e-300)
        for _ in range(40):
            reached, means = chunk.evaluate(scores + length * change)
            if reached + length * (slope + length * stiffness / 2) <= value:
                break
            length /= 2
        else:
            break
        move, pull = move + length * direction, pull + length * resistance
        scores, value = scores + length * change, reached
    return move


def solved(times: Operator, side: Array, solve: Operator) -> Array:
    """Return the x for which ``times(x)`` is `side`. `solve` is roughly its inverse."""

    def flattened(operator: Operator) -> LinearOperator:
        return LinearOperator(
            (side.size,) * 2, lambda x: operator(x.reshape(side.shape)), dtype=float
        )

    x, _ = cg(flattened(times), side.ravel(), M=flattened(solve), maxiter=_MAX_STEPS, atol=0)
    return x.reshape(side.shape)
