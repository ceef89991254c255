"""Weighs the trees against the ridge, by the validation loss."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..._design.holdout import OutOfSample
from ..._types import Array
from .validation import Scorer

_PRIOR_ROWS = 2.0  # the weight of a prior of equal shares: keeps separable classes' weights finite
_MAX_NEWTON_STEPS = 8
_TOLERANCE = 1e-5  # of the objective: a step that promises less is not taken


class Blend(NamedTuple):
    """A weighted sum of the two branches, with its validation scores and losses.

    ``scores = intercept + on_trees * trees' sums + on_ridge * ridge's predictions``.
    """

    intercept: Array  # all three are (outputs,), and give scores in the scorer's units
    on_trees: Array
    on_ridge: Array
    scores: Array  # of the validation rows
    losses: Array
    ridge_shares: Array  # of the two weights, for each output

    @property
    def ridge_share(self) -> float:
        """The ridge's share of the weight, for the output where it is largest."""
        return float(self.ridge_shares.max())


class Blender:
    """Blends a ridge with the trees, once there are any, and caches each blend."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self._trees: Array | None = None
        self._blends: dict[tuple[OutOfSample, bool], Blend] = {}

    @property
    def has_trees(self) -> bool:
        """Whether the blends include trees."""
        return self._trees is not None

    def is_flawless(self, blend: Blend) -> bool:
        """Return whether a blend's loss on all the validation rows is under one mistake's."""
        return bool((blend.losses < 3 * self.scorer.floor).all())

    def set_tree_scores(self, scores: Array | None) -> None:
        """Store the trees' validation scores for later blends, or None if there are no trees."""
        self._trees = scores

    def __call__(self, ridge: OutOfSample, *, alone: bool = False, linked: bool = False) -> Blend:
        """Return the best blend of a ridge with the trees, or with no trees if `alone`.

        The ridge predicts the coded targets, or if `linked`, scores on the scale of the loss.
        """
        trees = None if alone else self._trees
        key = ridge, trees is None
        if key not in self._blends:
            self._blends[key] = _blend(self.scorer, ridge.scores, trees, linked)
        return self._blends[key]


def _blend(scorer: Scorer, ridge: Array, trees: Array | None, linked: bool) -> Blend:
    """Return the best mixture of the validation rows' scores, with no negative weight."""
    centre, slope = (scorer.constant, 1.0) if linked else _ridge_to_scores(scorer, ridge)
    offset = scorer.loss.blend_offset
    constant = scorer.constant + np.zeros_like(ridge)
    tree_sums = np.zeros_like(ridge) if trees is None else trees - constant
    terms = np.array([constant + offset, tree_sums, (ridge - centre) * slope])
    prior = np.array([1, 0, 1] if trees is None else [1, 0.5, 0.5], float)
    weights = np.empty((3, ridge.shape[1]))
    for outputs in scorer.problems:
        problem_weights = _fit_weights(scorer, terms[..., outputs], offset, outputs, prior)
        weights[:, outputs] = problem_weights[:, None]
    scores = np.einsum("tk,tik->ik", weights, terms) - offset
    on_constant, on_trees, on_ridge = weights
    share = on_ridge / (on_trees + on_ridge).clip(1e-300)
    intercept = on_constant * (scorer.constant + offset) - offset - on_ridge * slope * centre
    return Blend(intercept, on_trees, on_ridge * slope, scores, scorer.losses(scores), share)


def _ridge_to_scores(scorer: Scorer, ridge: Array) -> tuple[Array, Array]:
    """Return the centre and slope that put a ridge's predictions on the scale of the scores."""
    held = replace(scorer.truth, scores=ridge)
    centre, slope = scorer.loss.scale_of_ridge(held, scorer.constant)
    return centre * scorer.units, slope / scorer.units


def _fit_weights(
    scorer: Scorer, terms: Array, offset: float, outputs: slice, prior: Array
) -> Array:
    """Return the non-negative weights of the terms in one problem's blend, by Newton's method.

    They minimise ``mean loss(weights · terms - offset) + penalty / 2 * |weights - prior|²``.
    `terms` is (3, validation rows, outputs); `prior` and the result are (3,).
    """
    loss, targets, shares = scorer.loss, scorer.targets[:, outputs], scorer.shares[:, None]
    flat = terms.reshape(len(terms), -1)

    def evaluate(weights: Array) -> tuple[float, Array]:
        """Return the mean loss at these weights, and the predicted means."""
        losses, means = loss.evaluate((weights @ flat - offset).reshape(targets.shape), targets)
        return float(np.sum(shares * losses)), means

    weights = prior
    objective, means = evaluate(prior)
    n_rows = _effective_rows(scorer, prior @ flat - offset, outputs)
    penalty = 2 * _PRIOR_ROWS * max(objective + scorer.floor, 1e-30) / n_rows
    for _ in range(_MAX_NEWTON_STEPS):
        gradient = flat @ (shares * (means - targets)).ravel() + penalty * (weights - prior)
        changes = np.array([(shares * loss.curvature_times(means, term)).ravel() for term in terms])
        hessian = flat @ changes.T + penalty * np.eye(len(prior))
        root = np.linalg.cholesky(hessian + 1e-12 * np.diag(hessian.diagonal()))
        # The minimum of the quadratic model, over weights that are not negative.
        minimum = nnls(root.T, np.linalg.solve(root, hessian @ weights - gradient))[0]
        step = minimum - weights
        if -gradient @ step <= _TOLERANCE * objective:
            break
        for length in 0.5 ** np.arange(20):
            new_weights = weights + length * step
            new_objective, means = evaluate(new_weights)
            new_objective += penalty / 2 * np.sum((new_weights - prior) ** 2)
            if new_objective <= objective:
                break
        weights, objective = new_weights, new_objective
    return weights


def _effective_rows(scorer: Scorer, scores: Array, outputs: slice) -> float:
    """Return how many rows the loss rests on. With heavy-tailed errors they are few."""
    targets = scorer.targets[:, outputs]
    losses = scorer.loss.evaluate(scores.reshape(targets.shape), targets)[0].sum(axis=1)
    parts = scorer.shares * losses
    if not scorer.separate or not parts.any():
        return len(targets)
    return float(1 / np.sum((parts / parts.sum()) ** 2))
