"""Turns class scores into probabilities.

The probabilities are the softmax of g(score), where g is piecewise linear, rising, and the same
for every class. So the likeliest class is always the one with the highest score. The slopes of g
maximise the likelihood of out-of-sample scores, which is a convex problem.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from ..._design.holdout import OutOfSample
from ..._input.targets import Labels
from ..._types import Array

# Scores estimate 2p − 1, so the log-probability bends most just above −1.
KNOTS = (-1.0, -0.75, -0.4, 0.2)
_TYPICAL_SLOPE = 3.0  # the mode of a weak gamma prior, which also keeps slopes positive
_TYPICAL_RISE = 0.75  # the same, over a whole piece: that of the first of those above
_MAX_SCORES = 400_000  # ample for five slopes, and 16 MB once cut into pieces
_RARE = 0.02  # a class with less has nearly all its scores at the very start of that piece

Pieces = list[tuple[float, float, float]]  # the slope and ends of each piece of g


def of_log_odds(labels: Labels) -> Pieces:
    """Return the g that leaves log-odds as they are. A lone score makes two rivals, ± itself."""
    return [(0.5 if labels.multilabel or labels.width == 1 else 1.0, -np.inf, np.inf)]


def choose_knots(held: OutOfSample, labels: Labels) -> Array:
    """For a rare class, more knots follow the logarithm down to its share of the rows."""
    shares = np.average(
        _rivals(held.targets, labels).reshape(len(held.targets), -1) > 0, 0, held.weights
    )
    rarest = shares[shares > 0].min()
    if rarest >= min(_RARE, shares.mean() / 4):
        return np.array(KNOTS)
    chances = rarest * 4.0 ** np.arange(np.ceil(np.log(_RARE / rarest) / np.log(4)))
    return np.union1d(KNOTS, 2 * np.append(chances, -2 * rarest) - 1)


def fit_pieces(held: OutOfSample, labels: Labels, knots: Array) -> Pieces:
    ends = np.concatenate([[-np.inf], knots, [np.inf]])
    typical = np.maximum(_TYPICAL_SLOPE, _TYPICAL_RISE / np.diff(ends))
    step = -(-held.scores.size // _MAX_SCORES)
    scores = _rivals(held.scores[::step], labels)
    truth = _rivals(held.targets[::step], labels).argmax(axis=1)
    # A weight of 1 is one observation, unless the weights are on a much larger scale than that.
    weights = held.weights[::step] / held.weights.min().clip(held.weights.mean() / 10)
    weights = np.repeat(weights, len(scores) // len(weights))
    parts = scores[..., None].clip(ends[:-1], ends[1:]).clip(-10, 10)
    parts -= parts[np.arange(len(truth)), truth, None]

    def loss(slopes: Array) -> float:
        log_loss = -log_softmax(parts @ slopes, axis=1)[np.arange(len(truth)), truth]
        return (weights * log_loss).sum() + (slopes / typical - np.log(slopes)).sum()

    slopes = typical
    for _ in range(100):
        probabilities = softmax(parts @ slopes, axis=1)
        expected = np.einsum("ik,ikp->ip", probabilities, parts)
        spread = (parts - expected[:, None]) * np.sqrt(weights[:, None] * probabilities)[..., None]
        gradient = np.einsum("i,ip->p", weights, expected) + 1 / typical - 1 / slopes
        hessian = np.einsum("ikp,ikq->pq", spread, spread) + np.diag(slopes**-2)
        move, before = np.linalg.solve(hessian, -gradient), loss(slopes)
        while (slopes + move).min() <= 0 or loss(slopes + move) > before + 1e-9 * weights.sum():
            move /= 2
        slopes = slopes + move
        if np.abs(move / typical).max() < 1e-9:
            break
    return list(zip(slopes, ends[:-1], ends[1:], strict=True))


def probabilities(scores: Array, pieces: Pieces, labels: Labels) -> Array:
    if len(labels.classes) == 1 and not labels.multilabel:
        return np.ones((len(scores), 1))
    rivals = _rivals(scores, labels)
    logits = sum(slope * rivals.clip(low, high) for slope, low, high in pieces)
    result = softmax(logits, axis=1)
    return result[:, 1].reshape(scores.shape) if labels.multilabel else result


def _rivals(scores: Array, labels: Labels) -> Array:
    """A row for each choice: of a class, or of whether one label applies."""
    if labels.multilabel or labels.width == 1:
        return scores.reshape(-1, 1) * [-1.0, 1.0]
    return scores
