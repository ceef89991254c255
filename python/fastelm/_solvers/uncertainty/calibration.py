"""Turns class scores into probabilities.

The probabilities are the softmax of g(score), where g is piecewise linear, rising, and the same
for every class. So the likeliest class is always the one with the highest score. The slopes of g
maximise the likelihood of out-of-sample scores, which is a convex problem.
"""

import math

import numpy as np
from scipy.special import log_softmax, softmax

from ..._design.holdout import OutOfSample
from ..._input.targets import Labels
from ..._types import Array

# Scores estimate 2p − 1, so the log-probability bends most just above −1.
KNOTS = (-1.0, -0.75, -0.4, 0.2)
_TYPICAL_SLOPE = 3.0  # the mode of a weak gamma prior, which also keeps slopes positive
_TYPICAL_RISE = 0.75  # the same over a whole piece: that from the first knot to the second
_MAX_SCORES = 400_000  # ample for five slopes, and 16 MB once cut into pieces
_MAX_NEWTON_STEPS = 100
_RARE_SHARE = 0.02  # a class with less has nearly all its scores just above the first knot

Pieces = list[tuple[float, float, float]]  # the slope and ends of each piece of g


def of_log_odds(labels: Labels) -> Pieces:
    """Return the g that leaves log-odds as they are. A lone score makes two rivals, ± itself."""
    return [(0.5 if labels.multilabel or labels.width == 1 else 1.0, -np.inf, np.inf)]


def choose_knots(held: OutOfSample, labels: Labels) -> Array:
    """Return the scores at which g may bend.

    For a rare class, more knots follow the logarithm down to its share of the rows.
    """
    is_true = _rivals(held.targets, labels).reshape(len(held.targets), -1) > 0
    shares = np.average(is_true, 0, held.weights)
    rarest = shares[shares > 0].min()
    if rarest >= min(_RARE_SHARE, shares.mean() / 4):
        return np.array(KNOTS)
    n_knots = np.ceil(np.log(_RARE_SHARE / rarest) / np.log(4))
    chances = rarest * 4.0 ** np.arange(n_knots)
    return np.union1d(KNOTS, 2 * np.append(chances, -2 * rarest) - 1)


def fit_pieces(held: OutOfSample, labels: Labels, knots: Array) -> Pieces:
    """Fit the slopes of g between these knots to out-of-sample scores, and return its pieces."""
    ends = np.concatenate([[-np.inf], knots, [np.inf]])
    typical = np.maximum(_TYPICAL_SLOPE, _TYPICAL_RISE / np.diff(ends))
    stride = math.ceil(held.scores.size / _MAX_SCORES)
    scores = _rivals(held.scores[::stride], labels)
    truth = _rivals(held.targets[::stride], labels).argmax(axis=1)
    # A weight of 1 is one observation, unless the weights are on a much larger scale than that.
    weights = held.weights[::stride] / held.weights.min().clip(held.weights.mean() / 10)
    weights = np.repeat(weights, len(scores) // len(weights))
    parts = scores[..., None].clip(ends[:-1], ends[1:]).clip(-10, 10)
    parts -= parts[np.arange(len(truth)), truth, None]
    slopes = _fit_slopes(parts, truth, weights, typical)
    return list(zip(slopes, ends[:-1], ends[1:], strict=True))


def _fit_slopes(parts: Array, truth: Array, weights: Array, typical: Array) -> Array:
    """Return the most probable slopes, (pieces,), by Newton's method from the `typical` ones.

    `parts` is (choices, rivals, pieces): each score cut into pieces, less those of the true rival.
    """

    def loss(slopes: Array) -> float:
        """Return the negative logarithm of the likelihood times the prior."""
        log_loss = -log_softmax(parts @ slopes, axis=1)[np.arange(len(truth)), truth]
        return (weights * log_loss).sum() + (slopes / typical - np.log(slopes)).sum()

    slopes = typical
    for _ in range(_MAX_NEWTON_STEPS):
        chances = softmax(parts @ slopes, axis=1)
        expected = np.einsum("ik,ikp->ip", chances, parts)
        spread = (parts - expected[:, None]) * np.sqrt(weights[:, None] * chances)[..., None]
        gradient = np.einsum("i,ip->p", weights, expected) + 1 / typical - 1 / slopes
        hessian = np.einsum("ikp,ikq->pq", spread, spread) + np.diag(slopes**-2)
        step = np.linalg.solve(hessian, -gradient)
        max_loss = loss(slopes) + 1e-9 * weights.sum()
        while (slopes + step).min() <= 0 or loss(slopes + step) > max_loss:
            step /= 2
        slopes = slopes + step
        if np.abs(step / typical).max() < 1e-9:
            break
    return slopes


def probabilities(scores: Array, pieces: Pieces, labels: Labels) -> Array:
    """Return the probability of each class, or with multiple labels, that each one applies."""
    if len(labels.classes) == 1 and not labels.multilabel:
        return np.ones((len(scores), 1))
    rivals = _rivals(scores, labels)
    logits = sum(slope * rivals.clip(low, high) for slope, low, high in pieces)
    result = softmax(logits, axis=1)
    return result[:, 1].reshape(scores.shape) if labels.multilabel else result


def _rivals(scores: Array, labels: Labels) -> Array:
    """Return the scores that compete, with a row for each choice.

    A choice is among the classes, or of whether one label applies.
    """
    if labels.multilabel or labels.width == 1:
        return scores.reshape(-1, 1) * [-1.0, 1.0]
    return scores
