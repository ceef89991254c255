"""y, and how it is coded as the columns that the ridge solve fits."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._backend import Backend
from .._onnx.graph import Tensor
from .._types import Array, DeviceArray
from .sampling import runs

PSEUDO_COUNT = 0.1  # of the mean count: with less, the zeros would decide a fit to the logarithms
_MIN_RELATIVE_COUNT = 1e-9  # to the mean count, that a bounded model predicts
_MAX_LOG_COUNT = 340  # beyond that of any target, and its exponential can still be squared
_MAX_TABULATED_CLASSES = 50  # whose rows of targets are looked up in a square table


@dataclass(frozen=True, eq=False)
class Labels:
    """Codes labels as a column of ±1 for each class or label, or one column for two classes."""

    classes: Array
    multilabel: bool

    classifies: ClassVar[bool] = True

    @property
    def outputs_compete(self) -> bool:
        """Return whether there are several outputs, of which each row has exactly one."""
        return not self.multilabel and self.width > 1

    @property
    def width(self) -> int:
        """Return the number of target columns."""
        return len(self.classes) if self.multilabel or len(self.classes) > 2 else 1

    def encode(self, y: Array) -> Array:
        """Return the ±1 targets of y, as (rows, width)."""
        if self.multilabel:
            return 2.0 * y - 1
        if self.width == 1:
            return np.where(y == self.classes[-1], 1.0, -1.0)[:, None]
        if self._numbered_targets is not None and y.dtype.kind in "iu":
            return self._numbered_targets.take(y.astype(np.intp, copy=False), axis=0)
        targets = np.full((len(y), self.width), -1.0)
        targets[np.arange(len(y)), np.searchsorted(self.classes, y)] = 1
        return targets

    def encode_on(self, backend: Backend, y: Array) -> DeviceArray:
        """Return the coded targets of y, as `encode` does, on the backend's device."""
        classes = self.classes
        if self.multilabel:
            return backend.xp.where(backend.to_device(y != 0), 1.0, -1.0)
        if y.dtype.kind not in "iu" or y.dtype != classes.dtype or not y.dtype.isnative:
            y, classes = np.searchsorted(classes, y), np.arange(len(classes))
        is_in_class = backend.to_device(y)[:, None] == backend.to_device(classes[-self.width :])
        return backend.xp.where(is_in_class, 1.0, -1.0)

    def sizes(self, y: Array) -> Array:
        """Return the number of rows that have each class or label."""
        if self.multilabel:
            return np.count_nonzero(y, axis=0)
        codes = (np.searchsorted(self.classes, y[run]) for run in runs(len(y), 1 << 16))
        return np.sum(
            [np.bincount(run_codes, minlength=len(self.classes)) for run_codes in codes], axis=0
        )

    def rows_of(self, y: Array, number: int) -> Array:
        """Return the indices of the rows that have the class or label at this position."""
        return np.flatnonzero(y[:, number] if self.multilabel else y == self.classes[number])

    def decode(self, scores: Array) -> Array:
        """Return the labels that scores of shape (rows, width) predict."""
        if self.multilabel:
            return (scores > 0).astype(self.classes.dtype)
        if self.width == 1:
            return self._first_and_last_class.take(scores[:, 0] > 0)
        return self.classes.take(scores.argmax(axis=1))

    def losses(self, scores: Array, targets: Array) -> Array:
        """Return the squared hinge loss of each score, capped at 4.

        A score is not wrong for being sure, nor worse for being wild.
        """
        return (1 - scores * targets).clip(0, 2) ** 2

    def union(self, other: "Coding") -> "Labels":
        """Return a coding with the classes of both, which is this one if `other` adds none.

        Raise ValueError if `other` codes another kind of y.
        """
        if (
            not isinstance(other, Labels)
            or other.multilabel != self.multilabel
            or (self.multilabel and other.width != self.width)
        ):
            raise ValueError("y does not have the shape that it had before")
        if len({labels.classes.dtype.kind in "fiub" for labels in (self, other)}) > 1:
            raise ValueError("y has text labels and numeric ones")
        classes = np.union1d(self.classes, other.classes)
        if len(classes) == len(self.classes):
            return self
        return Labels(classes, self.multilabel)

    def conversion_from(self, old: "Coding") -> tuple[Array, Array, Array]:
        """Return (columns, signs, constants) that convert targets in an older coding to this one.

        Each new column is ``sign * old column + constant``.
        """
        assert isinstance(old, Labels)
        classes = self.classes[-self.width :]
        was_seen = np.isin(classes, old.classes)
        # A new class was -1 in every old row.
        constants = np.where(was_seen, 0.0, -1.0)
        if old.width == 1:
            signs = np.where(classes == old.classes[-1], 1.0, -1.0)
            return np.zeros(self.width, int), signs * was_seen, constants
        columns = np.where(was_seen, np.searchsorted(old.classes, classes), 0)
        return columns, was_seen.astype(np.float64), constants

    def class_weights(self, totals: Array) -> Array:
        """Return the total weight of each class's rows, from the sums Σ w [y, 1]."""
        weights = (totals[:-1] + totals[-1]) / 2
        if self.width == len(self.classes):
            return weights
        return np.array([totals[-1] - weights[0], weights[0]])

    def present(self, totals: Array, declared: Array | None) -> "Labels":
        """Return the coding without the classes that have no weight and were not declared."""
        kept = self.class_weights(totals) > 1e-13 * totals[-1]
        if declared is not None:
            kept |= np.isin(self.classes, declared)
        return self if self.multilabel or kept.all() else Labels(self.classes[kept], False)

    @cached_property
    def _numbered_targets(self) -> Array | None:
        """Return each class's row of targets if the classes are a few numbers from 0, else None."""
        count = len(self.classes)
        are_numbered = self.classes.dtype.kind in "iu" and (self.classes == np.arange(count)).all()
        return 2 * np.eye(count) - 1 if are_numbered and count <= _MAX_TABULATED_CLASSES else None

    @cached_property
    def _first_and_last_class(self) -> Array:
        """Return the classes that a negative and a positive score predict, for a single column."""
        return self.classes[[0, -1]]


@dataclass(frozen=True, eq=False)
class Responses:
    """Codes real targets by subtracting a typical value, so that a large offset costs no digits."""

    shift: Array
    flat: bool  # y was one-dimensional

    classifies: ClassVar[bool] = False
    multilabel: ClassVar[bool] = False
    outputs_compete: ClassVar[bool] = False

    @property
    def width(self) -> int:
        """Return the number of target columns."""
        return len(self.shift)

    def encode(self, y: Array) -> Array:
        """Return the coded targets of y, as (rows, width)."""
        return y.reshape(len(y), -1) - self.shift

    def encode_on(self, backend: Backend, y: Array) -> DeviceArray:
        """Return the coded targets of y, as `encode` does, on the backend's device."""
        columns = np.asarray(y, np.float64).reshape(len(y), -1)
        return backend.to_device(columns) - backend.to_device(self.shift)

    def decode(self, scores: Array) -> Array:
        """Return the predictions for these scores, in the units and shape of y."""
        values = scores + self.shift
        return values[:, 0] if self.flat else values

    def losses(self, scores: Array, targets: Array) -> Array:
        """Return the squared errors, with each error capped at twice the targets' range.

        A wild row is predicted wildly by any model, and must not choose the model for the rest.
        """
        target_range = targets.max(axis=0).clip(0) - targets.min(axis=0).clip(max=0)
        return np.minimum((scores - targets) ** 2, (2 * target_range) ** 2)

    def errors(self, scores: Array, targets: Array) -> Array:
        """Return how far the coded targets lie above what the scores predict."""
        return targets - scores

    def with_errors(self, scores: Array, errors: Array) -> Array:
        """Return the scores that predict the targets which would have these errors."""
        return scores + errors

    def less(self, y: Array, offsets: Array) -> Array:
        """Return the y that is left to learn, if these offsets are to be added to the scores."""
        return y - offsets.reshape(y.shape)

    def score_range(self, ends: Array) -> Array:
        """Return the scores of the lowest and the highest prediction that is within these ends."""
        return self.encode(ends)

    def slopes(self, scores: Array) -> Array:
        """Return the slope of each prediction in its score."""
        return np.ones_like(scores)

    def decode_onnx(self, scores: Tensor) -> Tensor:
        """Return the predictions as a node of a graph, with a column for each output."""
        return scores + self.shift

    def union(self, other: "Coding") -> "Responses":
        """Return itself, or raise ValueError if the other codes another kind of y."""
        if not isinstance(other, Responses) or (other.width, other.flat) != (self.width, self.flat):
            raise ValueError("y does not have the shape that it had before")
        if type(other) is not type(self):
            raise ValueError("A fitted model cannot change to or from loss='poisson': fit it again")
        return self

    def conversion_from(self, old: "Coding") -> tuple[Array, Array, Array]:
        """Return (columns, signs, constants) that convert targets in an older coding to this one.

        Each new column is ``sign * old column + constant``.
        """
        assert isinstance(old, Responses)
        return np.arange(self.width), np.ones(self.width), old.shift - self.shift


@dataclass(frozen=True, eq=False)
class Counts(Responses):
    """Targets of 0 or more, whose scores are the logarithm of their mean, less `shift`.

    They are coded as logarithms too, so that a ridge on them is a good start for the Poisson loss.
    """

    def encode(self, y: Array) -> Array:
        # A row of no weight may hold anything.
        relative = np.maximum(y.reshape(len(y), -1), 0) * np.exp(-self.shift)
        return np.log(relative + PSEUDO_COUNT)

    def encode_on(self, backend: Backend, y: Array) -> DeviceArray:
        return backend.to_device(self.encode(y))

    def decode(self, scores: Array) -> Array:
        return np.exp(super().decode(scores).clip(max=_MAX_LOG_COUNT))

    def errors(self, scores: Array, targets: Array) -> Array:
        """Return Pearson's residuals, whose size varies less with the mean than a count's does."""
        means = _mean_counts(scores)
        return (np.exp(targets) - PSEUDO_COUNT - means) / np.sqrt(means)

    def with_errors(self, scores: Array, errors: Array) -> Array:
        means = _mean_counts(scores)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(means + errors * np.sqrt(means), 0))

    def less(self, y: Array, offsets: Array) -> Array:
        return y * np.exp(-offsets.reshape(y.shape))

    def score_range(self, ends: Array) -> Array:
        return np.log(np.maximum(ends * np.exp(-self.shift), _MIN_RELATIVE_COUNT))

    def slopes(self, scores: Array) -> Array:
        return np.exp(scores + self.shift)

    def decode_onnx(self, scores: Tensor) -> Tensor:
        return super().decode_onnx(scores).apply("Exp")

    def conversion_from(self, old: "Coding") -> tuple[Array, Array, Array]:
        assert isinstance(old, Counts)
        if not np.array_equal(old.shift, self.shift):
            raise ValueError("Models of counts merge only if they are copies of one fitted model")
        return super().conversion_from(old)


def _mean_counts(log_means: Array) -> Array:
    """Return the exponential of log means, which are first clipped so that it cannot overflow."""
    return np.exp(log_means.clip(-_MAX_LOG_COUNT, _MAX_LOG_COUNT))


Coding = Labels | Responses
