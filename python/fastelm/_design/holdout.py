"""Which rows judge a fit: for alpha, the number of stages, trials, calibration and intervals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._input.copies import find_copies
from .._input.sampling import SAMPLE_ROWS, row_numbers, sample_rows
from .._input.targets import Coding
from .._types import Array, Index
from .dataset import Dataset

FOLDS = 5  # a fifth of the rows is held out, as in five-fold cross-validation
_BLOCKS = 32  # their spread gives a standard error to an eighth
# The usual one standard error suits models with no penalty. On the tables of docs/accuracy.md, half
# of one costs the small ones 2% of their error, and a quarter costs the whole nothing.
_STANDARD_ERRORS = 0.25
_ROWS_A_FEATURE = 10  # with more, a model cannot memorise rows, and copies do not mislead


class Split(NamedTuple):
    left_out: Array  # the rows that a fit must not see
    judges: Array  # the rows that score it


@dataclass(frozen=True, eq=False)
class OutOfSample:
    """Scores of some training rows by models that did not see them."""

    scores: Array
    targets: Array
    weights: Array

    def error(self, coding: Coding) -> float:
        losses = coding.losses(self.scores, self.targets).sum(axis=1)
        return float(np.average(losses, weights=self.weights))

    def mean_squares(self) -> Array:
        """The squared error of each output."""
        return np.average((self.scores - self.targets) ** 2, axis=0, weights=self.weights)


@dataclass(frozen=True, eq=False)
class Holdout:
    """Rows are left out one at a time, by formula, or else all together, by a fit without them."""

    data: Dataset
    groups: Array | None = None  # rows with one number are left out together
    multiples: Array | None = None  # how many times its own weight leaves with each row
    population: float = 0  # how many rows these are a sample of, in a stream

    @classmethod
    def of(cls, data: Dataset, width: int) -> "Holdout":
        """For a model of `width` features."""
        if data.groups is not None or data.rows.count > _ROWS_A_FEATURE * width:
            return cls(data, data.groups)
        copies = find_copies(data.rows, data.y, data.backend.piece_bytes)
        return cls(data) if copies is None else cls(data, copies, np.bincount(copies)[copies])

    @property
    def leaves_one_out(self) -> bool:
        """Whether a row is new to a model that has seen all the others but its copies."""
        return self.data.groups is None

    @property
    def distinct(self) -> float:
        """How many different rows have weight."""
        counted = self.data.row_weights(slice(None)) > 0
        return self.population or float(
            (counted / (1 if self.multiples is None else self.multiples)).sum()
        )

    def sample(self, most: int) -> Index:
        """Rows to leave out one at a time."""
        return self.data.sample_index(most)

    def split(self) -> Split:
        """Rows to leave out together. With too few to spare, the judges are seen by the fit."""
        data = self.data
        rows = row_numbers(data.sample_index(data.rows.count), data.rows.count)
        _, leaders, group = np.unique(
            rows if self.groups is None else self.groups[rows], True, True
        )
        count = min(int(max(self.population, len(leaders)) + FOLDS - 2) // FOLDS, SAMPLE_ROWS)
        if not count:
            return Split(rows[:0], rows[sample_rows(len(rows), SAMPLE_ROWS)])
        held = np.zeros(len(leaders), bool)
        held[sample_rows(len(leaders), count)] = True
        left_out = rows[held[group]]
        # Prediction sees an image and not its views, and the image comes first.
        judges = np.sort(rows[leaders[held]]) if data.rows.views > 1 else left_out
        return Split(left_out, judges[sample_rows(len(judges), SAMPLE_ROWS)])

    def slack(self, index: Index, leverage: Array) -> Array:
        """What leaving a row out divides its residual by. NaN for a row that is interpolated,
        where both are mere rounding. `leverage` is (rows, fits), for a weight of 1."""
        weights = self.data.row_weights(index)
        weights = weights if self.multiples is None else weights * self.multiples[index]
        slack = 1 - weights[:, None] * leverage
        return np.where(slack > 1e-10, slack, np.nan)

    def judged(self, index: Index, scores: Array) -> OutOfSample:
        return OutOfSample(scores, self.data.targets(index), self.data.row_weights(index))

    def left_out(self, index: Index, fitted: Array, leverage: Array) -> OutOfSample:
        """From in-sample scores. An interpolated row scores 0: the model may be no good there."""
        held = self.judged(index, fitted)
        scores = held.targets - (held.targets - fitted) / self.slack(index, leverage[:, None])
        return OutOfSample(np.where(np.isnan(scores), 0, scores), held.targets, held.weights)


def block_sums(losses: Array, weights: Array) -> Array:
    """The weighted losses, (judges, ...), summed over runs of judges: (blocks, ...).

    Neighbouring judges may be alike, but long runs of them are close to independent.
    """
    weighted = losses * weights.reshape(-1, *[1] * (losses.ndim - 1))
    return np.add.reduceat(weighted, np.unique(np.arange(_BLOCKS) * len(losses) // _BLOCKS))


def within_noise(errors: Array, best: Array) -> Array:
    """Whether each column of `errors`, (blocks, choices), exceeds `best` by chance alone."""
    excess = errors - best[:, None]
    return excess.sum(axis=0) <= _STANDARD_ERRORS * np.sqrt(len(excess)) * excess.std(axis=0)
