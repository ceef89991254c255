"""Chooses alpha by the error on images that are held out with all their views.

Leaving out one view says little while the others stay in. Lanczos steps with one Cholesky factor
give the solution for every alpha within a factor of 30 of the factor's own.
"""

from dataclasses import replace

import numpy as np

from .._features.network import Network
from .._input.targets import Labels
from .._input.views import view_count
from .._statistics.training import Training
from .._types import Array
from .lanczos import lanczos
from .system import Factor, OutOfSample, System

_MOST_IMAGES = 3000
_REACH, _STEPS, _MOST_MOVES = 30.0, 12, 6


def split(training: Training) -> tuple[Training, Array]:
    """The training with no weight on a fifth of the images, and those images' rows."""
    views = view_count(training.rows.augment)
    weights = np.ones(training.rows.count) if training.weights is None else training.weights.copy()
    images = np.flatnonzero(weights[::views])
    count = min(-(-(len(images) - 1) // 5), _MOST_IMAGES)
    held = np.sort(np.random.default_rng(0).choice(images, count, replace=False))
    rows = (held[:, None] * views + np.arange(views)).ravel()
    weights[rows] = 0
    return replace(training, weights=weights), rows


def choose_alpha(
    system: System, held: Training, alphas: list[float] | None
) -> tuple[float, OutOfSample]:
    """`held` has the original of each image that the system has not seen."""
    if alphas:
        grids = [np.maximum([alpha], system.least_alpha) for alpha in alphas]
        tried = [_best_of(system, held, grid[0], grid) for grid in grids]
        best = min(range(len(alphas)), key=lambda i: tried[i][0])
        return alphas[best], tried[best][2]
    alpha = max(system.typical_diagonal / 30, system.least_alpha)
    for _ in range(_MOST_MOVES):
        grid = np.maximum(alpha * _REACH ** np.linspace(-1, 1, 13), system.least_alpha)
        _, best, scores = _best_of(system, held, alpha, grid)
        alpha = float(grid[best])
        if grid[0] < alpha < grid[-1] or alpha == system.least_alpha:
            break
    return alpha, scores


def scored(network: Network, held: Training) -> list[OutOfSample]:
    """For each of the read-outs that the network has side by side."""
    scores, truth = network.scores(held.backend, held.rows), held.targets(slice(None))
    parts = np.hsplit(scores, scores.shape[1] // held.coding.width)
    return [OutOfSample(part.copy(), truth.targets, truth.row_weights) for part in parts]


def _best_of(
    system: System, held: Training, alpha: float, grid: Array
) -> tuple[float, int, OutOfSample]:
    while (factor := system.factorise(alpha)) is None:
        alpha *= _REACH
    networks = [system.network(each) for each in _solutions(factor, system.rhs, alpha, grid)]
    del factor
    coef, intercept = np.hstack([n.coef for n in networks]), [n.intercept for n in networks]
    tried = scored(Network(held.features, coef, np.hstack(intercept)), held)
    errors = [each.error(classes=isinstance(held.coding, Labels)) for each in tried]
    best = int(np.argmin(errors))
    return errors[best], best, tried[best]


def _solutions(factor: Factor, rhs: Array, alpha: float, grid: Array) -> list[Array]:
    """With M = alpha inv(A + alpha I), each solves ``(I + shift M) x = M rhs / alpha``."""
    start, shifts = alpha * factor.solve(rhs), grid / alpha - 1
    if not shifts.any():
        return [start / alpha] * len(shifts)
    basis, tridiagonal, norms = lanczos(lambda x: alpha * factor.solve(x), start, _STEPS)
    first = np.eye(_STEPS, 1) * norms[:, None, None] / alpha
    mixes = (np.linalg.solve(np.eye(_STEPS) + shift * tridiagonal, first) for shift in shifts)
    return [np.einsum("sij,js->ij", basis, mix[..., 0]) for mix in mixes]
