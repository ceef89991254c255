"""Weighs the trees against the ridge, by the validation loss."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..._design.holdout import OutOfSample
from ..._types import Array
from .validation import Scorer

_PRIOR_ROWS = 2.0  # that speak for equal shares: they keep separable classes' weights finite
_NEWTON_STEPS, _TOLERANCE = 8, 1e-5


class Blend(NamedTuple):
    """``scores = intercept + on_trees * trees' sums + on_ridge * ridge's predictions``."""

    intercept: Array  # all three are (outputs,), and give scores in the scorer's units
    on_trees: Array
    on_ridge: Array
    scores: Array  # of the validation rows
    losses: Array
    ridge_shares: Array  # of the two weights, for each output

    @property
    def ridge_share(self) -> float:
        return float(self.ridge_shares.max())


class Blender:
    """Blends a ridge with the trees, once there are any. It remembers what it has worked out."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self._trees: Array | None = None
        self._blends: dict[tuple[OutOfSample, bool], Blend] = {}

    @property
    def has_trees(self) -> bool:
        return self._trees is not None

    def is_flawless(self, blend: Blend) -> bool:
        """Return whether its loss on all the validation rows is under that of one mistake."""
        return bool((blend.losses < 3 * self.scorer.floor).all())

    def take_trees(self, scores: Array | None) -> None:
        self._trees = scores

    def __call__(self, ridge: OutOfSample, *, alone: bool = False, linked: bool = False) -> Blend:
        """Return the blend of a ridge that predicts the coded targets, or if `linked`, scores."""
        trees = None if alone else self._trees
        key = ridge, trees is None
        if key not in self._blends:
            self._blends[key] = _blend(self.scorer, ridge.scores, trees, linked)
        return self._blends[key]


def _blend(scorer: Scorer, ridge: Array, trees: Array | None, linked: bool) -> Blend:
    """Return the best mixture of the validation rows' scores, with no negative weight."""
    centre, slope = (scorer.constant, 1.0) if linked else _ridge_to_scores(scorer, ridge)
    level = scorer.loss.blend_offset
    constant = scorer.constant + np.zeros_like(ridge)
    tree_sums = np.zeros_like(ridge) if trees is None else trees - constant
    terms = np.array([constant + level, tree_sums, (ridge - centre) * slope])
    prior = np.array([1, 0, 1] if trees is None else [1, 0.5, 0.5], float)
    weights = np.empty((3, ridge.shape[1]))
    for outputs in scorer.problems:
        weights[:, outputs] = _fit_weights(scorer, terms[..., outputs], level, outputs, prior)[
            :, None
        ]
    scores = np.einsum("tk,tik->ik", weights, terms) - level
    on_constant, on_trees, on_ridge = weights
    share = on_ridge / (on_trees + on_ridge).clip(1e-300)
    intercept = on_constant * (scorer.constant + level) - level - on_ridge * slope * centre
    return Blend(intercept, on_trees, on_ridge * slope, scores, scorer.losses(scores), share)


def _ridge_to_scores(scorer: Scorer, ridge: Array) -> tuple[Array, Array]:
    """Return the centre and slope that put a ridge's predictions on the scale of the scores."""
    held = replace(scorer.truth, scores=ridge)
    centre, slope = scorer.loss.scale_of_ridge(held, scorer.constant)
    return centre * scorer.units, slope / scorer.units


def _fit_weights(scorer: Scorer, terms: Array, level: float, outputs: slice, prior: Array) -> Array:
    """Minimise the loss of ``weights · terms - level`` by Newton's method, near the prior."""
    loss, targets, shares = scorer.loss, scorer.targets[:, outputs], scorer.shares[:, None]
    flat = terms.reshape(len(terms), -1)

    def evaluate(weights: Array) -> tuple[float, Array]:
        losses, means = loss.evaluate((weights @ flat - level).reshape(targets.shape), targets)
        return float(np.sum(shares * losses)), means

    weights, (value, means) = prior, evaluate(prior)
    pull = (
        2
        * _PRIOR_ROWS
        * max(value + scorer.floor, 1e-30)
        / _effective_rows(scorer, prior @ flat - level, outputs)
    )
    for _ in range(_NEWTON_STEPS):
        gradient = flat @ (shares * (means - targets)).ravel() + pull * (weights - prior)
        changes = np.array([(shares * loss.curvature_times(means, t)).ravel() for t in terms])
        hessian = flat @ changes.T + pull * np.eye(len(prior))
        root = np.linalg.cholesky(hessian + 1e-12 * np.diag(hessian.diagonal()))
        step = nnls(root.T, np.linalg.solve(root, hessian @ weights - gradient))[0] - weights
        if -gradient @ step <= _TOLERANCE * value:
            break
        for length in 0.5 ** np.arange(20):
            moved = weights + length * step
            reached, means = evaluate(moved)
            reached += pull / 2 * np.sum((moved - prior) ** 2)
            if reached <= value:
                break
        weights, value = moved, reached
    return weights


def _effective_rows(scorer: Scorer, scores: Array, outputs: slice) -> float:
    """Return how many rows the loss rests on. With heavy-tailed errors they are few."""
    targets = scorer.targets[:, outputs]
    losses = scorer.loss.evaluate(scores.reshape(targets.shape), targets)[0].sum(axis=1)
    parts = scorer.shares * losses
    if not scorer.separate or not parts.any():
        return len(targets)
    return float(1 / np.sum((parts / parts.sum()) ** 2))
