"""Target means, which let a column of many categories in as a few inputs.

A training row never sees a mean that its own target went into, and during the fit no row sees the
targets of the validation rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import Array, Index
from .encoding import Encoding, Folds
from .rows import Rows
from .sampling import runs
from .tables.columns import Category, Text

_N_FOLDS = 10  # a row's means then come from nine tenths of the rows that a new row's do
_MAX_MEANS_PER_COLUMN = 6  # more outputs are reduced to their principal components
_MAX_TEXT_SCORES = 32  # for a column of text, which can tell far more classes apart
_MIN_STANDARD_ERRORS = 2  # of the levels' sum of squares: noise passes one time in forty
_MAX_INDICATORS = 16  # that the commonest levels keep beside their means
_MIN_LEVELS = 65  # fewer all have indicators

# From texts, targets, weights and folds, to a fitted column and each row's out-of-fold scores.
TextScorer = Callable[[list[str], Array, Array, Array], tuple[Text, Array]]


def columns_needing_means(encoding: Encoding) -> list[int]:
    """Return the positions of the category columns that need target means and have none yet."""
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
    columns = list(rows.encoding.columns)
    wide = columns_needing_means(rows.encoding)
    units = np.arange(rows.count) if groups is None else groups
    rng = np.random.default_rng(0)
    folds = rng.integers(_N_FOLDS, size=units.max() + 1, dtype=np.int8)[units]
    folds[validation_rows] = _N_FOLDS
    weights = weights / weights[weights > 0].mean()

    text_scores = {}
    for j in rows.encoding.text_columns:
        texts = [rows.source.texts.get(value, "") for value in rows.column(j).tolist()]
        # Half as many folds, since each takes a fit. The validation rows are in none.
        text_folds = np.where(folds < _N_FOLDS, folds // 2, -1)
        targets = _reduced_targets(targets_of, rows.count, _MAX_TEXT_SCORES)
        columns[j], text_scores[j] = score_texts(texts, targets, weights, text_folds)

    targets = _reduced_targets(targets_of, rows.count, _MAX_MEANS_PER_COLUMN)
    codes = np.nan_to_num(rows.source.read_columns(wide), copy=False, nan=-1).astype(np.int32)
    tables = {}
    for j, column_codes in zip(wide, codes, strict=True):
        column = columns[j]
        assert isinstance(column, Category)
        means, tables[j] = _level_means(
            column_codes, len(column.levels) + 1, targets, weights, folds
        )
        shown = min(column.shown, _MAX_INDICATORS)
        columns[j] = replace(column, shown=shown, means=tuple(map(tuple, means.T.tolist())))
    return rows.with_encoding(
        replace(rows.encoding, columns=tuple(columns)), Folds(folds, tables, text_scores)
    )


def _reduced_targets(targets_of: Callable[[Index], Array], count: int, max_outputs: int) -> Array:
    """Return the targets, or if they are too many, their leading principal components."""
    sample = targets_of(slice(0, count, max(count // 2048, 1)))
    if sample.shape[1] <= max_outputs:
        return targets_of(slice(None))
    axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:max_outputs]
    return np.concatenate([targets_of(run) @ axes.T for run in runs(count, 2048)])


def _level_means(
    codes: Array, n_levels: int, targets: Array, weights: Array, folds: Array
) -> tuple[Array, Array]:
    """Return two tables of each level's shrunken target means, followed by its log count.

    The first is from all the rows, as (levels, outputs + 1). The second has the out-of-fold means
    for each fold and a last level for gaps, as (folds + 1, levels + 1, outputs + 1).
    """
    weights = np.where(codes >= 0, weights, 0.0)  # a gap has no level
    cells = folds.astype(int) * n_levels + codes.clip(0)
    training_weights = np.where(folds < _N_FOLDS, weights, 0.0)
    centred = targets - np.average(targets, 0, training_weights + 1e-300)
    fold_weights = np.bincount(cells, weights, (_N_FOLDS + 1) * n_levels).reshape(-1, n_levels, 1)
    sums = [np.bincount(cells, weights * output, fold_weights.size) for output in centred.T]
    fold_sums = np.stack(sums, axis=1).reshape(_N_FOLDS + 1, n_levels, -1)
    level_weights = fold_weights[:-1].sum(axis=0)
    level_sums = fold_sums[:-1].sum(axis=0)
    prior = _prior_weight(level_weights, level_sums, training_weights @ centred**2)
    # The last fold holds the validation rows. It was never added, so it is not subtracted.
    is_training_fold = (np.arange(_N_FOLDS + 1) < _N_FOLDS)[:, None, None]
    out_of_fold = (level_sums - is_training_fold * fold_sums) / (
        level_weights - is_training_fold * fold_weights + prior
    )
    gaps = np.full((_N_FOLDS + 1, 1, targets.shape[1] + 1), np.nan)
    means = fold_sums.sum(axis=0) / (fold_weights.sum(axis=0) + prior)
    # How common a level is says how far its mean can be trusted, and often more than that.
    log_counts = np.log1p(fold_weights.sum(axis=0))
    log_counts[-1] = 0  # the unknown levels are each rare
    out_of_fold = np.concatenate(
        [out_of_fold, np.broadcast_to(log_counts, (_N_FOLDS + 1, n_levels, 1))], axis=2
    )
    return np.hstack([means, log_counts]), np.concatenate([out_of_fold, gaps], axis=1)


def _prior_weight(level_weights: Array, level_sums: Array, squares: Array) -> Array:
    """Return, for each output, the weight with which the levels' means are shrunk towards 0.

    It is the variance within levels over that between them, by a one-way analysis of variance. It
    is infinite where the levels differ by no more than chance, so that their means are 0.
    """
    total_weight = level_weights.sum()
    n_levels = np.count_nonzero(level_weights)
    explained = (level_sums**2 / level_weights.clip(1e-300)).sum(axis=0)
    within = (squares - explained).clip(0) / max(total_weight - n_levels, 1)
    effective_rows = max(total_weight - (level_weights**2).sum() / max(total_weight, 1), 1)
    between = (explained - (n_levels - 1) * within) / effective_rows
    standard_error = np.sqrt(2 * max(int(n_levels) - 1, 0))
    by_chance = within * (n_levels - 1 + _MIN_STANDARD_ERRORS * standard_error)
    ratio = (within / np.maximum(between, within / 100 + 1e-300)).clip(0.01)
    return np.where(explained > by_chance, ratio, np.inf)
