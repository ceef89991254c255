"""The losses. Each has its canonical link, so a row's gradient is its mean less its target.

Trees take the same gradients and curvatures from csrc/math/loss.h.
"""

from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit, xlogy

from .._input.targets import PSEUDO_COUNT, Coding, Labels
from .._types import Array

_MIN_MEAN_COUNT = 1e-9  # that an output which is always 0 is given
_MAX_LOG_MEAN = 200  # so that the sum of a wild step's losses is still finite


class Loss(Protocol):
    """All arrays are (rows, outputs), unless a method says otherwise."""

    name: ClassVar[str]  # its value of ``loss=``
    link: ClassVar[int]  # its number in csrc/math/loss.h, for trees
    max_curvature: ClassVar[float]  # of one row, in any direction

    def targets(self, coded: Array) -> Array:
        """Return what the means should be, for targets as the coding gives them."""

    def scores(self, means: Array) -> Array:
        """Return the scores, (outputs,), that have these means."""

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Return the losses and the means. Outputs that compete share one column of losses."""

    def curvature_times(self, means: Array, change: Array) -> Array:
        """Return how the means follow a small change in the scores."""

    def curvatures(self, means: Array) -> Array:
        """Return how each mean follows its own score."""


class SquaredLoss:
    """Half the squared error."""

    name: ClassVar[str] = "squared"
    link: ClassVar[int] = 0
    max_curvature: ClassVar[float] = 1.0

    def targets(self, coded: Array) -> Array:
        return coded

    def scores(self, means: Array) -> Array:
        return means

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return (scores - targets) ** 2 / 2, scores

    def curvature_times(self, means: Array, change: Array) -> Array:
        return change

    def curvatures(self, means: Array) -> Array:
        return self.curvature_times(means, np.ones_like(means))


class SquaredHingeLoss(SquaredLoss):
    """The squared loss for targets of ±1, but none for a score that is past its target."""

    name: ClassVar[str] = "hinge"

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        means = np.where(scores * targets > 1, targets, scores)
        return (means - targets) ** 2 / 2, means

    def curvature_times(self, means: Array, change: Array) -> Array:
        return change * (np.abs(means) != 1)


class LogisticLoss:
    """The log loss of one yes-or-no question for each output."""

    name: ClassVar[str] = "log"
    link: ClassVar[int] = 1
    max_curvature: ClassVar[float] = 0.5

    def targets(self, coded: Array) -> Array:
        return np.where(coded > 0, 1.0, 0.0)

    def scores(self, means: Array) -> Array:
        return np.log(means / (1 - means))

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return softplus - targets * scores, expit(scores)

    def curvature_times(self, means: Array, change: Array) -> Array:
        return self.curvatures(means) * change

    def curvatures(self, means: Array) -> Array:
        return means * (1 - means)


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


class PoissonLoss:
    """Half the Poisson deviance, of counts in units of their mean."""

    name: ClassVar[str] = "poisson"
    link: ClassVar[int] = 3
    max_curvature: ClassVar[float] = 10.0  # a row's own mean, which is seldom more

    def targets(self, coded: Array) -> Array:
        return np.maximum(np.exp(coded) - PSEUDO_COUNT, 0)

    def scores(self, means: Array) -> Array:
        return np.log(np.maximum(means, _MIN_MEAN_COUNT))

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        means = np.exp(np.minimum(scores, _MAX_LOG_MEAN))
        deviances = means - targets + xlogy(targets, targets) - targets * scores
        return np.maximum(deviances, 0), means

    def curvature_times(self, means: Array, change: Array) -> Array:
        return means * change

    def curvatures(self, means: Array) -> Array:
        return means


LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (SquaredLoss, SquaredHingeLoss, LogisticLoss, PoissonLoss)
}


def loss_named(name: str, coding: Coding) -> Loss:
    """Return the loss of this name that suits the targets."""
    classes_compete = isinstance(coding, Labels) and not coding.multilabel and coding.width > 1
    return SoftmaxLoss() if name == "log" and classes_compete else LOSSES[name]()
