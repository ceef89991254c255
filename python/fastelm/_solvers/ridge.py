"""Picks the form of the problem, the penalty, and the fastest solver that is safe."""

from dataclasses import dataclass

import numpy as np

from .._input.targets import Labels
from .._statistics.sums import Statistics
from .._statistics.training import Training
from . import gcv, leave_one_out
from .dual import Dual
from .orthogonal import solve_orthogonally
from .primal import Primal
from .solution import Solution
from .system import Factor, System

SOLVERS = ("auto", "cholesky", "dual", "qr", "svd")

# Noise in the scores seldom changes which is highest, and bias does. So with many rows, classes are
# told apart best at a lower penalty than the one with the least squared error.
_SHARE_FOR_CLASSES = 1 / 3


@dataclass(frozen=True)
class Ridge:
    alphas: list[float] | None  # None for any
    solver: str
    fit_intercept: bool

    def solve(self, training: Training) -> Solution:
        system = self._system(training)
        alpha, factor = self._choose_alpha(system, training)
        dual = isinstance(system, Dual)
        if self.solver in ("auto", "cholesky", "dual"):
            # Without a penalty the dual system is singular, and has no leave-one-out residuals.
            factor = factor or (None if dual and alpha == 0 else system.factorise(alpha))
            if factor and system.is_accurate(factor, alpha):
                solution = factor.solve(system.rhs)
                held = system.out_of_sample(factor, alpha, solution)
                return Solution(
                    system.network(solution), alpha, "dual" if dual else "cholesky", held
                )
            if self.solver != "auto":
                raise np.linalg.LinAlgError(
                    f"the features are too close to collinear for solver={self.solver!r} with "
                    f"alpha={alpha:g}: raise alpha, or use solver='auto'"
                )
        by_svd = self.solver == "svd" or (self.solver == "auto" and dual)
        centring = system.centring
        del system, factor  # frees their matrices
        return solve_orthogonally(training, centring, alpha, by_svd=by_svd)

    def _system(self, training: Training) -> System:
        features = training.features
        few_rows = training.rows.count < features.width
        if self.solver == "dual" or (few_rows and self.solver != "cholesky"):
            return Dual(training, self.fit_intercept)
        statistics = Statistics.of(training)
        return Primal(training.backend, features, statistics, self.fit_intercept, training.sample)

    def _choose_alpha(self, system: System, training: Training) -> tuple[float, Factor | None]:
        if self.alphas and len(self.alphas) == 1:
            return self.alphas[0], None
        if leave_one_out.is_cheap(training.rows.count, system.size, training.coding.width):
            return leave_one_out.choose_alpha(system, training, self.alphas), None
        alpha, factor = gcv.choose_alpha(system, self.alphas)
        if self.alphas is None and isinstance(training.coding, Labels):
            return max(alpha * _SHARE_FOR_CLASSES, system.least_alpha), None
        return alpha, factor
