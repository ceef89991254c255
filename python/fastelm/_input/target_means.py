"""Target means, which let a column of many categories in as a few inputs.

A training row never sees a mean that its own target went into, and no row sees those of the judges.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import Array, Index
from .encoding import Encoding, Folds
from .rows import Rows
from .sampling import runs
from .tables.columns import Category, Text

_FOLDS = 10  # a row's means then come from nine tenths of the rows that a new row's do
_MAX_MEANS = 6  # inputs for a column: of more outputs, the leading principal components
_MAX_TEXT_SCORES = 32  # the same for a column of text, which can tell far more classes apart
_STANDARD_ERRORS = 2  # of the levels' sum of squares: noise passes one time in forty
_INDICATORS = 16  # that the commonest levels keep beside their means
_MIN_LEVELS = 65  # fewer all have indicators

# From texts, targets, weights and folds, to a fitted column and each row's out-of-fold scores.
TextScorer = Callable[[list[str], Array, Array, Array], tuple[Text, Array]]


def wide_columns(encoding: Encoding) -> list[int]:
    return [
        j
        for j, column in enumerate(encoding.columns)
        if isinstance(column, Category) and len(column.levels) >= _MIN_LEVELS and not column.means
    ]


def with_target_means(
    rows: Rows,
    targets_of: Callable[[Index], Array],
    weights: Array,
    groups: Array | None,
    validation_rows: Array,
    score_texts: TextScorer,
) -> Rows:
    """Return the rows with target means for their wide categories, and scores for their text."""
    columns, wide = list(rows.encoding.columns), wide_columns(rows.encoding)
    units = np.arange(rows.count) if groups is None else groups
    folds = np.random.default_rng(0).integers(_FOLDS, size=units.max() + 1, dtype=np.int8)[units]
    folds[validation_rows] = _FOLDS
    weights = weights / weights[weights > 0].mean()

    text_scores = {}
    for j in rows.encoding.text_columns:
        texts = [rows.source.texts.get(value, "") for value in rows.column(j).tolist()]
        # Half as many folds, since each takes a fit. The validation rows are in none.
        halved = np.where(folds < _FOLDS, folds // 2, -1)
        targets = _components(targets_of, rows.count, _MAX_TEXT_SCORES)
        columns[j], text_scores[j] = score_texts(texts, targets, weights, halved)

    targets = _components(targets_of, rows.count, _MAX_MEANS)
    codes = np.nan_to_num(rows.source.read_columns(wide), copy=False, nan=-1).astype(np.int32)
    tables = {}
    for j, own in zip(wide, codes, strict=True):
        column = columns[j]
        assert isinstance(column, Category)
        means, tables[j] = _means(own, len(column.levels) + 1, targets, weights, folds)
        shown = min(column.shown, _INDICATORS)
        columns[j] = replace(column, shown=shown, means=tuple(map(tuple, means.T.tolist())))
    return rows.with_encoding(
        replace(rows.encoding, columns=tuple(columns)), Folds(folds, tables, text_scores)
    )


def _components(targets_of: Callable[[Index], Array], count: int, most: int) -> Array:
    """Return the targets, or if they are too many, their leading principal components."""
    some = targets_of(slice(0, count, max(count // 2048, 1)))
    if some.shape[1] <= most:
        return targets_of(slice(None))
    axes = np.linalg.svd(some - some.mean(axis=0), full_matrices=False)[2][:most]
    return np.concatenate([targets_of(run) @ axes.T for run in runs(count, 2048)])


def _means(
    codes: Array, size: int, targets: Array, weights: Array, folds: Array
) -> tuple[Array, Array]:
    """Return each level's means and then its size: from all the rows, as (levels, outputs + 1);
    and for each fold, with a last level for gaps."""
    weights, cells = weights * (codes >= 0), folds.astype(int) * size + codes.clip(0)
    seen = weights * (folds < _FOLDS)
    centred = targets - np.average(targets, 0, seen + 1e-300)
    totals = np.bincount(cells, weights, (_FOLDS + 1) * size).reshape(-1, size, 1)
    sums = [np.bincount(cells, weights * each, totals.size) for each in centred.T]
    by_fold = np.stack(sums, axis=1).reshape(_FOLDS + 1, size, -1)
    level_totals, level_sums = totals[:-1].sum(axis=0), by_fold[:-1].sum(axis=0)
    prior = _prior_weight(level_totals, level_sums, seen @ centred**2)
    # The judges' fold was never added, so nothing is taken away for it.
    taken = (np.arange(_FOLDS + 1) < _FOLDS)[:, None, None]
    apart = (level_sums - taken * by_fold) / (level_totals - taken * totals + prior)
    gaps = np.full((_FOLDS + 1, 1, targets.shape[1] + 1), np.nan)
    means = by_fold.sum(axis=0) / (totals.sum(axis=0) + prior)
    # How common a level is says how far its mean can be trusted, and often more than that.
    sizes = np.log1p(totals.sum(axis=0))
    sizes[-1] = 0  # the unknown levels are each rare
    apart = np.concatenate([apart, np.broadcast_to(sizes, (_FOLDS + 1, size, 1))], axis=2)
    return np.hstack([means, sizes]), np.concatenate([apart, gaps], axis=1)


def _prior_weight(totals: Array, sums: Array, squares: Array) -> Array:
    """The variance within levels over that between them, by a one-way analysis of variance.
    It is infinite where the levels differ by no more than chance, so that their means are 0."""
    rows, levels = totals.sum(), np.count_nonzero(totals)
    explained = (sums**2 / totals.clip(1e-300)).sum(axis=0)
    within = (squares - explained).clip(0) / max(rows - levels, 1)
    between = (explained - (levels - 1) * within) / max(rows - (totals**2).sum() / max(rows, 1), 1)
    by_chance = within * (levels - 1 + _STANDARD_ERRORS * np.sqrt(2 * max(int(levels) - 1, 0)))
    ratio = (within / np.maximum(between, within / 100 + 1e-300)).clip(0.01)
    return np.where(explained > by_chance, ratio, np.inf)
