"""Chooses alpha by generalised cross-validation, for systems too large to diagonalise.

GCV is leave-one-out with every row given the mean leverage: residual² / (rows − parameters)².
Both parts are sums over the eigenvalues of A. A few Lanczos steps with one Cholesky factor
estimate them for every alpha within a factor of 30 of the factor's own.
"""

import math
from collections.abc import Callable

import numpy as np

from .._types import Array
from .lanczos import lanczos
from .system import Factor, System

_REACH = 30.0
_STEPS = 10
_PROBES = 6
_MOST_OUTPUTS = 10  # more are mixed at random into this many
_WORTH_MOVING = 1e-3  # the share of the error that pays for another factorisation
_MOST_MOVES = 6


def choose_alpha(system: System, alphas: list[float] | None) -> tuple[float, Factor | None]:
    """Returns alpha, and its factor if that is at hand."""
    if alphas:
        return _best_of(system, np.array(alphas)), None
    alpha = max(system.typical_diagonal / 100, system.least_alpha)
    for _ in range(_MOST_MOVES):
        grid = np.maximum(alpha * _REACH ** np.linspace(-1, 1, 25), system.least_alpha)
        factor = system.factorise(alpha)
        errors = _errors(system, factor, alpha, grid)
        if not np.isfinite(errors).any():  # more parameters than the rows are worth
            alpha, factor = alpha * _REACH**2, None
            continue
        best = int(np.argmin(errors))
        if errors[best] >= (1 - _WORTH_MOVING) * errors[len(grid) // 2]:
            return alpha, factor
        alpha, factor = float(grid[best]), None
        if 0 < best < len(grid) - 1:
            break
    return alpha, None


def _best_of(system: System, alphas: Array) -> float:
    safe = np.maximum(alphas, system.least_alpha)
    errors: list[float] = []
    while len(errors) < len(safe):
        rest = safe[len(errors) :]
        near = rest[rest <= rest[0] * _REACH**2]
        centre = math.sqrt(near[0]) * math.sqrt(near[-1])
        errors.extend(_errors(system, system.factorise(centre), centre, near))
    return float(alphas[::-1][np.argmin(errors[::-1])])  # ties go to the larger penalty


def _errors(system: System, factor: Factor | None, alpha: float, others: Array) -> Array:
    if factor is None:
        return np.full(len(others), np.inf)
    backend, solution = system.backend, factor.solve(system.rhs)
    residual = system.residual_squares(solution, alpha)
    if solution.shape[1] > _MOST_OUTPUTS:
        mix = backend.probes(solution.shape[1], _MOST_OUTPUTS) / np.sqrt(_MOST_OUTPUTS)
        solution = backend.host.product(solution, mix)
    probes = np.sign(backend.probes(system.size, _PROBES)) / np.sqrt(_PROBES)

    # alpha inv(A + alpha I) has its eigenvalues in (0, 1], whatever the scale of the problem.
    nodes, masses = _quadrature(lambda x: alpha * factor.solve(x), np.hstack([probes, solution]))
    eigenvalues = (alpha / nodes.clip(1e-16, 1) - alpha)[..., None]
    masses = masses[..., None]
    used = (masses * eigenvalues / (eigenvalues + others))[:_PROBES].sum(axis=(0, 1))
    change = (masses * system.residual_change(eigenvalues, alpha, others))[_PROBES:].sum(
        axis=(0, 1)
    )
    # Near interpolation the probes' error could be all that seems left, so allow for it.
    doubt = np.sqrt(2 * used * (1 - used / system.size).clip(0) / _PROBES)
    left = system.freedom - used - (2 * doubt if system.freedom < system.size - 1 else 0)
    squares = np.maximum(residual + change, residual / _REACH**2)
    return np.where(left >= 1, squares / np.maximum(left, 1) ** 2, np.inf)


def _quadrature(multiply: Callable[[Array], Array], starts: Array) -> tuple[Array, Array]:
    """For each column s, nodes and masses with ``sᵀ f(M) s ≈ Σ mass f(node)``, by Lanczos."""
    _, tridiagonal, norms = lanczos(multiply, starts, _STEPS)
    nodes, vectors = np.linalg.eigh(tridiagonal)
    return nodes, (norms[:, None] * vectors[:, 0]) ** 2
