"""The routes that take the Cholesky factor of HᵀH or of HHᵀ."""

from functools import partial

import numpy as np

from .._design.design import Design
from .._design.holdout import OutOfSample
from .alpha import validate
from .dual import Dual, dual_bytes
from .orthogonal import solve_by_eigenvalues, solve_orthogonally
from .primal import Primal
from .route import Cost, Objective, Sizes
from .solution import Solution
from .system import System


class Cholesky:
    name, automatic, needs_rows = "cholesky", True, False

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        return Cost(sizes.gram_bytes(2), sizes.rows * (sizes.width**2 + sizes.extent.operations))

    def solve(self, design: Design, sizes: Sizes, objective: Objective) -> Solution:
        system_of = partial(Primal, fit_intercept=objective.fit_intercept)
        alpha, held = validate(design, objective, sizes.width, system_of)
        system = system_of(design)
        if solution := _factored(system, alpha, held, self.name, objective):
            return solution
        if design.streamed:
            return solve_by_eigenvalues(system, alpha, held)
        return solve_orthogonally(design, objective.fit_intercept, alpha, held, by_svd=False)


class DualCholesky:
    name, automatic, needs_rows = "dual", True, True

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        operations = sizes.rows * (sizes.rows * sizes.width + sizes.extent.operations)
        return Cost(dual_bytes(sizes, sizes.rows), operations)

    def solve(self, design: Design, sizes: Sizes, objective: Objective) -> Solution:
        needed, columns = dual_bytes(sizes, sizes.rows), sizes.width
        if not sizes.memory.allows(needed + sizes.rows * sizes.row_bytes):
            spare = int(sizes.memory.bytes - needed) // (sizes.rows * sizes.code_bytes)
            columns = min(sizes.extent.unit_width + spare, sizes.width - 1)
        system_of = partial(Dual, fit_intercept=objective.fit_intercept, most_columns=columns)
        alpha, held = validate(design, objective, sizes.rows, system_of)
        if solution := _factored(system_of(design), alpha, held, self.name, objective):
            return solution
        design.shared.clear()
        return solve_orthogonally(design, objective.fit_intercept, alpha, held, by_svd=True)


def _factored(
    system: System, alpha: float, held: OutOfSample | None, name: str, objective: Objective
) -> Solution | None:
    """None if rounding would spoil the solution and the caller allows a safer route."""
    # Without a penalty the dual system is singular, and has no leave-one-out residuals.
    factor = system.factorise(alpha) if alpha or name != "dual" else None
    if factor and system.is_accurate(factor, alpha):
        solution = factor.solve(system.rhs)
        held = held or system.leave_one_out(factor, alpha, solution)
        return Solution(system.network(solution), alpha, name, held)
    if objective.route == name:
        raise np.linalg.LinAlgError(
            f"the features are too close to collinear for solver={name!r} with alpha={alpha:g}: "
            "raise alpha, or use solver='auto'"
        )
    return None
