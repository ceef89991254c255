"""Regularisation paths: the out-of-sample scores of the judging rows, at any alpha."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from ..._design.holdout import Holdout, OutOfSample, ValidationRows, block_sums
from ..._input.sampling import row_numbers, runs
from ..._input.targets import Labels
from ..._types import Array
from ..solution import Validation
from ..systems.system import Factor, System, median_above_zero

_LANCZOS_STEPS = 13  # within a reach of 18, each leaves at most 0.62 of the error
_QUICK_TO_FACTOR = 640  # up to this size, a new factor takes less time than those steps
_EXACT_ROWS = 16  # rare rows that get their own leverage: each costs as much as an output
_PROBES = 6  # for a trace: they count a thousand parameters to within twenty


class Path(ABC):
    reach = math.inf  # alphas within this factor of one another's centre share their work
    exact = False
    per_decade = 4  # alphas to try: the error changes by under 1% between neighbours near the best

    def __init__(self, system: System, holdout: Holdout, validation_rows: ValidationRows) -> None:
        self.system, self.holdout, self.validation_rows = system, holdout, validation_rows.rows
        self.truth = holdout.judged(validation_rows, np.empty(0))
        # Where real problems tend to be best: the typical feature is shrunk by 1%.
        self.start = max(median_above_zero(system.diagonal) / 100, system.least_alpha)

    def errors(self, alphas: Array) -> Array:
        """The errors of some rising alphas, (blocks, alphas, outputs). NaN where not known.

        Classes count as one output, since they compete.
        """
        coding, targets, weights = self.holdout.data.coding, self.truth.targets, self.truth.weights
        classes, blocks = isinstance(coding, Labels), len(block_sums(weights, weights))
        errors, first = np.zeros((blocks, len(alphas), 1 if classes else coding.width)), 0
        safe = np.maximum(alphas, self.system.least_alpha)
        while first < len(alphas):
            near = slice(first, int(np.searchsorted(safe, safe[first] * self.reach**2, "right")))
            for outputs in self._output_runs(near.stop - first):
                losses = coding.losses(
                    self.scores(alphas[near], outputs), targets[:, None, outputs]
                )
                losses = losses.sum(axis=2, keepdims=True) if classes else losses
                errors[:, near, slice(None) if classes else outputs] += block_sums(losses, weights)
            first = near.stop
        return errors

    def out_of_sample(self, found: Validation) -> OutOfSample:
        scores = np.empty_like(self.truth.targets)
        for alpha, outputs in found.by_alpha():
            parts = [self.scores(np.array([alpha]), run)[:, 0] for run in self._output_runs(1)]
            scores[:, outputs] = np.hstack(parts)[:, outputs]
        return replace(self.truth, scores=scores)

    def _output_runs(self, n_alphas: int) -> list[slice]:
        """As many outputs at a time as keep their scores, solutions and Lanczos basis to a tile."""
        rows, outputs = self.truth.targets.shape
        values = (rows + self.system.size) * n_alphas + self.system.size * _LANCZOS_STEPS
        return runs(outputs, self.system.backend.most_tile_bytes // (8 * values))

    @abstractmethod
    def scores(self, alphas: Array, outputs: slice) -> Array:
        """(judges, alphas, outputs), for alphas within reach of one another."""


class LeaveOneOutPath(Path):
    """Exact, from one eigendecomposition of a system that has all the rows."""

    exact = True

    def __init__(self, system: System, holdout: Holdout) -> None:
        super().__init__(system, holdout, holdout.sample())
        self._eigenvalues, vectors = system.spectrum(margin=system.size**0.5)
        self._rows, self._rhs = system.rotated(self.validation_rows, self._eigenvalues, vectors)

    def scores(self, alphas: Array, outputs: slice) -> Array:
        times, targets = self.system.backend.host.product, self.truth.targets[:, None, outputs]
        shrinkage = 1 / (self._eigenvalues[:, None] + alphas)
        leverage = self.system.leverage + times(self._rows * self._rows, shrinkage)
        coef = shrinkage[:, :, None] * self._rhs[:, None, outputs]
        fitted = times(self._rows, coef.reshape(len(coef), len(alphas) * targets.shape[2]))
        fitted = fitted.reshape(len(targets), len(alphas), -1) + self.system.mean[outputs]
        return (
            targets
            - (targets - fitted) / self.holdout.slack(self.validation_rows, leverage)[..., None]
        )


class HeldOutPath(Path):
    """From a system that has not seen the judges. One Cholesky factor serves all nearby alphas."""

    reach = 18.0  # at 32, the errors at the ends of a window were seen to be three times too high
    _centre, _factor = 0.0, None

    def scores(self, alphas: Array, outputs: slice) -> Array:
        return self._fitted(self._solutions(self.system.rhs[:, outputs], alphas), outputs)

    def solution(self, found: Validation) -> Array:
        """Return the system's solution, with each output at its own alpha."""
        solution = np.empty_like(self.system.rhs)
        for alpha, outputs in found.by_alpha():
            rhs = self.system.rhs[:, outputs]
            if self.system.size <= _QUICK_TO_FACTOR:
                self._centre, self._factor = 0.0, None
            solution[:, outputs] = self._solutions(rhs, np.array([alpha]))[:, 0]
        return solution

    def fitted(self, solution: Array) -> Array:
        """Return the held-out rows' scores for a solution."""
        return self._fitted(solution[:, None], slice(None))[:, 0]

    def _solutions(self, rhs: Array, alphas: Array) -> Array:
        alphas = np.maximum(alphas, self.system.least_alpha)
        if not self._centre / self.reach <= alphas[0] <= alphas[-1] <= self._centre * self.reach:
            self._centre, self._factor = math.sqrt(alphas[0]) * math.sqrt(alphas[-1]), None
        while self._factor is None:
            self._factor = self.system.factorise(self._centre)
            self._centre *= 1 if self._factor else self.reach
        return _shifted_solutions(self._factor, self._centre, rhs, alphas)

    def _fitted(self, solutions: Array, outputs: slice) -> Array:
        scores = self.system.scores(self.validation_rows, solutions.reshape(len(solutions), -1))
        return scores.reshape(len(scores), *solutions.shape[1:]) + self.system.mean[outputs]


class CrossValidationPath(HeldOutPath):
    """Generalised cross-validation: leave-one-out, where all but rare rows have mean leverage.

    It is for systems that nearly interpolate, where a fit without a fifth of the rows would want
    quite another alpha.
    """

    def __init__(self, system: System, holdout: Holdout) -> None:
        super().__init__(system, holdout, holdout.sample(rare=_EXACT_ROWS))
        rows = row_numbers(self.validation_rows, system.design.count)
        self._rare = np.isin(rows, np.concatenate([rows[:0], *holdout.data.strata]))
        self._rare &= np.cumsum(self._rare) <= 2 * _EXACT_ROWS
        self._rare_rows, self._slack = rows[self._rare], (np.zeros(0), np.zeros(0))

    def scores(self, alphas: Array, outputs: slice) -> Array:
        if not np.array_equal(self._slack[0], alphas):
            self._slack = alphas, self._slacks(np.maximum(alphas, self.system.least_alpha))
        targets = self.truth.targets[:, None, outputs]
        return targets - (targets - super().scores(alphas, outputs)) / self._slack[1][..., None]

    def _slacks(self, alphas: Array) -> Array:
        system, rare, count = self.system, self._rare_rows, self.holdout.distinct
        vectors = np.sign(system.backend.probes(system.size, _PROBES))
        vectors = np.hstack([vectors, system.leverage_vectors(rare)]) if len(rare) else vectors
        forms = np.einsum("jv,jav->va", vectors, self._solutions(vectors, alphas))
        parameters = (system.size - alphas * forms[:_PROBES].mean(axis=0)).clip(0)
        left = count - parameters - (system.leverage > 0)
        if count < system.size:  # the probes' own error could then be all that seems left
            left -= 2 * np.sqrt(2 * parameters * (1 - parameters / system.size).clip(0) / _PROBES)
        slacks = np.tile(np.where(left >= 1, left / count, np.nan), (len(self._rare), 1))
        slacks[self._rare] = self.holdout.slack(
            rare, system.leverages(rare, forms[_PROBES:], alphas)
        )
        return slacks


def _shifted_solutions(factor: Factor, alpha: float, rhs: Array, others: Array) -> Array:
    """``inv(A + other I) rhs`` for each other alpha, as (size, others, outputs), by Lanczos.

    With M = alpha inv(A + alpha I) and s = other / alpha - 1, that is x - s inv(I + s M) M x, where
    x is the solution at alpha. Only the second term is approximated, so a close fit stays close.
    """
    solution, shifts = factor.solve(rhs), others / alpha - 1
    if np.abs(shifts).max() < 1e-12:
        return solution[:, None].repeat(len(others), axis=1)
    backend, steps, outputs = factor.backend, _LANCZOS_STEPS, rhs.shape[1]
    basis = backend.xp.empty((outputs, len(rhs), steps))
    lengths, diagonal = backend.xp.empty((outputs, steps)), backend.xp.empty((outputs, steps))
    following, current = alpha * factor.solve(backend.to_device(solution)), 0.0
    for step in range(steps):
        lengths[:, step] = length = (following * following).sum(axis=0) ** 0.5
        previous, current = current, following / length.clip(1e-300, None)
        basis[..., step] = current.T
        following = alpha * factor.solve(current) - length * previous
        diagonal[:, step] = (following * current).sum(axis=0)
        following -= diagonal[:, step] * current
    basis, lengths, diagonal = map(backend.to_host, (basis, lengths, diagonal))
    tridiagonal, norms, each = np.zeros((outputs, steps, steps)), lengths[:, 0], np.arange(steps)
    tridiagonal[:, each, each], tridiagonal[:, each[1:], each[:-1]] = diagonal, lengths[:, 1:]

    nodes, vectors = np.linalg.eigh(tridiagonal)
    gains = shifts / (1 + nodes.clip(0, 1)[..., None] * shifts)  # M's eigenvalues are in (0, 1]
    mixes = vectors @ (gains * (norms[:, None] * vectors[:, 0])[..., None])
    return solution[:, None] - (basis @ mixes).transpose(1, 2, 0)
