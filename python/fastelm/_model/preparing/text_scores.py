"""The linear model that turns a table's column of free text into a few inputs."""

from typing import Any

import numpy as np

from ..._backend import CpuBackend
from ..._input.tables.columns import Text
from ..._input.text import Vocabulary
from ..._solvers.routes.coordinates import CoordinateDescent
from ..._types import Array

_MAX_TERMS = 1 << 15  # with 32 scores, the column then adds 4 MiB to a model
_ALPHAS = (27.0, 9.0, 3.0, 1.0, 0.3)  # for rows of length 1: from mere noise to a clear signal
_TOLERANCE = 0.03  # as close as a sparse linear model gets by default
_MAX_PASSES = 30  # of coordinate descent, in each fit


def score_texts(
    host: CpuBackend, texts: list[str], targets: Array, weights: Array, folds: Array
) -> tuple[Text, Array]:
    """Return the column, fitted to all the rows, and each row's scores from a fit without it.

    The validation rows have a fold of -1. None of those fits learns from them, so that they stay
    new to all that learns from the scores.
    """
    vocabulary = Vocabulary.learn(texts, _MAX_TERMS)
    x = vocabulary.transform(texts)
    centred = targets - np.average(targets, axis=0, weights=weights)
    standardised = centred / centred.std(axis=0).clip(1e-150)
    training_weights = weights * (folds >= 0)
    alpha = _best_alpha(host, x, standardised, training_weights, folds == 0)

    def fitted(row_weights: Array) -> CoordinateDescent:
        """Return a linear model fitted with these weights, or left at zero if they are all 0."""
        descent = _descent(host, x, standardised)
        if row_weights.any():
            descent.run(alpha, row_weights, _TOLERANCE, _MAX_PASSES)
        return descent

    scores = np.empty_like(standardised)
    for fold in np.unique(folds):
        fold_rows = np.flatnonzero(folds == fold)
        scores[fold_rows] = fitted(training_weights * (folds != fold)).scores(fold_rows)
    coef = np.vstack(fitted(weights).solution()).astype(np.float32)
    return Text(vocabulary, coef), scores


def _best_alpha(host: CpuBackend, x: Any, targets: Array, weights: Array, is_held: Array) -> float:
    """Return the alpha with the least squared error on the held rows, when fitted to the rest."""
    descent = _descent(host, x, targets)
    held = np.flatnonzero(is_held)
    if not (weights[held].any() and weights[~is_held].any()):
        return _ALPHAS[len(_ALPHAS) // 2]
    errors = []
    for alpha in _ALPHAS:
        descent.run(alpha, weights * ~is_held, _TOLERANCE, _MAX_PASSES)
        errors.append(weights[held] @ ((descent.scores(held) - targets[held]) ** 2).sum(axis=1))
    return _ALPHAS[int(np.argmin(errors))]


def _descent(host: CpuBackend, x: Any, targets: Array) -> CoordinateDescent:
    """Return an unfitted ridge solver, with an intercept, for these texts and targets."""
    return CoordinateDescent(host, x, targets, np.float32, hinged=False, fit_intercept=True)
