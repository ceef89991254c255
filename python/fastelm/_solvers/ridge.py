"""Picks the form of the problem, the penalty, and the fastest solver that is safe."""

from dataclasses import dataclass, replace

import numpy as np

from .._features.base import Extent
from .._input.targets import Labels
from .._input.views import view_count
from .._statistics.training import Job, Training
from . import gcv, held_out, leave_one_out
from .dual import Dual
from .iterative import alpha_for_all_rows, solve_iteratively
from .orthogonal import solve_by_eigenvalues, solve_orthogonally
from .plan import Plan, Planner
from .primal import Primal
from .solution import Solution
from .system import Factor, System

SOLVERS = ("auto", "cholesky", "dual", "qr", "svd", "iterative")

# Noise in the scores seldom changes which is highest, and bias does. So with many rows, classes are
# told apart best at a lower penalty than the one with the least squared error.
_SHARE_FOR_CLASSES = 1 / 3
_NO_HURRY = 300  # a system this small is diagonalised as soon as it is estimated


@dataclass(frozen=True)
class Ridge:
    alphas: list[float] | None  # None for any
    solver: str
    fit_intercept: bool
    keep_statistics: bool | str = False
    hurried: bool = False  # estimate alpha even where exact leave-one-out is affordable

    def plan(self, job: Job, extent: Extent, precision: str) -> Plan:
        """Raises MemoryError if no route fits."""
        return Planner(job, extent, precision).choose(self.solver, keeps=self.keep_statistics)

    def solve(self, training: Training) -> Solution:
        features = training.features
        if training.streamed:
            return self._solve(training, Plan("gram"))
        plan = self.plan(training, features.extent, features.precision)
        return (self._solve_views if training.rows.augment else self._solve)(training, plan)

    def _solve_views(self, training: Training, plan: Plan) -> Solution:
        """Takes alpha and the out-of-sample scores from held-out images, then learns those too."""
        kept, rows = held_out.split(training)
        if not len(rows):
            return self._solve(training, plan)
        originals = training.subset(rows[:: view_count(training.rows.augment)])
        if plan.route == "iterative":
            solution = self._solve(kept, plan)
            alpha, scores = solution.alpha, held_out.scored(solution.network, originals)[0]
        else:
            system = self._system(kept, plan, dual=plan.route == "dual")
            alpha, scores = held_out.choose_alpha(system, originals, self.alphas)
            del system
        if kept.summed:
            for batch in training.subset(rows).batches("fitting"):
                kept.summed.add(training.backend, batch)
            training.summed = kept.summed
        solution = replace(self, alphas=[alpha])._solve(training, plan)
        return replace(solution, out_of_sample=scores)

    def _solve(self, training: Training, plan: Plan) -> Solution:
        features = training.features
        if plan.route == "iterative":
            sample = training.subset(training.sample_index(plan.sketch_rows))
            sketch = self._system(sample, plan, dual=sample.rows.count < features.width)
            alpha = self._choose_alpha(sketch, sample)[0]
            if self.alphas is None:
                alpha = alpha_for_all_rows(sketch, alpha, sample.rows.count / training.rows.count)
            return solve_iteratively(training, sketch, alpha, plan.cache_bytes)

        dual = plan.route == "dual"
        system = self._system(training, plan, dual=dual)
        alpha, factor = self._choose_alpha(system, training)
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
        del factor  # frees its matrix
        if training.streamed:
            assert isinstance(system, Primal)
            return solve_by_eigenvalues(training, system, alpha)
        centring = system.centring
        del system
        by_svd = self.solver == "svd" or (self.solver == "auto" and dual)
        return solve_orthogonally(training, centring, alpha, by_svd=by_svd)

    def _system(self, training: Training, plan: Plan, *, dual: bool) -> System:
        if dual:
            return Dual(training, self.fit_intercept, plan.block_columns)
        return Primal(training, training.statistics(), self.fit_intercept)

    def _choose_alpha(self, system: System, training: Training) -> tuple[float, Factor | None]:
        if self.alphas and len(self.alphas) == 1:
            return self.alphas[0], None
        hurried = self.hurried and system.size > _NO_HURRY
        if not hurried and leave_one_out.is_cheap(training, system.size):
            return leave_one_out.choose_alpha(system, training, self.alphas), None
        alpha, factor = gcv.choose_alpha(system, self.alphas)
        if self.alphas is None and isinstance(training.coding, Labels):
            return max(alpha * _SHARE_FOR_CLASSES, system.least_alpha), None
        return alpha, factor
