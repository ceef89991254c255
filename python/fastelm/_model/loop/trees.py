"""Stages of trees: each fits what its member's earlier trees still get wrong."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ... import _cpu
from ..._design.dataset import Dataset
from ..._features.blocks.forest import BIN, MAX_THRESHOLDS, UNUSED, Forest
from ..._features.drawing.sample import InputSample
from ..._features.scales.distinct import are_distinct_steps
from ..._input.sampling import runs, sample_rows
from ..._types import Array
from ..history import Stage
from ..preparing.workspace import Workspace
from .effort import Effort
from .validation import Folds, Scorer

_MAX_USEFUL_INPUTS = 2048  # with more, single inputs seldom say much
_MAX_OUTPUTS = 256  # a leaf has a value for each
_MAX_BYTES = 512 << 20  # for the rows that trees learn from: about a million of a hundred inputs
_MAX_VALUE_BYTES = 32 << 20  # of all the leaves, which matters only with hundreds of outputs
_MAX_DRAWN_CELLS = 1 << 21  # that choose one tree's splits: with more, it hardly changes
_THRESHOLD_ROWS = 8192  # 32 for each bin
_TREES_PER_STAGE = 8  # they take longer than scoring the stage does
_MAX_SPLITS = 31  # of a tree: 15 or 63 each cost some tables 2% of their error
_ROWS_PER_SPLIT = 8  # half are drawn, and a leaf needs two: so fewer rows cannot fill a tree
_INPUT_SHARE = 0.5  # of the inputs, that each leaf may choose from
_MIN_LEAF_ROWS = 2
_PENALTY_ROWS = 20  # the penalty on a leaf's value, in rows of typical curvature
# Noisy tables stop early, and want small steps. Those that go on long can take larger ones.
_RATE_GROWTH = 0.1  # of the first rate, for each stage
_MAX_RATE_FACTOR = 7  # times the first rate
_MAX_RATE = 0.35
_LOOKAHEAD_STAGES = 20  # over which the present pace is extrapolated
_MAX_USEFUL_LOSS_RATIO = 1.5  # to the ridge's loss: up to this, trees still add to a blend
_MIN_LOSS = 1e-6  # of the variance: an output that is fitted so well cannot drown the others


class Growth(NamedTuple):
    """The settings for growing a tree, as in csrc/trees/booster.h."""

    rate: float
    max_step: float
    row_share: float
    input_share: float = _INPUT_SHARE
    min_leaf_rows: float = _MIN_LEAF_ROWS
    penalty: float = _PENALTY_ROWS


class Trees(NamedTuple):
    """Grown trees, as arrays of (members, trees, ...), or (trees, ...) once members are joined."""

    splits: Array
    sizes: Array  # of each split: its gain, and the curvature that stayed and that moved
    values: Array


class Booster:
    """Some rows, binned once, and the scores that each member's trees give them so far."""

    def __init__(
        self,
        workspace: Workspace,
        rows: Array,
        targets: Array,
        weights: Array,
        constant: Array,
        link: int,
    ) -> None:
        """Bin the rows, and start every member's scores at `constant`.

        `weights` is (members, rows). A member learns nothing from a row of no weight.
        """
        data = workspace.data
        self.fill = workspace.sample.scaling.fill
        self._host = data.backend.host
        self.thresholds, bins = _bin(data, rows, workspace.sample)
        self.scores = np.tile(constant.astype(np.float32), (*weights.shape, 1))
        # Within these limits, float32 sums neither overflow nor slow down on subnormal numbers.
        relative = (weights / weights.max()).astype(np.float32)
        relative[(weights > 0) & (relative < 1e-9)] = 1e-9
        targets = np.ascontiguousarray(targets.clip(-1e6, 1e6), np.float32)
        seed = workspace.config.seed
        self._native = _cpu.Boosters(bins, link, targets, relative, self.scores, seed)

    def grow(self, growth: Growth, n_trees: int, n_splits: int, emphasis: Array) -> Trees:
        """Add so many trees to each member, and return them."""
        members, _, outputs = self.scores.shape
        trees = Trees(
            np.empty((members, n_trees, n_splits, 3), np.int32),
            np.empty((members, n_trees, n_splits, 3), np.float32),
            np.empty((members, n_trees, n_splits + 1, outputs), np.float32),
        )
        self._host.grow_trees(self._native, growth, emphasis.astype(np.float32), *trees)
        return trees


def max_rows(data: Dataset, members: int) -> int:
    """Return how many rows trees may learn from. It never depends on what memory is free."""
    budget = min(_MAX_BYTES, (data.resources.memory.given or math.inf) / 3)
    return max(int(budget // _row_bytes(data, members)), 256)


def _row_bytes(data: Dataset, members: int) -> int:
    """Return the bytes that growing trees takes for each row.

    They hold the bins and their entries, the targets, and each member's scores, slopes and lists.
    """
    outputs = data.coding.width
    return 3 * data.rows.size + 20 * outputs + 24 + members * (48 + 12 * outputs)


def suits_trees(data: Dataset) -> bool:
    """Return whether to try trees that the caller has not insisted on."""
    return data.rows.size <= _MAX_USEFUL_INPUTS and data.coding.width <= _MAX_OUTPUTS


class TreeBranch:
    """The average of a few members, each of which is scored on a fold that it never sees."""

    def __init__(
        self, folds: Folds, scorer: Scorer, effort: Effort, row_limit: float = math.inf
    ) -> None:
        self._row_limit = row_limit
        self._folds = folds
        self._scorer = scorer
        self._effort = effort
        # Once the stages are over, these are set if any of them helped.
        self.forest: Forest | None = None
        self.scores: Array | None = None  # of the validation rows

    def stages(
        self, workspace: Workspace, ridge_losses: Array, has_time: Callable[[], bool]
    ) -> Iterator[Stage]:
        """Grow trees, and yield each stage, until no output has made progress for a while.

        Progress that is too slow ever to come near `ridge_losses` does not count.
        """
        if not suits_trees(workspace.data) or not has_time():
            return
        scorer, effort = self._scorer, self._effort
        booster, scored = self._start(workspace)
        members, n_rows, outputs = booster.scores.shape
        n_cells = n_rows * math.prod(workspace.data.rows.encoding.shape)
        n_splits = min(_MAX_SPLITS, max(n_rows // _ROWS_PER_SPLIT, 1))
        tree_bytes = 4 * members * outputs * _MAX_SPLITS
        max_trees = min(effort.max_trees, _MAX_VALUE_BYTES // tree_bytes)

        grown: list[Trees] = []
        best_scores = booster.scores[scored].astype(np.float64)
        # Each problem keeps the stages up to its own lowest loss.
        best_losses = to_beat = scorer.losses(best_scores)
        n_kept, n_idle = np.zeros((2, len(best_losses)), int)
        while n_idle.min() < effort.patience and len(grown) * _TREES_PER_STAGE < max_trees:
            # An output counts in units of its own error, until it has stopped improving.
            emphasis = np.where(n_idle < effort.patience, best_losses.clip(_MIN_LOSS) ** -0.5, 0)
            growth = self._growth(len(grown), n_cells)
            grown.append(
                booster.grow(growth, _TREES_PER_STAGE, n_splits, emphasis * np.ones(outputs))
            )
            scores = booster.scores[scored].astype(np.float64)
            losses = scorer.losses(scores)

            projected = losses * np.minimum(losses / best_losses, 1) ** _LOOKAHEAD_STAGES
            in_reach = projected < _MAX_USEFUL_LOSS_RATIO * ridge_losses
            progress = in_reach & (losses < (1 - effort.min_gain) * to_beat)
            to_beat = np.where(progress, losses, to_beat)
            n_idle = np.where(progress, 0, n_idle + 1)
            n_kept[losses < best_losses] = len(grown)
            best_scores = np.where(losses < best_losses, scores, best_scores)
            best_losses = np.minimum(losses, best_losses)
            yield Stage(f"{len(grown) * _TREES_PER_STAGE * members:,} trees", losses)
            if not has_time():
                break
        if n_kept.any():
            self.forest = _average(booster, grown, n_kept, last_alone=workspace.data.ordered)
        self.scores = best_scores if self.forest else None

    def _start(self, workspace: Workspace) -> tuple[Booster, tuple[Array, Array]]:
        """Return the booster, and the member and position of each validation row's scores."""
        data, folds, scorer = workspace.data, self._folds, self._scorer
        # The latest rows must be learned too, so one member sees them, and stops with the others.
        members = folds.count + 1 if data.ordered else folds.count
        rows = folds.with_sample(data, int(min(max_rows(data, members), self._row_limit)))
        data.resources.memory.require(len(rows) * _row_bytes(data, members), "Growing trees")
        sees = folds.are_seen(rows, np.arange(members)[:, None])
        targets = scorer.loss.targets(data.targets(rows)) / scorer.units
        weights = sees * data.row_weights(rows)
        booster = Booster(workspace, rows, targets, weights, scorer.constant, scorer.loss.link)
        return booster, (folds.of_rows[folds.scored], np.searchsorted(rows, folds.scored))

    def _growth(self, stage: int, n_cells: int) -> Growth:
        """Return the settings for a stage's trees. The rate rises from stage to stage."""
        rate = self._effort.first_rate * min(1 + _RATE_GROWTH * stage, _MAX_RATE_FACTOR)
        max_step = self._scorer.loss.max_step
        row_share = min(self._effort.row_share, _MAX_DRAWN_CELLS / n_cells)
        return Growth(min(rate, _MAX_RATE), max_step, row_share)


def _average(
    booster: Booster, grown: list[Trees], kept: Array, *, last_alone: bool
) -> Forest | None:
    """Return the members' average over the stages that each problem `kept`, or None if no tree
    has a split."""
    members = slice(-1, None) if last_alone else slice(None)
    splits = np.concatenate([trees.splits[members] for trees in grown[: kept.max()]], axis=1)
    values = np.concatenate([trees.values[members] for trees in grown[: kept.max()]], axis=1)
    if (splits[..., BIN] == UNUSED).all():
        return None
    is_kept = np.arange(values.shape[1])[:, None, None] < kept * _TREES_PER_STAGE
    values *= is_kept / np.float32(len(values))
    splits, values = (part.reshape(-1, *part.shape[2:]) for part in (splits, values))
    return Forest.of(booster.fill, booster.thresholds, splits, values)


def _bin(data: Dataset, rows: Array, sample: InputSample) -> tuple[Array, Array]:
    """Return each input's thresholds, and the bins of these rising rows as (inputs, rows)."""
    host, n_inputs, fill = data.backend.host, data.rows.size, sample.scaling.fill

    def inputs(index: Array) -> Array:
        """Return the inputs of some rising rows, on the host and with their gaps filled."""
        is_a_run = index[-1] - index[0] == len(index) - 1
        x = host.to_host(data.rows.take(slice(index[0], index[-1] + 1) if is_a_run else index))
        gaps = np.isnan(x)
        return np.where(gaps, fill, x) if gaps.any() else x

    tile_rows = max(data.backend.piece_bytes // (32 * n_inputs), 64)
    sampled = inputs(rows[sample_rows(len(rows), min(_THRESHOLD_ROWS, tile_rows))])
    # With the ends of all the rows, so that a flag which a sample misses still gets its threshold.
    thresholds = _thresholds(np.vstack([sampled, sample.columns.low, sample.columns.high]))
    bins = np.empty((n_inputs, len(rows)), np.uint8)
    for run in runs(len(rows), tile_rows):
        host.bin_rows(inputs(rows[run]), thresholds, bins[:, run])
    return thresholds, bins


def _thresholds(x: Array) -> Array:
    """Return thresholds midway between an input's values, or with many, at its quantiles."""
    n_rows, n_inputs = x.shape
    quantiles = np.arange(1, MAX_THRESHOLDS + 1) * n_rows // (MAX_THRESHOLDS + 1)
    thresholds = np.full((n_inputs, MAX_THRESHOLDS), np.inf)
    low, high = x.min(axis=0).astype(np.float64), x.max(axis=0).astype(np.float64)
    two_valued = ((x == low) | (x == high)).all(axis=0)  # these need no sorting
    varies = are_distinct_steps(np.column_stack([low, high]))[:, 0]
    thresholds[:, 0] = np.where(varies, low / 2 + high / 2, np.inf)
    others = np.flatnonzero(~two_valued)
    for j, values in zip(others, np.sort(x.T[others].astype(np.float64), axis=1), strict=True):
        steps = np.flatnonzero(are_distinct_steps(values))
        if len(steps) > MAX_THRESHOLDS:
            steps = steps[np.unique(np.searchsorted(steps, quantiles).clip(max=len(steps) - 1))]
        # Not quite midway, where an unsampled value of a lattice would lie.
        thresholds[j] = np.inf
        thresholds[j, : len(steps)] = 0.499 * values[steps] + 0.501 * values[steps + 1]
    return thresholds
