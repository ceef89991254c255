"""The losses. Each has its canonical link, so a row's gradient is its mean less its target.

Trees take the same gradients and curvatures from csrc/math/loss.h.
"""

import math
from typing import ClassVar

import numpy as np
from scipy.special import expit, xlogy

from ..._design.holdout import OutOfSample
from ..._input.targets import PSEUDO_COUNT, Coding
from ..._types import Array

_MIN_MEAN_COUNT = 1e-9  # that an output which is always 0 is given
_MAX_LOG_MEAN = 200  # so that the sum of a wild step's losses is still finite
_MAX_LOG_STEP = 1.0  # of a logarithm: Newton's step for a rare class or count can be huge
_MAX_LOG_RATIO = 10  # of a count to the mean, so that one wild row cannot set the level
_MIN_CLASS_ERROR = 0.05  # of scores that are fitted to ±1: log-odds are then at most 40 times those


class Loss:
    """All that the solvers and the loop know of a loss. The defaults suit an identity link.

    Arrays are (rows, outputs), unless a method says otherwise.
    """

    name: ClassVar[str]  # its value of ``loss=``
    tasks: ClassVar[tuple[str, ...]]  # those for which a caller may ask for it
    link: ClassVar[int] = 0  # its number in csrc/math/loss.h, for trees
    max_curvature: ClassVar[float] = 1.0  # of one row, in any direction
    max_step: ClassVar[float] = math.inf  # by which one leaf of a tree may move a score
    is_for_counts: ClassVar[bool] = False  # whether y is read as `Counts`
    has_units: ClassVar[bool] = False  # whether it is scored in units of each target's deviation
    blend_offset: ClassVar[float] = 0.0  # lets a blend's weight on the constant move its level
    # The search for alpha starts this many steps below the alpha of the squared loss.
    first_alpha_step: ClassVar[int] = -1

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Return the losses and the means. Outputs that compete share one column of losses."""
        raise NotImplementedError

    def targets(self, coded: Array) -> Array:
        """Convert targets as the coding gives them into the values that the means should have."""
        return coded

    def scores(self, means: Array) -> Array:
        """Return the scores, (outputs,), that have these means."""
        return means

    def constant_scores(self, means: Array, n_rows: int) -> Array:
        """Return the scores, (outputs,), of a model that knows only the means of so many rows."""
        return self.scores(means)

    def curvature_times(self, means: Array, change: Array) -> Array:
        """Return the change in the means for a small change in the scores: the Hessian times it."""
        return self.curvatures(means) * change

    def curvatures(self, means: Array) -> Array:
        """Return the derivative of each mean by its own score: the Hessian's diagonal."""
        return np.ones_like(means)

    def scale_of_ridge(self, ridge: OutOfSample, constant: Array) -> tuple[Array, Array]:
        """Return the centre and slope, (outputs,), that turn a ridge's predictions into scores.

        The scores are then ``constant + (predictions - centre) * slope``.
        """
        return constant, np.ones(len(constant))

    def reported(self, losses: Array, n_outputs: int) -> float:
        """Return the one figure that people are shown for each problem's mean loss."""
        return float(2 * losses.sum() / n_outputs)


class SquaredLoss(Loss):
    """Half the squared error."""

    name: ClassVar[str] = "squared"
    tasks: ClassVar[tuple[str, ...]] = ("classification", "regression")
    has_units: ClassVar[bool] = True

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return (scores - targets) ** 2 / 2, scores

    def curvature_times(self, means: Array, change: Array) -> Array:
        return change


class SquaredHingeLoss(SquaredLoss):
    """The squared loss for targets of ±1, but none for a score that is past its target."""

    name: ClassVar[str] = "hinge"
    tasks: ClassVar[tuple[str, ...]] = ()  # only `loss="auto"` takes it

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        means = np.where(scores * targets > 1, targets, scores)
        return (means - targets) ** 2 / 2, means

    def curvature_times(self, means: Array, change: Array) -> Array:
        return change * self.curvatures(means)

    def curvatures(self, means: Array) -> Array:
        return (np.abs(means) != 1).astype(means.dtype)


class LogisticLoss(Loss):
    """The log loss of one yes-or-no question for each output."""

    name: ClassVar[str] = "log"
    tasks: ClassVar[tuple[str, ...]] = ("classification",)
    link: ClassVar[int] = 1
    max_curvature: ClassVar[float] = 0.5
    max_step: ClassVar[float] = _MAX_LOG_STEP
    first_alpha_step: ClassVar[int] = 1

    def targets(self, coded: Array) -> Array:
        return np.where(coded > 0, 1.0, 0.0)

    def scores(self, means: Array) -> Array:
        return np.log(means / (1 - means))

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return softplus - targets * scores, expit(scores)

    def constant_scores(self, means: Array, n_rows: int) -> Array:
        half_a_row = 0.5 / (n_rows + 1)
        return self.scores(means.clip(half_a_row, 1 - half_a_row))

    def curvatures(self, means: Array) -> Array:
        return means * (1 - means)

    def scale_of_ridge(self, ridge: OutOfSample, constant: Array) -> tuple[Array, Array]:
        """Return the centre and slope of linear discriminant analysis."""
        means = self.evaluate(constant[None], np.zeros((1, len(constant))))[1][0]
        shares = ridge.weights / ridge.weights.sum()
        errors = shares @ (ridge.scores - ridge.targets) ** 2
        error = max(errors.mean(), _MIN_CLASS_ERROR / len(means))
        return 2 * means - 1, np.full(len(means), 2 / error)

    def reported(self, losses: Array, n_outputs: int) -> float:
        return float(losses.sum())


class SoftmaxLoss(LogisticLoss):
    """The log loss of one choice among the outputs."""

    link: ClassVar[int] = 2

    def scores(self, means: Array) -> Array:
        return np.log(means) - np.log(means).mean()

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        shifted = scores - scores.max(axis=1, keepdims=True)
        odds = np.exp(shifted)
        totals = np.einsum("ik->i", odds)
        losses = np.log(totals) - np.einsum("ik,ik->i", shifted, targets)
        return losses[:, None], odds / totals[:, None]

    def curvature_times(self, means: Array, change: Array) -> Array:
        return means * (change - np.einsum("ik,ik->i", means, change)[:, None])


class PoissonLoss(Loss):
    """Half the Poisson deviance, of counts in units of their mean."""

    name: ClassVar[str] = "poisson"
    tasks: ClassVar[tuple[str, ...]] = ("regression",)
    link: ClassVar[int] = 3
    max_curvature: ClassVar[float] = 10.0  # a row's own mean, which is seldom more
    max_step: ClassVar[float] = _MAX_LOG_STEP
    is_for_counts: ClassVar[bool] = True
    blend_offset: ClassVar[float] = 1.0  # weights of logarithms move the mean count

    def targets(self, coded: Array) -> Array:
        return np.maximum(np.exp(coded) - PSEUDO_COUNT, 0)

    def scores(self, means: Array) -> Array:
        return np.log(np.maximum(means, _MIN_MEAN_COUNT))

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        means = np.exp(np.minimum(scores, _MAX_LOG_MEAN))
        deviances = means - targets + xlogy(targets, targets) - targets * scores
        return np.maximum(deviances, 0), means

    def curvatures(self, means: Array) -> Array:
        return means

    def scale_of_ridge(self, ridge: OutOfSample, constant: Array) -> tuple[Array, Array]:
        """Return the logarithm of the mean count that the ridge predicts, and a slope of 1."""
        shares = ridge.weights / ridge.weights.sum()
        counts = np.exp(ridge.scores.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))
        return np.log(shares @ counts), np.ones(len(constant))


LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (SquaredLoss, SquaredHingeLoss, LogisticLoss, PoissonLoss)
}


def names_for(task: str) -> tuple[str, ...]:
    """Return the names of the losses that a caller may ask for in this task."""
    return tuple(name for name, loss in LOSSES.items() if task in loss.tasks)


def loss_named(name: str, coding: Coding) -> Loss:
    """Return the loss of this name that suits the targets."""
    return SoftmaxLoss() if name == "log" and coding.outputs_compete else LOSSES[name]()
