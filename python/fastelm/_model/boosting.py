"""Chooses threshold neurons: small trees are grown on the residual, and their splits are kept.

The trees' own values are thrown away, since the ridge weighs the rules afresh.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from .. import _cpu
from .._design.dataset import Dataset
from .._features.host_block import TOP_CODE
from .._features.rules import Rules
from .._input.sampling import row_numbers, runs, sample_rows
from .._input.targets import Labels
from .._types import Array

MOST_INPUTS = 16_384  # so that each has four of the 65,536 bins
_MOST_ROWS, _MOST_CELLS = 100_000, 1 << 24  # to grow on: with more, the rules hardly change
_BINNED_ROWS = 4096  # that place the thresholds
_TREES = 2  # in a round, on one residual: two threads' worth, at no cost in accuracy
_SPLITS = 15  # of a tree: from 11 to 39 do about as well
_GUIDES = 3  # as kGuides in csrc/features/trees.h
_ROW_SHARE, _INPUT_SHARE = 0.7, 0.7
_LEAST_LEAF, _PENALTY = 5.0, 3.0  # in typical rows
_RATE = 0.45  # of a round
_MOST_STEP = 1.5  # of a tree, in log-odds or deviations: Newton's step for a rare class can be huge
_PATIENCE = 8  # rounds with no gain on the judges
_SURPLUS = 3  # times the rules that are kept: those that gained least are dropped
# Error still falls beyond the most, but time grows with their square. Many outputs get twice that.
_ROWS_A_RULE, _LEAST_RULES, _MOST_RULES = 3, 128, 1792


class Forest(NamedTuple):
    rules: Rules | None  # None if nothing could be split
    unexplained: float  # the share of the judges' variance that the trees leave
    judges: Array
    scores: Array  # of the judges, as targets are coded


def grow_rules(data: Dataset, fill: Array, count: int | None, seed: int) -> Forest:
    """So many rules, or as many as help the rows that are held to judge. With no targets, the
    trees follow noise, which makes random rules."""
    rows, n_seen = _rows_to_use(data)
    host, random = data.backend.host, np.random.default_rng(seed)
    thresholds, bins = _binned(data, rows, n_seen, fill)
    grower, loss = _cpu.TreeGrower(bins), _Loss(data, rows, n_seen, random)
    most = _MOST_RULES * (2 if data.coding.width > _GUIDES else 1)
    wanted = count or min(max(n_seen // _ROWS_A_RULE, _LEAST_RULES), most)
    n_splits = min(_SPLITS, max(n_seen // 64, 3), wanted)
    splits, sizes, errors, found, best = [], [], [math.inf], 0, loss.judges_scores()
    for _ in range(4 * math.ceil(_SURPLUS * wanted / n_splits)):
        splits.append(np.empty((_TREES, 4 * n_splits), np.int32))
        sizes.append(np.zeros((_TREES, 3 * n_splits), np.float32))
        rate, slopes = loss.slopes()
        growth = (
            int(random.integers(2**63)),
            _ROW_SHARE,
            _INPUT_SHARE,
            min(_LEAST_LEAF, n_seen / 8),
            _PENALTY,
        )
        host.grow_trees(
            grower, (*growth, rate, _MOST_STEP), *slopes, loss.scores, splits[-1], sizes[-1]
        )
        found += int(np.count_nonzero(splits[-1][:, ::4] >= 0))
        errors.append(loss.unexplained())
        best = loss.judges_scores() if errors[-1] == min(errors) else best
        stalled = count is None and len(errors) - 1 - np.argmin(errors) >= _PATIENCE
        if stalled or found >= _SURPLUS * wanted:
            break
    trees = np.concatenate(splits).reshape(-1, n_splits, 4)
    rules = _rules(trees, np.concatenate(sizes), thresholds, fill, wanted) if found else None
    return Forest(rules, min(errors), rows[n_seen:], best)


class _Loss:
    """The squared loss of standardised targets, or the log loss of classes."""

    def __init__(
        self, data: Dataset, rows: Array, n_seen: int, random: np.random.Generator
    ) -> None:
        self._seen, self._judges, self._random = slice(n_seen), slice(n_seen, None), random
        self._classes = isinstance(data.coding, Labels)
        if len(data.y):
            targets, weights = data.coding.encode(data.y[rows]), data.row_weights(rows)
        else:
            targets, weights = random.standard_normal((len(rows), _GUIDES)), np.ones(len(rows))
        self._weights = (weights / weights.mean()).astype(np.float32)[:, None]
        self._exclusive = isinstance(data.coding, Labels) and not data.coding.multilabel
        self._exclusive &= targets.shape[1] > 1
        targets = (targets > 0) * 1.0 if self._classes else targets
        mean = np.average(targets[self._seen], 0, weights[self._seen])
        self._mean, self._units = mean, np.ones(len(mean))
        if self._classes:
            mean = mean.clip(0.5 / n_seen, 1 - 0.5 / n_seen)
            start = np.log(mean if self._exclusive else mean / (1 - mean))
        else:
            self._units = np.sqrt(np.average((targets - mean) ** 2, 0, weights)).clip(1e-150)
            targets, start = (targets - mean) / self._units, 0 * mean
        self._targets = targets.astype(np.float32)
        self.scores = np.tile(start.astype(np.float32), (len(rows), 1))
        self._guides = np.zeros((n_seen, _GUIDES + 1), np.float32)
        self._variance = self._mean_squares(self._predicted(self._judges)).sum()

    def slopes(self) -> tuple[float, tuple[Array, Array, Array]]:
        """A tree's rate, and its slopes, residuals and curvatures, where a typical row has 1."""
        predicted, weights = self._predicted(self._seen), self._weights[self._seen]
        residuals = (self._targets[self._seen] - predicted) * weights
        curvatures = weights * (
            predicted * (1 - predicted) + 1e-6 if self._classes else np.ones_like(predicted)
        )
        curvatures /= (unit := float(curvatures.mean()))
        outputs = residuals.shape[1]
        if outputs <= _GUIDES:
            self._guides[:, :outputs] = residuals
        else:
            mixing = np.linalg.qr(self._random.standard_normal((outputs, _GUIDES), np.float32))[0]
            self._guides[:, :-1] = residuals @ mixing
        self._guides[:, -1] = np.einsum("ik->i", curvatures) / outputs
        return _RATE / _TREES / unit, (self._guides, residuals, curvatures)

    def unexplained(self) -> float:
        return float(
            self._mean_squares(self._predicted(self._judges)).sum() / max(self._variance, 1e-30)
        )

    def judges_scores(self) -> Array:
        predicted = self._predicted(self._judges)
        return 2 * predicted - 1 if self._classes else predicted * self._units + self._mean

    def _predicted(self, rows: slice) -> Array:
        scores = self.scores[rows]
        return (
            softmax(scores, axis=1)
            if self._exclusive
            else expit(scores)
            if self._classes
            else scores
        )

    def _mean_squares(self, predicted: Array) -> Array:
        weights = self._weights[self._judges, 0]
        squares = np.einsum("i,ik->k", weights, (self._targets[self._judges] - predicted) ** 2)
        return squares / max(float(weights.sum()), 1e-30)


def _rows_to_use(data: Dataset) -> tuple[Array, int]:
    """Those that the trees see, then some judges; and how many the first are."""
    judges = np.zeros(0, int) if data.held is None else data.held
    cells = min(_MOST_CELLS, (data.resources.memory.given or math.inf) // 32)
    most = int(min(_MOST_ROWS, max(cells // (data.rows.size + 16 * data.coding.width), 256)))
    weights = data.unheld_weights if len(data.y) else None
    seen = row_numbers(sample_rows(data.rows.count, most, weights), data.rows.count)
    return np.append(seen, judges[sample_rows(len(judges), min(most, 4096))]), len(seen)


def _binned(data: Dataset, rows: Array, n_seen: int, fill: Array) -> tuple[list[Array], Array]:
    """Each input's thresholds, and a row of bins for each input."""

    def inputs(some: Array) -> Array:
        order = np.argsort(some)
        x = np.empty((data.rows.size, len(some)))
        x[:, order] = data.backend.to_host(data.rows.take(some[order])).T
        return np.where(np.isnan(x), fill[:, None], x)

    step = max(data.backend.piece_bytes // (32 * data.rows.size), 64)
    most = min(max(n_seen // 32, 16), 255, 65_536 // data.rows.size)
    thresholds = []
    for values in np.sort(inputs(rows[sample_rows(n_seen, min(_BINNED_ROWS, step))]), axis=1):
        distinct = np.unique(values[np.isfinite(values)])
        below = (
            distinct
            if len(distinct) <= most
            else np.unique(values[np.arange(1, most) * len(values) // most])
        )
        below = below[np.isfinite(below) & (below < distinct.max(initial=-np.inf))]
        thresholds.append(below / 2 + distinct[np.searchsorted(distinct, below) + 1] / 2)
    bins = np.empty((data.rows.size, len(rows)), np.uint8)
    for run in runs(len(rows), step):
        for own, edges, values in zip(bins, thresholds, inputs(rows[run]), strict=True):
            own[run] = values > edges[0] if len(edges) == 1 else np.searchsorted(edges, values)
    return thresholds, bins


def _rules(trees: Array, sizes: Array, thresholds: list[Array], fill: Array, count: int) -> Rules:
    """The splits that gained most, with their ancestors."""
    n_splits, (gains, left, right) = trees.shape[1], sizes.reshape(-1, 3).T.astype(np.float64)
    parents, worth = np.full(trees.shape[:2], -1, np.int32), gains.reshape(-1, n_splits).copy()
    for split in reversed(range(n_splits)):
        for side in (0, 1):
            (tree,) = np.nonzero(trees[:, split, 2 + side] >= 0)
            child = trees[tree, split, 2 + side]
            parents[tree, child] = 2 * (tree * n_splits + split) + side
            worth[tree, split] = np.maximum(worth[tree, split], worth[tree, child])
    inputs, bins = trees.reshape(-1, 4)[:, :2].T
    kept = np.zeros(len(inputs), bool)
    kept[np.argsort(-worth.ravel(), kind="stable")[:count]] = True
    kept &= inputs >= 0
    firsts = np.cumsum([0, *map(len, thresholds)])
    cuts = np.concatenate([*thresholds, [0]])[firsts[inputs.clip(0)] + bins]
    # A rule whose sides differed more is penalised less. Steps are powers of √2, as neurons' are.
    contrast = np.sqrt(gains * (left + right) / (left * right).clip(1e-30)).clip(1e-30)
    heights = 2 ** (np.round(np.log2(contrast / np.median(contrast[kept]))).clip(-6, 6) / 2)
    every = Rules(
        "int8", heights / TOP_CODE, fill, inputs.clip(0), cuts, parents.ravel(), right <= left
    )
    return every.subset(kept)
