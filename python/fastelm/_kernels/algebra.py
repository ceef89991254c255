"""The Gram matrix and the ridge solve, for features that the caller made."""

from typing import Any, NamedTuple

import numpy as np

from .._backend.arrays import like
from .._backend.threads import serial_blas
from .._design.dataset import Dataset
from .._design.design import Design
from .._docstrings import documented
from .._features.blocks.identity import Identity
from .._features.concat import Concat
from .._input.rows import Rows
from .._input.target_checks import read_responses
from .._input.weights import read_sample_weight
from .._settings.memory import MemoryLimit
from .._settings.resources import Resources
from .._solvers.precision import for_given_features, solve_precisely
from .._solvers.ridge import Ridge
from .._types import Array
from .glossary import KERNELS

# In float64: the triangle, the square, and two more squares while that is made symmetric or whole.
_GRAM_BYTES_PER_ENTRY = 28


class RidgeResult(NamedTuple):
    """The coefficients and intercept that `ridge` found, and the alpha and solver it used."""

    coef: Array
    intercept: Array | float
    alpha: float
    solver: str


@documented(KERNELS)
def gram(
    H: Any, Y: Any = None, *, sample_weight: Any = None, n_jobs: int | None = None
) -> Array | tuple[Array, Array]:
    """Return ``HᵀH``, or ``(HᵀH, HᵀY)`` if Y is given, with rows weighted by `sample_weight`.

    For int8 H and no weights, HᵀH is exact and int64. Other results are float64. Float32 H is
    multiplied in float32, with an error that does not grow with the number of rows.

    Examples
    --------
    >>> import numpy as np
    >>> from fastelm import kernels
    >>> kernels.gram(np.int8([[1, 2], [3, 4]])).tolist()
    [[10, 14], [14, 20]]
    """
    targets = np.zeros(Rows.of(H, name="H").count) if Y is None else Y
    design = _design(H, targets, sample_weight, n_jobs)
    backend = design.backend
    width, precision = design.features.width, design.features.precision
    needed = _GRAM_BYTES_PER_ENTRY * width**2
    design.data.resources.memory.require(needed, f"The Gram matrix of {width:,} features")
    square = backend.to_square(design.statistics.gram)
    if not np.isfinite(square.diagonal()).all():
        raise ValueError(f"the squares of H overflow {precision}")
    if precision == "int8" and sample_weight is None:
        square = square.astype(np.int64)
    if Y is None:
        return like(H, square)
    cross = design.data.coding.decode(backend.to_host(design.statistics.cross)[:, :-1])
    return like(H, square), like(H, cross)


@documented(KERNELS)
def ridge(
    H: Any,
    Y: Any,
    alpha: Any = "auto",
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    solver: str = "auto",
    n_jobs: int | None = None,
) -> RidgeResult:
    """Minimise ``Σ wᵢ ‖Yᵢ − intercept − Hᵢ coef‖² + alpha ‖coef‖²``.

    Returns
    -------
    named tuple
        `coef`, (features,) or (features, outputs); `intercept`; and the `alpha` and `solver` used.

    Examples
    --------
    >>> from fastelm import kernels
    >>> kernels.ridge([[0.0], [1.0], [2.0]], [1, 3, 5], alpha=0).coef.round(6)
    array([2.])
    """
    problem = Ridge.checked(alpha, solver, fit_intercept)
    design = _design(H, Y, sample_weight, n_jobs, centre=fit_intercept)
    precision = for_given_features(design.features.precision, searching=problem.alphas is None)
    with serial_blas():
        design, solution = solve_precisely(problem, design, precision)
    coef, intercept = solution.network.coef, solution.network.intercept
    return RidgeResult(
        like(H, coef[:, 0] if design.data.y.ndim == 1 else coef),
        like(H, design.data.coding.decode(intercept[None])[0]),
        solution.alpha,
        solution.route,
    )


def _design(H: Any, Y: Any, sample_weight: Any, n_jobs: int | None, centre: bool = False) -> Design:
    """Check the arguments, and return a design whose features are the columns of H as they are."""
    resources = Resources("auto", n_jobs, MemoryLimit())
    backend = resources.open(H)
    rows = Rows.of(H, name="H", in_place=(np.float64, np.float32, np.int8), otherwise=np.float64)
    weights = read_sample_weight(sample_weight, rows.count)
    y, coding = read_responses(Y, rows.count, weights, centre=centre)
    features = Concat((Identity(range(rows.size), rows.source.dtype.name),))
    return Design(Dataset(backend, resources, rows, y, coding, weights), features)
