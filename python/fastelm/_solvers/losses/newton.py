"""One Newton step of a stage of neurons, from scores that earlier stages have left.

For each output it lowers ``Σ w r(scores + H β + b)² + alpha ‖β‖²``, where r is the residual. The
gradient comes from all the rows. The curvature comes from a sample of them, drawn by how much each
has, and a line search makes up for what that misses.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._backend import Backend
from ..._backend.layers import DenseLayer
from ..._input.sampling import runs
from ..._types import Array, DeviceArray
from ..systems.system import Factor

_ROWS_PER_NEURON = 4  # in the sample: all the rows gain a tenth of a point, in twice the time
_IDLE_CURVATURE = 0.1  # of the mean, for a row with none: the step may give it some
_LINE_SEARCH_STEPS = 2  # the second allows for the rows that the first takes across their margin


class Problem(NamedTuple):
    """The targets that a stage is to fit, and the scores that it starts from.

    `targets` and `scores` are (rows, outputs), and `weights` is (rows,).
    """

    targets: Array
    scores: Array
    weights: Array
    hinged: bool  # whether a score that is past its target of ±1 has no residual

    def residuals(self, change: Array | float = 0.0) -> Array:
        """Return the residuals that would be left if `change` were added to the scores."""
        residuals = self.targets - self.scores
        residuals -= change
        if self.hinged:
            residuals *= residuals * self.targets > 0  # a mask: 0 for scores past their targets
        return residuals


class Step(NamedTuple):
    """The read-out of a stage, and what it adds to the scores."""

    coef: Array  # of the codes: (neurons, outputs)
    intercept: Array
    change: Array  # in each row's scores

    def times(self, lengths: Array | float) -> "Step":
        """Return this step scaled by a length, which may differ for each output."""
        return Step(*(part * lengths for part in self))


class Codes:
    """A layer's codes for all the rows. Those that fit in `room` are computed only once."""

    def __init__(
        self, backend: Backend, layer: DenseLayer, inputs: DeviceArray, room: DeviceArray
    ) -> None:
        self.backend = backend
        self.width = len(layer.step)
        self._layer = layer
        self._inputs = inputs
        self._kept = backend.encode(layer, inputs[: len(room)], room[:, : self.width])

    def take(self, index: Array | slice) -> DeviceArray:
        """Compute and return the codes of some rows."""
        inputs = self._inputs[index]
        out = self.backend.empty_codes(len(inputs), self.width, "int8")
        return self.backend.encode(self._layer, inputs, out)

    def transposed_times(self, values: Array) -> Array:
        """Return ``[codes, 1]ᵀ values``."""
        backend = self.backend
        zeros = backend.xp.zeros((self.width + 1, values.shape[1]))
        values = backend.to_device(values)
        total = sum(
            backend.sweep(tile, zeros, values[index], None) for index, tile in self._tiles()
        )
        return backend.to_host(total)[:-1]

    def times(self, factors: Array) -> Array:
        """Return ``[codes, 1] factors``, to 16 bits."""
        backend = self.backend
        factors = backend.to_device(factors)
        product = backend.xp.empty((len(self._inputs), factors.shape[1]))
        for index, tile in self._tiles():
            backend.sweep(tile, factors, None, None, product[index])
        return backend.to_host(product)

    def _tiles(self) -> Iterator[tuple[slice, DeviceArray]]:
        """Yield the rows and codes of each tile: first the kept ones, then the rest, computed
        anew."""
        n_kept = len(self._kept)
        tile_rows = self.backend.max_tile_bytes // (8 * self.width)
        yield slice(n_kept), self._kept
        for run in runs(len(self._inputs) - n_kept, tile_rows):
            index = slice(n_kept + run.start, n_kept + run.stop)
            yield index, self.take(index)


def newton_step(codes: Codes, problem: Problem, penalty: float) -> Step | None:
    """Return a Newton step for these codes, or None if no row has a residual or no code varies.

    Alpha is `penalty` times the mean of the curvature's diagonal.
    """
    residuals = problem.residuals()
    curvatures = problem.weights * _active(problem, residuals).mean(axis=1)
    if not curvatures.any():
        return None
    chances = curvatures + _IDLE_CURVATURE * curvatures.sum() * _normalised(problem.weights)
    sample = _resampled(chances, _ROWS_PER_NEURON * codes.width)
    factorised = _factorised(codes, sample, penalty)
    if factorised is None:
        return None
    factor, mean, alpha = factorised

    sums = codes.transposed_times(problem.weights[:, None] * residuals)
    coef = factor.solve(sums[:-1] - np.outer(mean, sums[-1]))
    intercept = sums[-1] / len(sample) - mean @ coef
    change = codes.times(np.vstack([coef, intercept]))

    stiffness = alpha * curvatures.sum() / len(sample) * np.einsum("jk,jk->k", coef, coef)
    return Step(coef, intercept, change).times(_best_lengths(problem, change, stiffness))


def _active(problem: Problem, residuals: Array) -> Array:
    """Return a mask, (rows, outputs), of where the loss has curvature."""
    return residuals != 0 if problem.hinged else np.broadcast_to(True, residuals.shape)


def _normalised(weights: Array) -> Array:
    """Return the weights scaled to sum to 1."""
    return weights / weights.sum()


def _resampled(chances: Array, count: int) -> Array:
    """Return `count` row numbers, each as often as its chance says, to within one."""
    ends = np.cumsum(chances)
    return np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])


def _factorised(codes: Codes, sample: Array, penalty: float) -> tuple[Factor, Array, float] | None:
    """Return the factor of the sample's penalised scatter matrix, its mean codes, and alpha.

    Return None if there is no factor.
    """
    backend, xp = codes.backend, codes.backend.xp
    gram = backend.triangle(codes.width)
    sums = xp.zeros((codes.width, 1))
    for run in runs(len(sample), backend.max_tile_bytes // codes.width):
        tile = codes.take(sample[run])
        backend.add_sums(tile, xp.ones((len(tile), 1)), 1, gram, sums)
    mean = backend.to_host(sums)[:, 0] / len(sample)
    alpha = penalty * float(np.mean(backend.diagonal(gram) - len(sample) * mean**2))
    matrix = backend.triangle(codes.width, rough=True)
    backend.assemble(gram, np.ones(codes.width), mean, len(sample) / 2 * mean, alpha, matrix)
    if not (alpha > 0 and backend.factorise(matrix)):
        return None
    return Factor(backend, matrix), mean, alpha


def _best_lengths(problem: Problem, change: Array, stiffness: Array) -> Array:
    """Return how far each output should go along its change, under a penalty of `stiffness`."""
    lengths = np.zeros(len(stiffness))
    weighted = problem.weights[:, None] * change
    for _ in range(_LINE_SEARCH_STEPS if problem.hinged else 1):
        residuals = problem.residuals(lengths * change)
        slopes = np.einsum("ik,ik->k", weighted, residuals) - stiffness * lengths
        curvatures = (
            np.einsum("ik,ik->k", weighted, change * _active(problem, residuals)) + stiffness
        )
        lengths += slopes / curvatures.clip(1e-300)
    return lengths
