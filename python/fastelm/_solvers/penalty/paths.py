"""Regularisation paths: the out-of-sample scores of the validation rows, at any alpha."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from ..._design.holdout import Holdout, OutOfSample, ValidationRows, block_sums
from ..._input.sampling import row_numbers, runs
from ..._types import Array
from ..solution import Validation
from ..systems.system import Factor, System, median_above_zero

_LANCZOS_STEPS = 13  # within a reach of 18, each leaves at most 0.62 of the error
_MAX_REFACTORED_SIZE = 640  # up to this size, a new factor takes less time than those steps
_EXACT_LEVERAGE_ROWS = 16  # rare rows that get their own: each costs as much as an output
_TRACE_PROBES = 6  # they count a thousand parameters to within twenty


class Path(ABC):
    """The scores and errors of some validation rows, as a function of alpha."""

    reach = math.inf  # alphas within this factor of one another's centre share their work
    exact = False  # whether the errors are exactly those of leave-one-out
    per_decade = 4  # alphas to try: the error changes by under 1% between neighbours near the best

    def __init__(self, system: System, holdout: Holdout, validation_rows: ValidationRows) -> None:
        self.system, self.holdout, self.validation_rows = system, holdout, validation_rows.rows
        self.truth = holdout.out_of_sample(validation_rows, np.empty(0))
        # Where real problems tend to be best: the typical feature is shrunk by 1%.
        self.start = max(median_above_zero(system.diagonal) / 100, system.min_alpha)

    def errors(self, alphas: Array) -> Array:
        """Return the errors at some rising alphas, as (blocks, alphas, outputs), or NaN if unknown.

        Classes count as one output, since they compete.
        """
        coding = self.holdout.data.coding
        targets, weights = self.truth.targets, self.truth.weights
        has_classes = coding.classifies
        n_blocks = len(block_sums(weights, weights))
        errors = np.zeros((n_blocks, len(alphas), 1 if has_classes else coding.width))
        safe = np.maximum(alphas, self.system.min_alpha)
        first = 0
        while first < len(alphas):
            stop = int(np.searchsorted(safe, safe[first] * self.reach**2, "right"))
            near = slice(first, stop)
            for outputs in self._output_runs(stop - first):
                losses = coding.losses(
                    self.scores(alphas[near], outputs), targets[:, None, outputs]
                )
                if has_classes:
                    losses = losses.sum(axis=2, keepdims=True)
                    errors[:, near] += block_sums(losses, weights)
                else:
                    errors[:, near, outputs] += block_sums(losses, weights)
            first = stop
        return errors

    def out_of_sample(self, validation: Validation) -> OutOfSample:
        """Return the scores of the validation rows, with each output at its chosen alpha."""
        scores = np.empty_like(self.truth.targets)
        for alpha, outputs in validation.by_alpha():
            parts = [self.scores(np.array([alpha]), run)[:, 0] for run in self._output_runs(1)]
            scores[:, outputs] = np.hstack(parts)[:, outputs]
        return replace(self.truth, scores=scores)

    def _output_runs(self, n_alphas: int) -> list[slice]:
        """Split the outputs into runs whose scores, solutions and Lanczos basis fit in a tile."""
        rows, outputs = self.truth.targets.shape
        values = (rows + self.system.size) * n_alphas + self.system.size * _LANCZOS_STEPS
        return runs(outputs, self.system.backend.max_tile_bytes // (8 * values))

    @abstractmethod
    def scores(self, alphas: Array, outputs: slice) -> Array:
        """Return (validation rows, alphas, outputs), for alphas within reach of one another."""


class LeaveOneOutPath(Path):
    """Exact leave-one-out scores, from one eigendecomposition of the system of all the rows."""

    exact = True

    def __init__(self, system: System, holdout: Holdout) -> None:
        super().__init__(system, holdout, holdout.sample())
        self._eigenvalues, vectors = system.spectrum(margin=system.size**0.5)
        self._rows, self._rhs = system.rotated(self.validation_rows, self._eigenvalues, vectors)

    def scores(self, alphas: Array, outputs: slice) -> Array:
        times = self.system.backend.host.product
        targets = self.truth.targets[:, None, outputs]
        shrinkage = 1 / (self._eigenvalues[:, None] + alphas)
        leverage = self.system.leverage + times(self._rows * self._rows, shrinkage)
        coef = shrinkage[:, :, None] * self._rhs[:, None, outputs]
        fitted = times(self._rows, coef.reshape(len(coef), len(alphas) * targets.shape[2]))
        fitted = fitted.reshape(len(targets), len(alphas), -1) + self.system.mean[outputs]
        slack = self.holdout.slack(self.validation_rows, leverage)
        return targets - (targets - fitted) / slack[..., None]


class HeldOutPath(Path):
    """Scores from a system that has not seen the validation rows.

    One Cholesky factor, at the alpha `_centre`, serves all alphas within reach of it.
    """

    reach = 18.0  # at 32, the errors at the ends of a window were seen to be three times too high
    _centre = 0.0
    _factor: Factor | None = None

    def scores(self, alphas: Array, outputs: slice) -> Array:
        return self._fitted(self._solutions(self.system.rhs[:, outputs], alphas), outputs)

    def solution(self, validation: Validation) -> Array:
        """Return the system's solution, with each output at its own alpha."""
        solution = np.empty_like(self.system.rhs)
        for alpha, outputs in validation.by_alpha():
            rhs = self.system.rhs[:, outputs]
            if self.system.size <= _MAX_REFACTORED_SIZE:
                self._centre, self._factor = 0.0, None
            solution[:, outputs] = self._solutions(rhs, np.array([alpha]))[:, 0]
        return solution

    def fitted(self, solution: Array) -> Array:
        """Return the held-out rows' scores for a solution."""
        return self._fitted(solution[:, None], slice(None))[:, 0]

    def _solutions(self, rhs: Array, alphas: Array) -> Array:
        """Return the solutions at some rising alphas, as (size, alphas, outputs).

        The system is factored anew if the alphas are out of the current factor's reach.
        """
        alphas = np.maximum(alphas, self.system.min_alpha)
        if not self._centre / self.reach <= alphas[0] <= alphas[-1] <= self._centre * self.reach:
            self._centre = math.sqrt(alphas[0]) * math.sqrt(alphas[-1])
            self._factor = None
        while self._factor is None:
            self._factor = self.system.factorise(self._centre)
            if self._factor is None:
                self._centre *= self.reach
        return _shifted_solutions(self._factor, self._centre, rhs, alphas)

    def _fitted(self, solutions: Array, outputs: slice) -> Array:
        """Return the validation rows' scores for solutions of shape (size, alphas, outputs)."""
        scores = self.system.scores(self.validation_rows, solutions.reshape(len(solutions), -1))
        return scores.reshape(len(scores), *solutions.shape[1:]) + self.system.mean[outputs]


class CrossValidationPath(HeldOutPath):
    """Generalised cross-validation: leave-one-out, where all but rare rows have mean leverage.

    It is for systems that nearly interpolate, where a fit without a fifth of the rows would want
    quite another alpha.
    """

    def __init__(self, system: System, holdout: Holdout) -> None:
        super().__init__(system, holdout, holdout.sample(rare=_EXACT_LEVERAGE_ROWS))
        rows = row_numbers(self.validation_rows, system.design.count)
        self._rare = np.isin(rows, np.concatenate([rows[:0], *holdout.data.strata]))
        self._rare &= np.cumsum(self._rare) <= 2 * _EXACT_LEVERAGE_ROWS
        self._rare_rows = rows[self._rare]
        self._cached_alphas, self._cached_slacks = np.zeros(0), np.zeros(0)

    def scores(self, alphas: Array, outputs: slice) -> Array:
        if not np.array_equal(self._cached_alphas, alphas):
            self._cached_slacks = self._slacks(np.maximum(alphas, self.system.min_alpha))
            self._cached_alphas = alphas
        targets = self.truth.targets[:, None, outputs]
        residuals = targets - super().scores(alphas, outputs)
        return targets - residuals / self._cached_slacks[..., None]

    def _slacks(self, alphas: Array) -> Array:
        """Return one minus each row's leverage, as (validation rows, alphas).

        It is NaN where the fit leaves less than one degree of freedom.
        """
        system, rare, count = self.system, self._rare_rows, self.holdout.distinct
        vectors = np.sign(system.backend.probes(system.size, _TRACE_PROBES))
        if len(rare):
            vectors = np.hstack([vectors, system.leverage_vectors(rare)])
        forms = np.einsum("jv,jav->va", vectors, self._solutions(vectors, alphas))
        parameters = (system.size - alphas * forms[:_TRACE_PROBES].mean(axis=0)).clip(0)
        freedom = count - parameters
        if system.leverage > 0:  # the intercept takes one
            freedom -= 1
        if count < system.size:  # the probes' own error could then be all that seems left
            unused_share = (1 - parameters / system.size).clip(0)
            freedom -= 2 * np.sqrt(2 * parameters * unused_share / _TRACE_PROBES)
        slacks = np.tile(np.where(freedom >= 1, freedom / count, np.nan), (len(self._rare), 1))
        slacks[self._rare] = self.holdout.slack(
            rare, system.leverages(rare, forms[_TRACE_PROBES:], alphas)
        )
        return slacks


def _shifted_solutions(factor: Factor, alpha: float, rhs: Array, others: Array) -> Array:
    """Return ``inv(A + other I) rhs`` for each other alpha, as (size, others, outputs), by Lanczos.

    With M = alpha inv(A + alpha I) and s = other / alpha - 1, that is x - s inv(I + s M) M x, where
    x is the solution at alpha. Only the second term is approximated, so a close fit stays close.
    """
    solution = factor.solve(rhs)
    shifts = others / alpha - 1
    if np.abs(shifts).max() < 1e-12:
        return solution[:, None].repeat(len(others), axis=1)
    basis, tridiagonal, norms = _lanczos(factor, alpha, solution)
    nodes, vectors = np.linalg.eigh(tridiagonal)
    gains = shifts / (1 + nodes.clip(0, 1)[..., None] * shifts)  # M's eigenvalues are in (0, 1]
    mixes = vectors @ (gains * (norms[:, None] * vectors[:, 0])[..., None])
    return solution[:, None] - (basis @ mixes).transpose(1, 2, 0)


def _lanczos(factor: Factor, alpha: float, x: Array) -> tuple[Array, Array, Array]:
    """Run Lanczos's method on M = alpha inv(A + alpha I), starting from each column of M x.

    Return the bases, (outputs, size, steps); the lower triangles of M in those bases,
    (outputs, steps, steps); and the norms of M x, (outputs,).
    """
    backend, steps = factor.backend, _LANCZOS_STEPS
    size, outputs = x.shape
    basis = backend.xp.empty((outputs, size, steps))
    lengths = backend.xp.empty((outputs, steps))
    diagonal = backend.xp.empty((outputs, steps))
    current = 0.0
    following = alpha * factor.solve(backend.to_device(x))
    for step in range(steps):
        lengths[:, step] = length = (following * following).sum(axis=0) ** 0.5
        previous, current = current, following / length.clip(1e-300, None)
        basis[..., step] = current.T
        following = alpha * factor.solve(current) - length * previous
        diagonal[:, step] = (following * current).sum(axis=0)
        following -= diagonal[:, step] * current
    basis, lengths, diagonal = map(backend.to_host, (basis, lengths, diagonal))

    tridiagonal = np.zeros((outputs, steps, steps))
    index = np.arange(steps)
    tridiagonal[:, index, index] = diagonal
    tridiagonal[:, index[1:], index[:-1]] = lengths[:, 1:]
    return basis, tridiagonal, lengths[:, 0]
