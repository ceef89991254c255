"""Which rows validate a fit: for alpha, the number of stages, trials, calibration and intervals."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._input.sampling import SAMPLE_ROWS, row_numbers, sample_rows
from .._input.targets import Coding
from .._types import Array, Index
from .copies import find_copies
from .dataset import Dataset

FOLDS = 5  # a fifth of the rows is held out, as in five-fold cross-validation
_MAX_SCORES = 500_000  # validation rows times outputs: 4 MB
_MIN_VALIDATION_ROWS = 256  # however many the outputs are
_ENOUGH_GROUPS = 100  # to give a 90% quantile to 3%: up to a third are held out to get so many
_BLOCKS = 32  # their spread gives a standard error to an eighth
# The usual one standard error suits models with no penalty. On the tables of bench/results.md, half
# of one costs the small ones 2% of their error, and a quarter costs the whole nothing.
_STANDARD_ERRORS = 0.25


class ValidationRows(NamedTuple):
    """The rows that a fit is scored on, with factors on their weights that undo the sampling."""

    rows: Index
    counts: Array | float = 1.0  # how many rows each stands for, over those that a typical one does


class Split(NamedTuple):
    """A division of the rows for one fit: those that it leaves out, and those that score it."""

    left_out: Array  # the rows that a fit must not see
    validation_rows: ValidationRows  # those that score it


@dataclass(frozen=True, eq=False)
class OutOfSample:
    """Scores of some training rows by models that did not see them."""

    scores: Array
    targets: Array
    weights: Array
    rows: Index | None = None  # known only during a fit

    def error(self, coding: Coding) -> float:
        """Return the weighted mean loss, summed over classes.

        For real targets it is a geometric mean over the outputs, so that units do not matter.
        """
        errors = np.average(coding.losses(self.scores, self.targets), 0, self.weights)
        if coding.classifies:
            return max(float(errors.sum()), 1e-300)
        return float(np.exp(np.log(errors.clip(1e-300)).mean()))

    def clearly_beats(self, other: "OutOfSample", coding: Coding) -> bool:
        """Return whether its error on the same rows is lower by more than a standard error."""
        errors, other_errors = (
            block_sums(coding.losses(held.scores, held.targets), held.weights)
            for held in (self, other)
        )
        units = 1 if coding.classifies else other_errors.sum(axis=0).clip(1e-300)
        excess = ((other_errors - errors) / units).sum(axis=1)
        return not within_noise(excess, 0 * excess, standard_errors=1)

    def typical_error(self) -> float:
        """Return the mean absolute error, which a few far rows cannot decide.

        As in `error`, it is a geometric mean over the outputs.
        """
        errors = np.average(np.abs(self.scores - self.targets), 0, self.weights)
        return float(np.exp(np.log(errors.clip(1e-300)).mean()))

    def mean_squares(self) -> Array:
        """Return the weighted mean squared error of each output."""
        return self.weights @ (self.scores - self.targets) ** 2 / self.weights.sum()


@dataclass(frozen=True, eq=False)
class Holdout:
    """Chooses the validation rows of a dataset, and gives their out-of-sample scores.

    Rows are left out one at a time, by formula, or else all together, by a fit without them.
    """

    data: Dataset
    groups: Array | None = None  # rows with one number are left out together
    multiples: Array | None = None  # how many times its own weight leaves with each row
    population: float = 0  # how many rows these are a sample of, in a stream
    settled: Split | None = None  # a split that was made for more rows than these

    @classmethod
    def of(cls, data: Dataset, width: int) -> "Holdout":
        """Return the holdout for a model of `width` features, keeping groups or copies together."""
        if data.groups is not None or data.ordered or data.held is not None:
            return cls(data, data.groups)
        copies = find_copies(data.rows, data.y, width, data.backend.piece_bytes)
        return cls(data) if copies is None else cls(data, copies, np.bincount(copies)[copies])

    @property
    def leaves_one_out(self) -> bool:
        """Whether a row is new to a model that has seen all the others but its copies."""
        return self.data.groups is None and not self.data.ordered and self.data.held is None

    @property
    def distinct(self) -> float:
        """The number of different rows that have weight."""
        if self.population or self.multiples is None:
            return self.population or self.data.nonzero_weight_count
        return float(((self.data.row_weights(slice(None)) > 0) / self.multiples).sum())

    def sample(self, max_rows: int = SAMPLE_ROWS, *, rare: int | None = None) -> ValidationRows:
        """Return a sample of about `max_rows` validation rows.

        Up to `rare` of them, or by default a quarter, come from the data's strata.
        """
        max_rows = min(max_rows, max_validation_rows(self.data.coding.width))
        index = self.data.sample_index(max_rows)
        if not self.data.strata or (rare is None and self.data.nonzero_weight_count <= max_rows):
            return ValidationRows(index)
        ordinary = row_numbers(index, self.data.rows.count)
        n_rare = rare or max_rows // 4
        return _stratified(
            ordinary, self.data.nonzero_weight_count, self.data.strata, n_rare, thinning=1
        )

    def split(self) -> Split:
        """Return the rows to leave out together, and the validation rows among them.

        With too few rows to spare, none is left out, and the fit sees its validation rows.
        """
        data = self.data
        if self.settled:
            return self.settled
        if data.held is not None:
            return Split(data.held, self._sample_among(data.held))
        if self.groups is None and not data.ordered:
            return self._random_split()
        left_out, rows = self._whole_groups()
        if data.rows.views > 1:  # prediction sees an image and not its views, and it comes first
            rows = rows[np.unique(data.rows.originals(rows), return_index=True)[1]]
        return Split(left_out, self._sample_among(rows))

    def _random_split(self) -> Split:
        """Return a split of independent rows, with a fifth left out, up to the validation limit."""
        data = self.data
        max_rows = max_validation_rows(data.coding.width)
        count = min(_held_out_count(self.population or data.nonzero_weight_count), max_rows)
        rows = row_numbers(data.sample_index(count or 1), data.rows.count)
        validation_rows = ValidationRows(rows)
        if data.strata:  # half of each at most, so that the fit still knows such rows
            validation_rows = _stratified(
                np.asarray(rows), data.nonzero_weight_count, data.strata, max_rows // 4, thinning=2
            )
        left_out = np.asarray(validation_rows.rows)
        return Split(left_out if count else left_out[:0], validation_rows)

    def reserved(self) -> Dataset:
        """Return the data with `held` rows set aside, from which no feature may learn.

        They are a fifth of the rows, or if that is many, enough to have their share of the rare
        ones.
        """
        data = self.data
        if data.held is not None:
            return data
        if self.groups is None and not data.ordered:
            max_rows = max_validation_rows(data.coding.width) * FOLDS
            count = min(_held_out_count(data.nonzero_weight_count), max_rows)
            # With a seed of its own, or a trial's sample of as many rows would be these very ones.
            held = sample_rows(data.rows.count, count or 1, data.weights, seed=1)
            held = row_numbers(held, data.rows.count)[:count]
        else:
            held = self._whole_groups()[0]
        copies = self.groups if data.groups is None else None
        return replace(data, held=held, copies=copies) if len(held) else data

    def _sample_among(self, rows: Array) -> ValidationRows:
        """Return validation rows from among these: all of them, or a stratified sample."""
        max_rows = max_validation_rows(self.data.coding.width)
        if len(rows) <= max_rows and self.data.held is not None:
            return ValidationRows(rows)
        strata = [np.intersect1d(stratum, rows) for stratum in self.data.strata]
        ordinary = rows[sample_rows(len(rows), max_rows)]
        return _stratified(ordinary, len(rows), strata, max_rows // 4, thinning=1)

    def slack(self, index: Index, leverage: Array) -> Array:
        """Return ``1 - weight * leverage``, by which leaving a row out divides its residual.

        It is NaN for a row that is interpolated, where both are mere rounding. `leverage` is (rows,
        fits), for a weight of 1.
        """
        weights = self.data.row_weights(index)
        if self.multiples is not None:
            weights = weights * self.multiples[index]
        slack = 1 - weights[:, None] * leverage
        return np.where(slack > 1e-10, slack, np.nan)

    def out_of_sample(self, validation_rows: ValidationRows, scores: Array) -> OutOfSample:
        """Return the validation rows' scores, together with their targets and weights."""
        rows = validation_rows.rows
        weights = self.data.row_weights(rows) * validation_rows.counts
        return OutOfSample(scores, self.data.targets(rows), weights, rows)

    def left_out(
        self, validation_rows: ValidationRows, fitted: Array, leverage: Array
    ) -> OutOfSample:
        """Return leave-one-out scores, from the in-sample scores `fitted` and their leverage.

        An interpolated row scores 0: the model may be no good there.
        """
        held = self.out_of_sample(validation_rows, fitted)
        slack = self.slack(validation_rows.rows, leverage[:, None])
        scores = held.targets - (held.targets - fitted) / slack
        return replace(held, scores=np.where(np.isnan(scores), 0, scores))

    def _whole_groups(self) -> tuple[Array, Array]:
        """Return the rows of about a fifth of the groups, and the rows to validate on.

        They are the latest groups if order matters. The validation rows are those same rows, or all
        the rows if none can be spared.
        """
        rows = row_numbers(self.data.sample_index(self.data.rows.count), self.data.rows.count)
        if self.groups is None:
            left_out = rows[latest(self.data, rows, _held_out_count(len(rows)) / len(rows))]
            return left_out, left_out if len(left_out) else rows
        groups = self.groups[rows]
        sizes = np.bincount(groups)
        present = np.flatnonzero(sizes)
        held = np.zeros(len(sizes), bool)
        count = max(_held_out_count(len(present)), min(len(present) // 3, _ENOUGH_GROUPS))
        if self.data.ordered:
            times = np.bincount(groups, self.data.times_of(rows))[present] / sizes[present]
            held[present[np.argsort(-times)[:count]]] = True
        elif count:
            held[present[sample_rows(len(present), min(count, SAMPLE_ROWS))]] = True
        left_out = rows[held[groups]]
        return left_out, left_out.copy() if count else rows


def latest(data: Dataset, rows: Array, share: float) -> Array:
    """Return which rows are the latest, with about this share of the weight. Rows of one time stay
    together, and the earliest are never among them."""
    _, time_ranks = np.unique(data.times_of(rows), return_inverse=True)
    weights = np.bincount(time_ranks, data.row_weights(rows))
    if len(weights) == 1:
        return np.zeros(len(rows), bool)
    share_from_time = np.cumsum(weights[::-1])[::-1] / weights.sum()
    return time_ranks > np.argmin(np.abs(share_from_time[1:] - share))


def max_validation_rows(outputs: int) -> int:
    """Return the largest number of validation rows for a model with so many outputs."""
    return min(max(_MAX_SCORES // outputs, _MIN_VALIDATION_ROWS), SAMPLE_ROWS)


def block_sums(losses: Array, weights: Array) -> Array:
    """Return the weighted losses, (rows, ...), summed over runs of rows: (blocks, ...).

    Neighbouring validation rows may be alike, but long runs of them are close to independent.
    """
    weighted = losses * weights.reshape(-1, *[1] * (losses.ndim - 1))
    return np.add.reduceat(weighted, np.unique(np.arange(_BLOCKS) * len(losses) // _BLOCKS))


def within_noise(errors: Array, best: Array, standard_errors: float = _STANDARD_ERRORS) -> Array:
    """Return whether each column of `errors`, (blocks, choices), exceeds `best` only by chance."""
    excess = errors - best
    unit = np.abs(excess).max(axis=0, initial=1e-300)  # or the squares could overflow
    noise = standard_errors * np.sqrt(len(excess)) * (excess / unit).std(axis=0) * unit
    return excess.sum(axis=0) <= noise


def _held_out_count(count: float) -> int:
    """Return a fifth of `count`, rounded up, except that a single row is never held out."""
    return int(count + FOLDS - 2) // FOLDS


def _stratified(
    ordinary: Array, total: int, strata: list[Array], rare: int, thinning: int
) -> ValidationRows:
    """Return validation rows: the `ordinary` ones, with up to `rare` more from the strata.

    `ordinary` is a uniform sample of `total` rows. At most one in `thinning` of each stratum is
    taken. The counts make up for the higher chance of those.
    """
    parts, counts = [], []
    typical = total / len(ordinary)
    for stratum in strata:
        count = min(len(stratum) // thinning, max(rare // len(strata), 1))
        if count:
            parts.append(stratum[sample_rows(len(stratum), count)])
            counts.append(np.full(count, len(stratum) / count / typical))
            ordinary = np.setdiff1d(ordinary, stratum, assume_unique=True)
    index = np.concatenate([ordinary, *parts])
    order = np.argsort(index)
    return ValidationRows(index[order], np.concatenate([np.ones(len(ordinary)), *counts])[order])
