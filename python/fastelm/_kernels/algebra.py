"""The Gram matrix and the ridge solve, for features that the caller made."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._backend import open_backend
from .._backend.arrays import like
from .._backend.threads import serial_blas
from .._features.base import GivenFeatures
from .._input import parameters
from .._input.rows import Rows
from .._input.targets import read_responses
from .._input.weights import read_sample_weight
from .._solvers.precision import is_precise_enough
from .._solvers.ridge import SOLVERS, Ridge
from .._statistics.training import Job, Training
from .._types import Array


class RidgeResult(NamedTuple):
    coef: Array
    intercept: Array | float
    alpha: float
    solver: str


def gram(
    H: Any, Y: Any = None, *, sample_weight: Any = None, n_jobs: int | None = None
) -> Array | tuple[Array, Array]:
    """``HᵀH``, or ``(HᵀH, HᵀY)`` if Y is given, with rows weighted by `sample_weight`.

    For int8 H and no weights, HᵀH is exact and int64. Other results are float64. Float32 H is
    multiplied in float32, with an error that does not grow with the number of rows.

    Parameters
    ----------
    H : (rows, features)
    Y : (rows,) or (rows, outputs), optional
    sample_weight : (rows,), optional
    """
    training = _training(
        H, np.zeros(Rows(H, name="H").count) if Y is None else Y, sample_weight, n_jobs
    )
    width, training.copies = training.features.width, None
    training.memory.require(28 * width**2, f"The Gram matrix of {width:,} features")
    backend, statistics = training.backend, training.statistics()
    square = backend.to_square(statistics.gram)
    if not np.isfinite(square.diagonal()).all():
        raise ValueError(f"the squares of H overflow {training.features.precision}")
    if training.features.precision == "int8" and sample_weight is None:
        square = square.astype(np.int64)
    if Y is None:
        return like(H, square)
    cross = training.coding.decode(backend.to_host(statistics.cross)[:, :-1])
    return like(H, square), like(H, cross)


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

    Parameters
    ----------
    H : (rows, features)
        int8, float32 and float64 each take their own path.
    Y : (rows,) or (rows, outputs)
    alpha : float, list of floats or "auto"
        0 gives the minimum-norm solution; a list or "auto" is searched.
    solver : "auto", "cholesky", "dual", "qr", "svd" or "iterative"

    Returns
    -------
    A named tuple of `coef`, (features,) or (features, outputs); `intercept`; and the `alpha` and
    `solver` that were used.
    """
    problem = Ridge(
        parameters.alphas(alpha),
        parameters.one_of("solver", solver, SOLVERS),
        parameters.flag("fit_intercept", fit_intercept),
    )
    training = _training(H, Y, sample_weight, n_jobs, centre=fit_intercept)
    with serial_blas():
        solution = problem.solve(training)
        single = training.features.precision == "float32"
        if single and problem.alphas is None and not is_precise_enough(training, solution):
            rows = Rows(H, name="H", in_place=(np.float64,), otherwise=np.float64)
            solution = problem.solve(replace(training, rows=rows).through(GivenFeatures.like(rows)))
    coef, intercept = solution.network.coef, solution.network.intercept
    return RidgeResult(
        like(H, coef[:, 0] if training.y.ndim == 1 else coef),
        like(H, training.coding.decode(intercept[None])[0]),
        solution.alpha,
        solution.solver,
    )


def _training(
    H: Any, Y: Any, sample_weight: Any, n_jobs: int | None, centre: bool = False
) -> Training:
    backend = open_backend("auto", H, n_jobs)
    rows = Rows(H, name="H", in_place=(np.float64, np.float32, np.int8), otherwise=np.float64)
    weights = read_sample_weight(sample_weight, rows.count)
    y, coding = read_responses(Y, rows.count, weights, centre=centre)
    return Job(backend, rows, y, coding, weights).through(GivenFeatures.like(rows))
