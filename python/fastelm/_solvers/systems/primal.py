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
_SKETCH = 32  # random directions that give a leverage to within a quarter
_ROWS_TO_SKETCH = 4  # for each feature: leverages are then under a quarter, and need no more


class Primal(System):
    def __init__(
        self, design: Design, fit_intercept: bool, statistics: Statistics | None = None
    ) -> None:
        sums = statistics or design.statistics
        self._take(
            design,
            fit_intercept,
            sums.gram,
            design.backend.to_host(sums.cross),
            sums.totals,
            sums.squares,
        )
        self._count = sums.count

    def _take(
        self,
        design: Design,
        fit_intercept: bool,
        gram: Triangle | Array,
        cross: Array,
        totals: Array,
        squares: Array,
    ) -> None:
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
            own = slice(start + run.start, start + run.stop)
            band[run] *= np.outer(scale[own], scale)
            band[run] -= np.outer(u[own], v) + np.outer(v[own], u)
        return band

    def is_possible(self, earlier: "Primal") -> bool:
        """Whether any rows have these sums, to within the rounding of earlier, larger ones: no
        direction may have a negative variance, and no fit a negative squared error."""
        slack = max(
            1e-6 * median_above_zero(earlier.diagonal), earlier.least_alpha, 100 * earlier.noise
        )
        if (factor := self.factorise(slack)) is None:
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
        backend, holdout, outputs = self.backend, self.design.holdout, solution.shape[1]
        if self.size > _SKETCH and self._count > _ROWS_TO_SKETCH * self.size:
            validation_rows = holdout.sample()
            probes = backend.probes(self.size, _SKETCH) / np.sqrt(_SKETCH)
            directions = backend.substitute(factor.lower, probes, transposed=True)
            both = self.scores(validation_rows.rows, np.concatenate([solution, directions], axis=1))
            fitted, halves = both[:, :outputs], both[:, outputs:]
            forms = np.einsum("ij,ij->i", halves, halves)
            if len(
                high := np.flatnonzero(
                    forms * self.design.data.row_weights(validation_rows.rows) > 0.5
                )
            ):
                # An error of a quarter in such a leverage could take it past 1.
                high = high[: _most_exact(self.design, self.size)]
                rows = row_numbers(validation_rows.rows, self.design.count)[high]
                forms[high] = factor.inverse_form(self.leverage_vectors(rows))
        else:
            validation_rows = exact_sample(self.design, self.size)
            fitted = self.scores(validation_rows.rows, solution)
            forms = factor.inverse_form(self.leverage_vectors(validation_rows.rows))
        return holdout.left_out(validation_rows, fitted + self.mean, forms + self.leverage)


class RoughPrimal(Primal):
    """The sums of rounded codes are factored in float32, which their own noise hides."""

    def factorise(self, alpha: float | Array, *, overwrite: bool = False) -> Factor | None:
        """Return the factor, or None if there is none. If `overwrite`, it may take the place of
        the sums, and the system is then of no more use."""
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
    return design.holdout.sample(_most_exact(design, size))


def _most_exact(design: Design, size: int) -> int:
    """Rows whose exact leverage is affordable. Each costs size² operations, so large systems get
    fewer, down to the 512 that give a 90% quantile to 1.3%; and all are in float64 at once."""
    most = SAMPLE_ROWS if size <= 512 else 1024 if size <= 2048 else 512
    return max(min(most, design.backend.most_tile_bytes // (8 * size)), 1)
