"""QR and the SVD. They work on H itself, so they keep the digits that forming HᵀH loses."""

import math

import numpy as np

from ..._backend import Backend
from ..._design.design import Design
from ..._design.holdout import OutOfSample
from ..._design.statistics import QR_ROWS, Root, Statistics
from ..._input.sampling import runs
from ..._types import Array
from ..penalty.alpha import validate
from ..solution import Solution, Validation
from ..systems.dual import Dual
from ..systems.primal import Primal, exact_sample
from ..systems.system import Centring, Factor, System
from .route import Cost, Objective, Sizes


class QR:
    name, automatic, needs_rows, by_svd = "qr", False, True, False

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        return Cost(sizes.base + _bytes(sizes.rows, sizes.width, self.by_svd), math.inf)

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        def system_of(some: Design) -> System:
            if sizes.rows < sizes.width:
                return Dual(some, objective.fit_intercept, sizes.width)
            root = some.summed(Root)
            sums = Statistics.of_root(
                some.backend, root.matrix(some.backend), sizes.width, root.count
            )
            return Primal(some, objective.fit_intercept, sums)

        return validate(design, objective, min(sizes.rows, sizes.width), system_of)

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, known: Validation
    ) -> Solution:
        return solve_orthogonally(design, objective.fit_intercept, known, by_svd=self.by_svd)


class SVD(QR):
    name, by_svd = "svd", True


def solve_orthogonally(
    design: Design, fit_intercept: bool, known: Validation, *, by_svd: bool
) -> Solution:
    """By QR, unless `by_svd` is set or QR finds the penalised problem singular."""
    alpha, _, held = known
    backend, features, width = design.backend, design.features, design.features.width
    design.data.resources.memory.require(
        _bytes(design.count, width, by_svd),
        f"With alpha={alpha:g}, a safe solve of {width:,} features",
    )
    root = design.summed(Root).matrix(backend)
    ones, sums = root[:, :1], np.einsum("i,ij->j", root[:, 0], root)
    totals = np.append(sums[width + 1 :], sums[0])
    centring = Centring.of(features, sums[1 : width + 1], totals, fit_intercept)
    reduced = root[:, 1:] * np.append(features.step, np.ones(len(totals) - 1))
    reduced -= ones * np.append(centring.origin, centring.targets)

    # Directions weaker than this, beside the strongest, are the features' own rounding.
    cutoff = np.finfo("f" if features.precision == "float32" else "d").eps * max(width**0.5, 16)
    validation_rows, times = exact_sample(design, width), backend.host.product
    rows = centring.rows(design, validation_rows.rows)

    def leave_one_out(coef: Array, forms: Array) -> OutOfSample:
        fitted = times(rows, coef) + centring.targets
        return held or design.holdout.left_out(validation_rows, fitted, forms + centring.leverage)

    if not by_svd:
        r = _penalised_r(backend, reduced, width, alpha)
        factor = Factor(backend, backend.from_square(r[:, :width].T))
        if _has_full_rank(factor, r[:, :width], cutoff):
            coef = backend.substitute(factor.lower, r[:, width:], transposed=True)
            scores = leave_one_out(coef, factor.inverse_form(rows.T))
            return Solution(centring.network(coef), alpha, "qr", scores)

    left, singular, right = np.linalg.svd(reduced[:, :width], full_matrices=False)
    # Centring leaves rounding in proportion to the features' size before it.
    uncentred = np.linalg.norm(features.offset + centring.origin) * np.sqrt(totals[-1])
    kept = singular > cutoff * max(singular[0], uncentred)
    left, singular, right = left[:, kept], singular[kept], right[kept]
    projected = times(left.T, reduced[:, width:])

    def coef_at(penalty: float) -> Array:
        return times(right.T, (singular / (singular**2 + penalty))[:, None] * projected)

    # Left-out residuals are 0/0 for a fit that interpolates, so take them just short of that.
    slight = alpha or 1e-3 * singular.min(initial=np.inf) ** 2
    forms = (times(rows, right.T) ** 2 / (singular**2 + slight)).sum(axis=1)
    scores = leave_one_out(coef_at(slight), forms)
    return Solution(centring.network(coef_at(alpha)), alpha, "svd", scores)


def solve_by_eigenvalues(system: Primal, known: Validation) -> Solution:
    """The most that HᵀH alone allows: directions within its rounding noise are dropped."""
    (alpha, _, held), design, times = known, system.design, system.backend.host.product
    design.data.resources.memory.require(
        40 * system.size**2, f"With alpha={alpha:g}, a safe solve of {system.size:,} features"
    )
    eigenvalues, vectors = system.spectrum(margin=system.size)
    validation_rows, shrinkage = exact_sample(design, system.size), 1 / (eigenvalues + alpha)
    rows, rhs = system.rotated(validation_rows.rows, eigenvalues, vectors)
    coef, forms = shrinkage[:, None] * rhs, (rows * rows * shrinkage).sum(axis=1)
    fitted = times(rows, coef) + system.mean
    held = held or design.holdout.left_out(validation_rows, fitted, forms + system.leverage)
    return Solution(system.network(times(vectors, coef)), alpha, "eigen", held)


def _bytes(n_rows: int, width: int, by_svd: bool) -> float:
    """The root, its centred copy, and LAPACK's results and workspace; three copies of new rows."""
    return 8 * width * (6 * (min(n_rows, width) if by_svd else width) + 3 * min(QR_ROWS, n_rows))


def _penalised_r(backend: Backend, reduced: Array, width: int, alpha: float) -> Array:
    """The first rows of the R of [H, Y] stacked on [√alpha I, 0]."""
    r = np.zeros((reduced.shape[1],) * 2, order="F")
    r[range(width), range(width)] = math.sqrt(alpha)
    r = backend.to_device(r)
    for run in runs(len(reduced), QR_ROWS):
        r = backend.update_qr(r, backend.to_device(reduced[run].copy(order="F")))
    return backend.to_host(r)[:width]


def _has_full_rank(factor: Factor, r: Array, cutoff: float) -> bool:
    """Compares a bound on the largest singular value with an estimate of the smallest."""
    largest = np.linalg.norm(r)
    if np.abs(r.diagonal()).min() <= cutoff * largest:
        return False
    inverse_squares = factor.inverse_form(factor.backend.probes(len(r), 4)).mean()
    return bool(np.sqrt(inverse_squares) * cutoff * largest < 1)
