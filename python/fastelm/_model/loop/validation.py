"""The validation rows of a fit, and the loss by which every stage is scored on them."""

from dataclasses import dataclass, replace

import numpy as np

from ..._design.dataset import Dataset
from ..._design.holdout import (
    Holdout,
    OutOfSample,
    Split,
    ValidationRows,
    latest,
    max_validation_rows,
)
from ..._input.sampling import row_numbers, sample_rows
from ..._input.targets import Labels
from ..._solvers.losses.functions import Loss, loss_named
from ..._types import Array
from ..bounds import extended

_FOLDS = 4  # of a cross-validation
_VERY_FEW_ROWS = 300  # fewer rows get twice as many folds, since they miss a quarter most
# With fewer independent rows or groups, a fifth of them gives a loss to worse than a tenth.
_MIN_ROWS_TO_SPLIT = 1500
_MIN_GROUPS_TO_SPLIT = 500
_MIN_EXCEPTIONS_TO_SPLIT = 50  # a fifth of so many is ten
_MAX_ROWS_FOR_MEANS = 1 << 16  # that give the targets' mean and deviation
_SHARES_AFTER_CUT_OFFS = (0.45, 0.3, 0.15)  # of rows in time order, where they are few
# Neighbours in time share their errors, so it takes far more of them to make one split enough.
_MIN_ROWS_FOR_ONE_CUT_OFF = 20_000
NEVER_HELD = -1  # the fold of a row that is never held out


@dataclass(frozen=True, eq=False)
class Folds:
    """Which rows are held out. Copies, and rows of one group, are always in one fold."""

    of_rows: Array  # each row's fold, or NEVER_HELD
    count: int
    crossed: bool  # whether each fold has a fit of its own
    scored: Array  # the validation rows: those held out, or a sample of them
    multiples: Array  # how many rows each of them stands for
    in_time: bool = False  # whether a fold's fit sees only the rows before it

    def are_seen(self, rows: Array, fold: Array | int) -> Array:
        """Return whether the fit that is scored on a fold may learn from these rows."""
        return self.of_rows[rows] < fold if self.in_time else self.of_rows[rows] != fold

    def ridge_splits(self, rows: Array) -> list[Split]:
        """Return the folds among some rising `rows`, which include all the validation rows.

        Unless they are crossed, they are held out together, so that the fit has seen none of them.
        """
        folds = self.of_rows[rows]
        positions = np.searchsorted(rows, self.scored)
        if not self.crossed:
            left_out = np.flatnonzero(folds != NEVER_HELD)
            return [Split(left_out, ValidationRows(positions, self.multiples))]
        splits = []
        for fold in range(self.count):
            in_fold = folds[positions] == fold
            if in_fold.any():
                left_out = np.flatnonzero(~self.are_seen(rows, fold))
                validation_rows = ValidationRows(positions[in_fold], self.multiples[in_fold])
                splits.append(Split(left_out, validation_rows))
        return splits

    def of_views(self, views: int) -> "Folds":
        """Return the folds of all the images' views. Only the images themselves are scored."""
        return replace(self, of_rows=self.of_rows.repeat(views), scored=views * self.scored)

    def only_scored(self, data: Dataset) -> "Folds":
        """Return folds that let go of the held rows which have nothing to do with a scored one."""
        units = data.groups if data.groups is not None else data.copies
        if data.ordered:
            return self
        units = np.arange(data.rows.count) if units is None else units
        is_needed = np.isin(units, units[self.scored])
        return replace(self, of_rows=np.where(is_needed, self.of_rows, NEVER_HELD))

    def with_sample(self, data: Dataset, max_rows: int) -> Array:
        """Return the validation rows and at most `max_rows` others, in rising order."""
        is_taken = np.zeros(data.rows.count, bool)
        is_taken[data.sample_index(max_rows)] = is_taken[self.scored] = True
        return np.flatnonzero(is_taken)


def choose_folds(data: Dataset, count: int, *, may_cross: bool) -> tuple[Dataset, Folds | None]:
    """Return the data with its held rows marked, and `count` folds of those. Few rows or groups
    are cross-validated instead. The folds are None if no row can be spared."""
    holdout = Holdout.of(data, data.rows.count)
    if holdout.multiples is not None:
        data = replace(data, copies=holdout.groups)
    units = data.groups if data.groups is not None else data.copies
    weighted_rows = row_numbers(data.sample_index(data.rows.count), data.rows.count)
    n_units = (
        len(weighted_rows) if units is None else np.count_nonzero(np.bincount(units[weighted_rows]))
    )
    min_units = _MIN_ROWS_TO_SPLIT if data.groups is None else _MIN_GROUPS_TO_SPLIT
    has_few_rows = (
        n_units < min_units or len(weighted_rows) < _MIN_ROWS_TO_SPLIT or _has_few_exceptions(data)
    )
    crossed = may_cross and has_few_rows and data.held is None
    is_short = (
        data.ordered and data.groups is None and len(weighted_rows) < _MIN_ROWS_FOR_ONE_CUT_OFF
    )
    if is_short and may_cross and data.held is None:
        return data, _several_cut_offs(data, weighted_rows)
    crossed = crossed and not data.ordered
    if crossed:
        held = weighted_rows
        min_folds = 2 * _FOLDS if len(weighted_rows) < _VERY_FEW_ROWS else _FOLDS
        count = max(count, min_folds)
        scored = holdout.sample()
    else:
        data = _without_wild_targets(holdout.reserved())
        held, scored = Holdout.of(data, 0).split()
    if n_units < 2 or not len(held):
        return data, None
    of_rows = np.full(data.rows.count, NEVER_HELD, np.int8)
    of_rows[held] = 0 if data.ordered else _deal(data, held, units, count)
    rows = row_numbers(scored.rows, data.rows.count)
    multiples = scored.counts * np.ones(len(rows))
    return data, Folds(of_rows, int(of_rows.max()) + 1, crossed, rows, multiples, data.ordered)


def _several_cut_offs(data: Dataset, rows: Array) -> Folds | None:
    """Return folds of the later rows, in time order, or None if all have one time."""
    parts = [rows[latest(data, rows, share)] for share in _SHARES_AFTER_CUT_OFFS]
    of_rows = np.full(data.rows.count, NEVER_HELD, np.int8)
    distinct_parts = {len(part): part for part in parts}
    for part in distinct_parts.values():
        of_rows[part] += 1
    held = np.flatnonzero(of_rows != NEVER_HELD)
    if not len(held):
        return None
    scored = held[sample_rows(len(held), max_validation_rows(data.coding.width))]
    return Folds(of_rows, int(of_rows.max()) + 1, True, scored, np.ones(len(scored)), True)


def _has_few_exceptions(data: Dataset) -> bool:
    """Return whether so few rows lie outside the commonest class that a fifth may have none."""
    if not isinstance(data.coding, Labels) or data.coding.multilabel:
        return False
    return data.rows.count - data.coding.sizes(data.y).max() < _MIN_EXCEPTIONS_TO_SPLIT


def _without_wild_targets(data: Dataset) -> Dataset:
    """Return the data with no held row whose target lies far beyond those of the other rows. No
    stage could predict it, so it would decide their losses at random; and then the last solve
    would meet it with an alpha that was chosen without it."""
    is_free = data.groups is None and not data.ordered
    if data.coding.classifies or data.held is None or not is_free:
        return data
    y = data.y.reshape(len(data.y), -1)
    training_targets = y[data.unheld_weights > 0]
    low, high = extended(
        np.array([training_targets.min(axis=0), training_targets.max(axis=0)], np.float64)
    )
    is_wild = ((y[data.held] < low) | (y[data.held] > high)).any(axis=1)
    return data if is_wild.all() else replace(data, held=data.held[~is_wild])


def _deal(data: Dataset, rows: Array, units: Array | None, count: int) -> Array:
    """Return a fold for each row, the same for all the rows of one unit.

    They are dealt in the order of the first target, so that each fold gets its share of every class
    and of the largest values.
    """
    if units is None:
        first, unit_of_row = np.arange(len(rows)), np.arange(len(rows))
    else:
        _, first, unit_of_row = np.unique(units[rows], return_index=True, return_inverse=True)
    keys = data.y[rows[first]].reshape(len(first), -1)[:, 0]
    folds = np.empty(len(first), int)
    folds[np.argsort(keys, kind="stable")] = np.arange(len(first)) % count
    return folds[unit_of_row]


@dataclass(frozen=True, eq=False)
class Scorer:
    """Computes the loss of scores on the validation rows.

    Scores are (validation rows, outputs), in units of each real target's deviation.
    """

    loss: Loss
    truth: OutOfSample  # the validation rows' coded targets and weights
    units: Array
    constant: Array  # the scores of a model that knows only the mean
    separate: bool  # whether each output is a problem of its own, as real targets are
    targets: Array
    shares: Array  # the weights, scaled to sum to 1

    @classmethod
    def of(cls, data: Dataset, folds: Folds, loss_name: str) -> "Scorer":
        """Return the scorer for the validation rows of these folds.

        Classes are scored by the log loss, unless `loss_name` is "squared".
        """
        has_several_classes = isinstance(data.coding, Labels) and len(data.coding.classes) > 1
        if data.coding.classifies:
            loss_name = "log" if has_several_classes and loss_name != "squared" else "squared"
        loss = loss_named("squared" if loss_name == "auto" else loss_name, data.coding)
        truth = Holdout(data).out_of_sample(
            ValidationRows(folds.scored, folds.multiples), np.empty(0)
        )
        training_weights = data.row_weights(slice(None)) if folds.crossed else data.unheld_weights
        max_rows = min(_MAX_ROWS_FOR_MEANS, 8 * max_validation_rows(data.coding.width))
        rows = sample_rows(data.rows.count, max_rows, training_weights)
        targets, weights = loss.targets(data.targets(rows)), training_weights[rows]
        mean = np.average(targets, 0, weights)
        units = np.ones(data.coding.width)
        separate = not data.coding.classifies
        if separate and loss.has_units:
            reach = np.abs(targets - mean).max(axis=0).clip(1e-150)  # or squares may underflow
            units = reach * np.average(((targets - mean) / reach) ** 2, 0, weights) ** 0.5
            units = np.where(units > 0, units, 1)
        constant = loss.constant_scores(mean / units, len(targets))
        shares = truth.weights / truth.weights.sum()
        scaled = loss.targets(truth.targets) / units
        return cls(loss, truth, units, constant, separate, scaled, shares)

    @property
    def problems(self) -> list[slice]:
        """The outputs of each problem: one for each real target, or one for all the classes."""
        if self.separate:
            return [slice(k, k + 1) for k in range(len(self.units))]
        return [slice(None)]

    @property
    def floor(self) -> float:
        """The amount added to every loss: for classes half a mistake, so that less is no gain."""
        return 1e-300 if self.separate else 0.5 / len(self.shares)

    def losses(self, scores: Array) -> Array:
        """Return the mean loss of each problem."""
        losses = self.shares @ self.loss.evaluate(scores, self.targets)[0]
        return (losses if self.separate else losses.sum(keepdims=True)) + self.floor

    def overall(self, losses: Array) -> float:
        """Return the geometric mean over the problems, in which no output's units decide."""
        return float(np.exp(np.log(losses).mean()))

    def reported_loss(self, losses: Array) -> float:
        """Return the log loss, the Poisson deviance, or the mean squared error in y's units."""
        losses = losses - self.floor
        in_units_of_y = losses * self.units**2 if self.separate else losses
        return self.loss.reported(in_units_of_y, self.units.size)
