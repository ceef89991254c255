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
    """The `Route` that takes the QR factorisation of H, or its SVD if that is singular."""

    name = "qr"
    automatic = False
    needs_rows = True
    by_svd = False

    def cost(self, sizes: Sizes, objective: Objective) -> Cost:
        return Cost(sizes.base + _bytes_needed(sizes.rows, sizes.width, self.by_svd), math.inf)

    def validate(self, design: Design, sizes: Sizes, objective: Objective) -> Validation:
        def system_of(subset: Design) -> System:
            """Return the dual system of some rows, or the primal one from their QR factor."""
            if sizes.rows < sizes.width:
                return Dual(subset, objective.fit_intercept, sizes.width)
            root = subset.summed(Root)
            sums = Statistics.of_root(
                subset.backend, root.matrix(subset.backend), sizes.width, root.count
            )
            return Primal(subset, objective.fit_intercept, sums)

        return validate(design, objective, min(sizes.rows, sizes.width), system_of)

    def solve(
        self, design: Design, sizes: Sizes, objective: Objective, validation: Validation
    ) -> Solution:
        return solve_orthogonally(design, objective.fit_intercept, validation, by_svd=self.by_svd)


class SVD(QR):
    """The `Route` that always takes the SVD of H."""

    name = "svd"
    by_svd = True


def solve_orthogonally(
    design: Design, fit_intercept: bool, validation: Validation, *, by_svd: bool
) -> Solution:
    """Solve the ridge by QR, or by the SVD if `by_svd` is set or QR finds the problem singular."""
    alpha, _, held = validation
    backend, features, width = design.backend, design.features, design.features.width
    design.data.resources.memory.require(
        _bytes_needed(design.count, width, by_svd),
        f"With alpha={alpha:g}, a safe solve of {width:,} features",
    )
    root = design.summed(Root).matrix(backend)
    reduced, centring, weight = _centred_root(design, root, fit_intercept)

    # Directions weaker than this, beside the strongest, are the features' own rounding.
    epsilon = np.finfo("f" if features.precision == "float32" else "d").eps
    cutoff = epsilon * max(width**0.5, 16)
    times = backend.host.product
    validation_rows = exact_sample(design, width)
    rows = centring.rows(design, validation_rows.rows)

    def leave_one_out(coef: Array, forms: Array) -> OutOfSample:
        """Return the out-of-sample scores: those already known, or else by leave-one-out."""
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
    uncentred = np.linalg.norm(features.offset + centring.origin) * np.sqrt(weight)
    kept = singular > cutoff * max(singular[0], uncentred)
    left, singular, right = left[:, kept], singular[kept], right[kept]
    projected = times(left.T, reduced[:, width:])

    def coef_at(penalty: float) -> Array:
        """Return the ridge coefficients at this penalty."""
        return times(right.T, (singular / (singular**2 + penalty))[:, None] * projected)

    # Left-out residuals are 0/0 for a fit that interpolates, so take them just short of that.
    small_alpha = alpha or 1e-3 * singular.min(initial=np.inf) ** 2
    forms = (times(rows, right.T) ** 2 / (singular**2 + small_alpha)).sum(axis=1)
    scores = leave_one_out(coef_at(small_alpha), forms)
    return Solution(centring.network(coef_at(alpha)), alpha, "svd", scores)


def _centred_root(
    design: Design, root: Array, fit_intercept: bool
) -> tuple[Array, Centring, float]:
    """Turn the R of ``[1, codes, Y]`` into a root of the Gram matrix of the centred ``[H, Y]``.

    Return that root, the centring, and the total weight of the rows.
    """
    features, width = design.features, design.features.width
    sums = np.einsum("i,ij->j", root[:, 0], root)
    totals = np.append(sums[width + 1 :], sums[0])
    centring = Centring.of(features, sums[1 : width + 1], totals, fit_intercept)
    reduced = root[:, 1:] * np.append(features.step, np.ones(len(totals) - 1))
    reduced -= root[:, :1] * np.append(centring.origin, centring.targets)
    return reduced, centring, totals[-1]


def solve_by_eigenvalues(system: Primal, validation: Validation) -> Solution:
    """Solve the ridge from the eigenvalues of HᵀH, dropping those within its rounding noise.

    That is the most that HᵀH allows without the rows.
    """
    alpha, _, held = validation
    design = system.design
    times = system.backend.host.product
    design.data.resources.memory.require(
        40 * system.size**2, f"With alpha={alpha:g}, a safe solve of {system.size:,} features"
    )
    eigenvalues, vectors = system.spectrum(margin=system.size)
    validation_rows = exact_sample(design, system.size)
    shrinkage = 1 / (eigenvalues + alpha)
    rows, rhs = system.rotated(validation_rows.rows, eigenvalues, vectors)
    coef = shrinkage[:, None] * rhs
    forms = (rows * rows * shrinkage).sum(axis=1)
    fitted = times(rows, coef) + system.mean
    held = held or design.holdout.left_out(validation_rows, fitted, forms + system.leverage)
    return Solution(system.network(times(vectors, coef)), alpha, "eigen", held)


def _bytes_needed(n_rows: int, width: int, by_svd: bool) -> float:
    """Return the memory that a solve by QR or the SVD needs."""
    root_rows = min(n_rows, width) if by_svd else width
    # The root, its centred copy, and LAPACK's results and workspace; three copies of new rows.
    return 8 * width * (6 * root_rows + 3 * min(QR_ROWS, n_rows))


def _penalised_r(backend: Backend, reduced: Array, width: int, alpha: float) -> Array:
    """Return the first `width` rows of the R of [H, Y] stacked on [√alpha I, 0]."""
    r = np.zeros((reduced.shape[1],) * 2, order="F")
    r[range(width), range(width)] = math.sqrt(alpha)
    r = backend.to_device(r)
    for run in runs(len(reduced), QR_ROWS):
        r = backend.update_qr(r, backend.to_device(reduced[run].copy(order="F")))
    return backend.to_host(r)[:width]


def _has_full_rank(factor: Factor, r: Array, cutoff: float) -> bool:
    """Return whether R's smallest singular value is over `cutoff` times its largest.

    The smallest is estimated, and the largest is bounded from above.
    """
    largest = np.linalg.norm(r)
    if np.abs(r.diagonal()).min() <= cutoff * largest:
        return False
    inverse_squares = factor.inverse_form(factor.backend.probes(len(r), 4)).mean()
    return bool(np.sqrt(inverse_squares) * cutoff * largest < 1)
