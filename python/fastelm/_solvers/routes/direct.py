"""The routes that take the Cholesky factor of HᵀH or of HHᵀ."""

from functools import partial

import numpy as np

from ..._design.design import Design
from ..penalty.alpha import validate
from ..solution import Solution, Validation
from ..systems.dual import Dual, dual_bytes
from ..systems.primal import Primal, RoughPrimal
from ..systems.system import System
from .orthogonal import solve_by_eigenvalues, solve_orthogonally
from .route import Cost, Objective, Sizes


class Cholesky:
    """The `Route` that factors HᵀH + alpha I, or takes a safer solve if that is inaccurate."""

    name = "cholesky"
    automatic = True
    needs_rows = False

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        return Cost(sizes.gram_bytes(2), sizes.rows * (sizes.width**2 + sizes.extent.operations))

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        system_of = partial(RoughPrimal, fit_intercept=objective.fit_intercept)
        return validate(design, objective, sizes.width, system_of)

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, validation: Validation
    ) -> Solution:
        system = Primal(design, objective.fit_intercept)
        solution = _solve_by_cholesky(system, validation, self.name, objective)
        if solution:
            return solution
        if design.streamed:
            return solve_by_eigenvalues(system, validation)
        return solve_orthogonally(design, objective.fit_intercept, validation, by_svd=False)


class DualCholesky:
    """The `Route` that factors HHᵀ + alpha I, or takes the SVD if that is inaccurate."""

    name = "dual"
    automatic = True
    needs_rows = True

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        operations = sizes.rows * (sizes.rows * sizes.width + sizes.extent.operations)
        return Cost(dual_bytes(sizes, sizes.rows), operations)

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        return validate(design, objective, sizes.rows, partial(_dual, sizes, objective))

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, validation: Validation
    ) -> Solution:
        solution = _solve_by_cholesky(
            _dual(sizes, objective, design), validation, self.name, objective
        )
        if solution:
            return solution
        design.reusable.clear()
        return solve_orthogonally(design, objective.fit_intercept, validation, by_svd=True)


def _dual(sizes: Sizes, objective: Objective, design: Design) -> Dual:
    """Return the design's dual system, which holds as many features at a time as memory allows."""
    needed = dual_bytes(sizes, sizes.rows)
    columns = sizes.width
    if not sizes.memory.allows(needed + sizes.rows * sizes.row_bytes):
        spare_columns = int(sizes.memory.bytes - needed) // (sizes.rows * sizes.code_bytes)
        columns = min(sizes.extent.unit_width + spare_columns, sizes.width - 1)
    return Dual(design, objective.fit_intercept, columns)


def _solve_by_cholesky(
    system: System, validation: Validation, name: str, objective: Objective
) -> Solution | None:
    """Solve a system by its Cholesky factor. Return None if rounding would spoil the solution.

    If the caller asked for this route by name, raise LinAlgError instead.
    """
    alpha, _, held = validation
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
