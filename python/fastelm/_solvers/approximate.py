"""``keep_statistics="approximate"``: a quadratic with the slope of the objective at its solution,
and the curvature of a sample of the rows."""

import warnings
from dataclasses import replace

import numpy as np

from .._backend import Backend
from .._design.design import Design
from .._design.statistics import Statistics
from .._types import Array
from .primal import Primal
from .sketch import PrimalSketch
from .solution import Solution

_DAMPINGS = (0, 0.125, 0.25, 0.5, 1, 2, 4, 8)  # of the earlier curvature, tried in turn
_LEAST_LEFT = 0.4  # of a direction's share of the curvature: with less, a step along it overshoots


def approximate_statistics(
    design: Design, solution: Solution, fit_intercept: bool
) -> Statistics | None:
    """None if the solve had no such sample."""
    if not isinstance(sketch := design.shared.pop("sketch", None), PrimalSketch):
        return None
    backend, features, sums = design.backend, design.features, sketch.statistics
    sums.gram.add_diagonal(backend.to_device(sketch.shrinkage / features.step**2))
    codes, weight = design.moments().codes, sums.totals[-1]
    (coef, intercept), alphas = solution.network.for_codes, solution.alphas
    penalty = (solution.alpha if alphas is None else alphas) * coef / features.step[:, None] ** 2
    # The normal equations, solved for their right side.
    cross = backend.symmetric_product(sums.gram, coef) + np.outer(codes, intercept) + penalty
    if not fit_intercept:
        cross -= np.outer(
            features.offset / features.step, sums.totals[:-1] - codes @ coef - weight * intercept
        )
    return replace(sums, cross=backend.to_device(np.column_stack([cross, codes])))


def damped(design: Design, before: Primal, earlier: Statistics, alpha: float) -> Statistics:
    """The design's statistics, which are `earlier` less some rows, made safe to solve.

    Rows' true curvature can exceed what an estimate has. Then some of the earlier curvature is put
    back, about the earlier solution, which shortens the step from it.
    """
    backend, sums = design.backend, design.statistics
    share = sums.totals[-1] / earlier.totals[-1]

    def with_earlier(amount: float, coef: Array) -> Statistics:
        return _with_curvature(backend, sums, earlier, amount, coef)

    for damping in _DAMPINGS:
        system = Primal(design, True, with_earlier(damping - _LEAST_LEFT * share, 0 * before.rhs))
        if system.factorise(max(alpha / 2, 100 * system.least_alpha)):
            break
    else:
        raise ValueError(
            "approximate statistics cannot forget these rows: fit with keep_statistics=True"
        )
    if not damping:
        return sums
    warnings.warn(
        "This model's statistics are approximate, so it forgets so many or such unusual rows only "
        "in part. Fit it again without them, or with keep_statistics=True.",
        stacklevel=6,
    )
    factor = before.factorise(max(alpha, 100 * before.least_alpha))
    assert factor
    return with_earlier(damping, design.features.step[:, None] * factor.solve(before.rhs))


def _with_curvature(
    backend: Backend, sums: Statistics, other: Statistics, amount: float, coef: Array
) -> Statistics:
    """Adds so much of the other's centred Gram matrix, and leaves the slope at `coef` as it is."""
    codes, root = backend.to_host(other.cross[:, -1]), other.totals[-1] ** 0.5
    gram = backend.assemble(other.gram, np.ones(len(codes)), codes / root, codes / root / 2, 0)
    gram.data[...] *= amount
    cross = sums.cross.copy()
    cross[:, :-1] += backend.to_device(backend.symmetric_product(gram, coef))
    gram.data[...] += sums.gram.data
    return replace(sums, gram=gram, cross=cross)
