"""``(HᵀH + alpha I) β = HᵀY``: needs only the statistics, so it suits any number of rows."""

import numpy as np

from .._backend import Backend
from .._features.network import Network
from .._statistics.batch import Batch
from .._statistics.sums import Statistics
from .._statistics.training import Training
from .._types import Array
from .system import Centring, Factor, OutOfSample, System

SAMPLE_ROWS = 4096
_SMALL = 384  # features
_SKETCH = 32  # random directions that stand in for all the features in a leverage


class Primal(System):
    def __init__(self, training: Training, statistics: Statistics, fit_intercept: bool) -> None:
        self.backend = backend = training.backend
        self.sample, features = training.sample, training.features
        cross, totals = backend.to_host(statistics.cross), statistics.totals
        self.weight = weight = totals[-1]
        self.centring = Centring.of(features, cross[:, -1], totals, fit_intercept)
        origin, mean = self.centring.origin, self.centring.targets
        sums = features.step * cross[:, -1]
        # Either the centred features sum to 0 or the mean is 0, so the targets need no centring.
        self.rhs = features.step[:, None] * cross[:, :-1] - origin[:, None] * totals[:-1]
        self.target_squares = statistics.squares - weight * mean * mean
        self.freedom = statistics.count - fit_intercept
        super().__init__(statistics.gram, features.step, origin, sums - weight / 2 * origin)

    def network(self, solution: Array) -> Network:
        return self.centring.network(solution)

    def out_of_sample(self, factor: Factor, alpha: float, solution: Array) -> OutOfSample:
        backend, centring, size = self.backend, self.centring, self.size
        if size > _SKETCH and self.freedom > 4 * size:
            # Leverages are small here, so an error of a quarter in each barely moves the scores.
            mix = backend.probes(size, _SKETCH) / np.sqrt(_SKETCH)
        elif size <= _SMALL:
            mix = np.eye(size)
        else:
            batch = self.sample(widened_rows(backend, size))
            forms = factor.inverse_form(centring.dense(backend, batch.tile).T)
            return leave_one_out(backend, centring, batch, solution, forms)
        batch = self.sample(SAMPLE_ROWS)
        directions = backend.substitute(factor.lower, mix, transposed=True)
        both = centring.times(backend, batch.tile, np.hstack([solution, directions]))
        scores, halves = both[:, : solution.shape[1]], both[:, solution.shape[1] :]
        leverage = (np.einsum("ij,ij->i", halves, halves) + centring.leverage) * batch.row_weights
        return OutOfSample.leaving_out(batch, scores + centring.targets, leverage)

    def residual_squares(self, solution: Array, alpha: float) -> float:
        explained = float((solution * (self.rhs + alpha * solution)).sum())
        total = float(self.target_squares.sum())
        return max(total - explained, 1e-14 * total)

    def residual_change(self, eigenvalues: Array, alpha: float, other: Array) -> Array:
        growth = (other - alpha) * (eigenvalues * (other + alpha) + 2 * other * alpha)
        return growth / (eigenvalues + other) ** 2


def exact_sample_rows(size: int) -> int:
    """Each exact leverage costs size² operations, so large systems get fewer."""
    return SAMPLE_ROWS if size <= 512 else 1024 if size <= 2048 else 512


def widened_rows(backend: Backend, size: int) -> int:
    """As many of those as a tile has room for in float64."""
    return max(min(exact_sample_rows(size), backend.most_tile_bytes // (8 * size)), 1)


def leave_one_out(
    backend: Backend, centring: Centring, batch: Batch, coef: Array, forms: Array
) -> OutOfSample:
    """`forms` holds ``hᵀ inv(HᵀH + alpha I) h`` for each centred row h of the batch."""
    scores = centring.times(backend, batch.tile, coef) + centring.targets
    return OutOfSample.leaving_out(batch, scores, (forms + centring.leverage) * batch.row_weights)
