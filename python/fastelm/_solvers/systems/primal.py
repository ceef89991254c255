"""``(HᵀH + alpha I) β = HᵀY``: needs only the statistics, so it suits any number of rows."""

import numpy as np

from ..._backend import Triangle
from ..._design.design import Design
from ..._design.holdout import OutOfSample, ValidationRows
from ..._design.statistics import Statistics
from ..._features.network import Network
from ..._input.sampling import SAMPLE_ROWS, row_numbers, runs
from ..._types import Array, Index
from .system import SINGLE, Centring, Factor, System, median_above_zero

ROUGH_NOISE = 1e-6  # of the diagonal: what float32 updates may take from a pivot
_CACHED_VALUES = 1 << 14  # so many, and their temporaries, stay in the L2 cache
_LEVERAGE_PROBES = 32  # random directions that give a leverage to within a quarter
_MIN_ROWS_PER_FEATURE = 4  # to use probes: leverages are then under a quarter, and need no more


class Primal(System):
    """The system in which A is the centred HᵀH, (features, features), and b is HᵀY."""

    def __init__(
        self, design: Design, fit_intercept: bool, statistics: Statistics | None = None
    ) -> None:
        """Set up the normal equations from `statistics`, or else from the design's own sums."""
        sums = statistics or design.statistics
        self._set_sums(
            design,
            fit_intercept,
            sums.gram,
            design.backend.to_host(sums.cross),
            sums.totals,
            sums.squares,
        )
        self._count = sums.count

    def _set_sums(
        self,
        design: Design,
        fit_intercept: bool,
        gram: Triangle | Array,
        cross: Array,
        totals: Array,
        squares: Array,
    ) -> None:
        """Build the system from the sums of the codes. `gram` may be its diagonal alone."""
        features = design.features
        self.centring = Centring.of(features, cross[:, -1], totals, fit_intercept)
        _, origin, self.mean, self.leverage = self.centring
        self.weight = totals[-1]
        # Either the centred features sum to 0 or the mean is 0, so the targets need no centring.
        self.rhs = features.step[:, None] * cross[:, :-1] - origin[:, None] * totals[:-1]
        self.target_variances = squares / self.weight - self.mean * self.mean
        half = features.step * cross[:, -1] - self.weight / 2 * origin
        super().__init__(design, gram, features.step, origin, half)

    def rows(self, start: int, stop: int) -> Array:
        """Return ``A[start:stop, :stop]``."""
        gram = self._terms[0]
        assert isinstance(gram, Triangle)
        return self._centred(self.backend.rows_of(gram, start, stop), start)

    def _centred(self, band: Array, start: int) -> Array:
        """Turn rows of the codes' Gram matrix, from `start` on, into those of A, in place."""
        scale, u, v = (vector[: band.shape[1]] for vector in self._terms[1:])
        for run in runs(len(band), _CACHED_VALUES // band.shape[1]):
            span = slice(start + run.start, start + run.stop)
            band[run] *= np.outer(scale[span], scale)
            band[run] -= np.outer(u[span], v) + np.outer(v[span], u)
        return band

    def is_possible(self, earlier: "Primal") -> bool:
        """Return whether any rows could have these sums, within the rounding of `earlier`, larger
        ones.

        No direction may have a negative variance, and no fit a negative squared error.
        """
        slack = max(
            1e-6 * median_above_zero(earlier.diagonal), earlier.min_alpha, 100 * earlier.noise
        )
        factor = self.factorise(slack)
        if factor is None:
            return False
        unexplained = self.weight * self.target_variances - factor.inverse_form(self.rhs)
        squares = earlier.weight * (earlier.target_variances + earlier.mean**2)
        return bool((unexplained >= -1e-4 * squares).all())

    def network(self, solution: Array) -> Network:
        return self.centring.network(solution)

    def scores(self, index: Index, solutions: Array) -> Array:
        return self.centring.times(self.design, index, solutions)

    def rotated(self, index: Index, eigenvalues: Array, vectors: Array) -> tuple[Array, Array]:
        return self.scores(index, vectors), self.backend.host.product(vectors.T, self.rhs)

    def leverage_vectors(self, index: Index) -> Array:
        return self.centring.rows(self.design, index).T

    def leverages(self, index: Index, forms: Array, alphas: Array) -> Array:
        return forms + self.leverage

    def leave_one_out(self, factor: Factor, alpha: float, solution: Array) -> OutOfSample:
        holdout = self.design.holdout
        if self.size > _LEVERAGE_PROBES and self._count > _MIN_ROWS_PER_FEATURE * self.size:
            validation_rows = holdout.sample()
            fitted, forms = self._probe(factor, solution, validation_rows.rows)
        else:
            validation_rows = exact_sample(self.design, self.size)
            fitted = self.scores(validation_rows.rows, solution)
            forms = factor.inverse_form(self.leverage_vectors(validation_rows.rows))
        return holdout.left_out(validation_rows, fitted + self.mean, forms + self.leverage)

    def _probe(self, factor: Factor, solution: Array, index: Index) -> tuple[Array, Array]:
        """Return some rows' centred scores, and their leverages as estimated by random probes.

        The leverages are for a weight of 1, and leave out the intercept's.
        """
        probes = self.backend.probes(self.size, _LEVERAGE_PROBES) / np.sqrt(_LEVERAGE_PROBES)
        directions = self.backend.substitute(factor.lower, probes, transposed=True)
        products = self.scores(index, np.concatenate([solution, directions], axis=1))
        n_outputs = solution.shape[1]
        fitted, projections = products[:, :n_outputs], products[:, n_outputs:]
        forms = np.einsum("ij,ij->i", projections, projections)

        # An error of a quarter could take a high leverage past 1, so those are found exactly.
        high = np.flatnonzero(forms * self.design.data.row_weights(index) > 0.5)
        if len(high):
            high = high[: _max_exact_rows(self.design, self.size)]
            rows = row_numbers(index, self.design.count)[high]
            forms[high] = factor.inverse_form(self.leverage_vectors(rows))
        return fitted, forms


class RoughPrimal(Primal):
    """A primal system that factors 8-bit codes' sums in float32, which their own noise hides."""

    def factorise(self, alpha: float | Array, *, overwrite: bool = False) -> Factor | None:
        """Return the Cholesky factor of about ``A + alpha I``, or None if there is none.

        If `overwrite`, it may take the place of the sums, and the system is then of no more use.
        """
        gram = self._terms[0]
        assert isinstance(gram, Triangle)
        if gram.is_rough:  # each sum is off by a rounding, and those add up as in a random matrix
            alpha = np.maximum(alpha, 2 * SINGLE.epsilon * self.size**0.5 * self._uncentred)
        if self.design.features.precision == "int8" and 1e-20 < self.diagonal.max() < 1e20:
            out = gram if overwrite else self.backend.triangle(self.size, rough=True)
            self.matrix(np.maximum(alpha, ROUGH_NOISE * self.diagonal), out)
            if self.backend.factorise(out):
                return Factor(self.backend, out)
            if overwrite:
                return None
            del out
        return super().factorise(alpha)


def exact_sample(design: Design, size: int) -> ValidationRows:
    """Return validation rows few enough to get exact leverages in a system of this size."""
    return design.holdout.sample(_max_exact_rows(design, size))


def _max_exact_rows(design: Design, size: int) -> int:
    """Return how many rows can be given their exact leverage.

    Each costs size² operations, so large systems get fewer, down to the 512 that give a 90%
    quantile to 1.3%. All of them are held in float64 at once.
    """
    if size <= 512:
        affordable = SAMPLE_ROWS
    elif size <= 2048:
        affordable = 1024
    else:
        affordable = 512
    in_one_tile = design.backend.max_tile_bytes // (8 * size)
    return max(min(affordable, in_one_tile), 1)
