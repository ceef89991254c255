"""A penalty for each block of features, by the judges' error.

With one Cholesky factor, the solutions for all nearby penalties lie close to a small subspace: that
of the solution's first few derivatives. Hundreds of combinations are then tried in it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from .._design.holdout import Holdout, Judges
from .._input.targets import Labels
from .._types import Array
from .primal import Primal
from .system import Factor

_STEPS = 3.0 ** np.arange(-3, 4)  # of each penalty: the error is flat between neighbours
_ORDER = 3  # of the derivatives: at the ends of those steps, the error is then right to about 1%
_MOST_OUTPUTS = 3  # of more, so many random mixtures stand for them all
_WORTH_MOVING = 0.995  # of the error, for a step at an edge to be followed with a new factor
_PROBES = 6  # for a trace: they count a hundred parameters to within six


class Weighing(NamedTuple):
    penalties: Array
    error: float  # in units of its own
    parameters: float  # the degrees of freedom that the first block has
    without_first: float  # the error if that block is all but switched off


def weigh_blocks(system: Primal, holdout: Holdout, judges: Judges, start: Array) -> Weighing:
    """For a system that has not seen the judges."""
    sizes = [own.stop - own.start for own in system.design.features.columns]
    members = np.repeat(np.eye(len(sizes)), sizes, axis=0)
    grid, penalties = np.array(list(product(_STEPS, repeat=len(sizes)))), start
    for _ in range(3):
        centre = np.maximum(penalties, 100 * system.least_alpha)
        while (factor := system.factorise(members @ centre)) is None:
            centre = 10 * centre
        errors, parameters = _errors(system, factor, members * centre, grid, holdout, judges)
        # Among equals, the largest penalties risk least.
        best = int(np.argmin(errors * (1 - 2e-4 * np.log(grid).sum(axis=1))))
        inside = ((grid > _STEPS[0]) & (grid < _STEPS[-1])).all(axis=1)
        penalties = centre * grid[best]
        del factor
        if errors[best] >= _WORTH_MOVING * errors[inside].min():
            break
    without_first = errors[grid[:, 0] == _STEPS[-1]].min()
    return Weighing(penalties, float(errors[best]), parameters, float(without_first))


def _errors(
    system: Primal, factor: Factor, penalties: Array, grid: Array, holdout: Holdout, judges: Judges
) -> tuple[Array, float]:
    """At each multiple of `penalties`, which has a column for each block."""
    truth, coding = holdout.judged(judges, np.empty(0)), holdout.data.coding
    mixing, whole = np.eye(coding.width), penalties.sum(axis=1)
    if mixed := coding.width > _MOST_OUTPUTS:
        units = (
            1
            if isinstance(coding, Labels)
            else system.target_variances.clip(1e-300)[:, None] ** 0.5
        )
        mixing = system.backend.probes(coding.width, _MOST_OUTPUTS) / units
    sides, solutions = [system.rhs @ mixing], []
    for _ in range(_ORDER):
        solutions.append(factor.solve(sides[-1]))
        sides.append(np.hstack([own[:, None] * solutions[-1] for own in penalties.T]))
    solutions.append(factor.solve(sides[-1]))
    all_sides, vectors, outputs = np.hstack(sides), np.hstack(solutions), mixing.shape[1]
    scores, errors = system.scores(judges.rows, vectors), []
    for k in range(outputs):
        v, r = vectors[:, k::outputs], all_sides[:, k::outputs]
        basis = _orthonormal(v.T @ r)
        forms = np.array([basis.T @ ((v.T * own) @ v) @ basis for own in penalties.T])
        matrices = np.eye(basis.shape[1]) + np.tensordot(grid - 1, forms, 1)
        coef = np.linalg.solve(matrices, (basis.T @ (v.T @ r[:, :1]))[None])[..., 0]
        fitted = scores[:, k::outputs] @ (basis @ coef.T) + system.mean @ mixing[:, k]
        targets = truth.targets @ mixing[:, [k]]
        errors.append(
            truth.weights @ ((fitted - targets) ** 2 if mixed else coding.losses(fitted, targets))
        )
    by_output = np.array(errors).clip(1e-300)
    total = (
        by_output.sum(axis=0)
        if isinstance(coding, Labels)
        else np.exp(np.log(by_output).mean(axis=0))
    )
    probes = np.sign(system.backend.probes(len(whole), _PROBES)) * penalties[:, :1] ** 0.5
    return total, float(np.count_nonzero(penalties[:, 0]) - factor.inverse_form(probes).mean())


def _orthonormal(products: Array) -> Array:
    """Mixtures of vectors with these inner products, but for any that rounding hides."""
    lengths = np.sqrt(products.diagonal().clip(1e-300))
    values, vectors = np.linalg.eigh(products / lengths / lengths[:, None])
    kept = values > 1e-9
    return vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]
