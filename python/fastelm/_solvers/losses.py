"""The losses. Each has its canonical link, so a row's gradient is its mean less its target.

Trees take the same gradients and curvatures from csrc/math/loss.h.
"""

from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit

from .._input.targets import Coding, Labels
from .._types import Array


class Loss(Protocol):
    """All arrays are (rows, outputs), unless a method says otherwise."""

    name: ClassVar[str]  # its value of ``loss=``
    link: ClassVar[int]  # its number in csrc/math/loss.h, for trees

    def targets(self, coded: Array) -> Array:
        """Return what the means should be, for targets as the coding gives them."""

    def scores(self, means: Array) -> Array:
        """Return the scores, (outputs,), that have these means."""

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Return the losses and the means. Outputs that compete share one column of losses."""

    def curvature_times(self, means: Array, change: Array) -> Array:
        """Return how the means follow a small change in the scores."""


class SquaredLoss:
    """Half the squared error."""

    name: ClassVar[str] = "squared"
    link: ClassVar[int] = 0

    def targets(self, coded: Array) -> Array:
        return coded

    def scores(self, means: Array) -> Array:
        return means

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return (scores - targets) ** 2 / 2, scores

    def curvature_times(self, means: Array, change: Array) -> Array:
        return change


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

    def targets(self, coded: Array) -> Array:
        return np.where(coded > 0, 1.0, 0.0)

    def scores(self, means: Array) -> Array:
        return np.log(means / (1 - means))

    def evaluate(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return softplus - targets * scores, expit(scores)

    def curvature_times(self, means: Array, change: Array) -> Array:
        return means * (1 - means) * change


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


LOSSES = ("squared", "hinge", "log")


def loss_named(name: str, coding: Coding) -> Loss:
    """Return the loss of this name that suits the targets."""
    if name == "squared":
        return SquaredLoss()
    if name == "hinge":
        return SquaredHingeLoss()
    assert isinstance(coding, Labels)
    return LogisticLoss() if coding.multilabel or coding.width == 1 else SoftmaxLoss()
