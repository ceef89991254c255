"""The ridge problem as a symmetric linear system, ``(A + alpha I) x = b``."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._backend import Backend, Triangle
from ..._design.design import Design
from ..._design.holdout import OutOfSample
from ..._features.concat import Concat
from ..._features.network import Network
from ..._types import Array, DeviceArray, Index


class Centring(NamedTuple):
    """The point that the fit passes through: the weighted mean, or 0 if it has no intercept."""

    features: Concat
    origin: Array  # a centred feature is step * code - origin
    targets: Array
    leverage: float  # the intercept's, on a row of weight 1

    @classmethod
    def of(
        cls, features: Concat, code_sums: Array, totals: Array, fit_intercept: bool
    ) -> "Centring":
        """Return the centring of rows whose sums are Σ w codes and Σ w [y, 1]."""
        if not fit_intercept:
            return cls(features, -features.offset, 0 * totals[:-1], 0.0)
        weight = totals[-1]
        return cls(features, features.step * code_sums / weight, totals[:-1] / weight, 1 / weight)

    def rows(self, design: Design, index: Index) -> Array:
        """Return the centred features of some rows, in float64."""
        codes = design.backend.to_host(design.tile(index).joined(design.backend))
        centred = codes * self.features.step
        centred -= self.origin
        return centred

    def times(self, design: Design, index: Index, factors: Array) -> Array:
        """Return ``rows(design, index) @ factors``, without widening the codes."""
        product = design.times(index, self.features.step[:, None] * factors)
        product -= np.einsum("j,jk->k", self.origin, factors)
        return product

    def network(self, coef: Array) -> Network:
        """Return the network with these coefficients that passes through this point."""
        mean = self.features.offset + self.origin
        return Network(self.features, coef, self.targets - np.einsum("j,jk->k", mean, coef))


class Factor(NamedTuple):
    """The Cholesky factor L of ``A + alpha I = L Lᵀ``."""

    backend: Backend
    lower: Triangle

    def solve(self, b: DeviceArray) -> DeviceArray:
        """Return ``inv(A + alpha I) b``, on the device that b is on."""
        half = self.backend.substitute(self.lower, self.backend.to_device(b))
        solution = self.backend.substitute(self.lower, half, transposed=True)
        return self.backend.to_host(solution) if isinstance(b, np.ndarray) else solution

    def inverse_form(self, vectors: Array) -> Array:
        """Return ``vᵀ inv(A + alpha I) v`` for each column v."""
        half = self.backend.substitute(self.lower, vectors)
        return np.einsum("ij,ij->j", half, half)


@dataclass(frozen=True)
class Accuracy:
    """The rounding error of a precision, and the error that a solution in it may have."""

    epsilon: float  # of the entries of a Gram matrix
    tolerance: float  # the relative error in a solution that a safer route is not needed for


SINGLE = Accuracy(epsilon=6e-8, tolerance=1e-2)
DOUBLE = Accuracy(epsilon=2e-16, tolerance=1e-4)  # for int8 too, whose sums are exact in float64


class System(ABC):
    """A design's ridge problem as ``(A + alpha I) x = rhs``, with `size` unknowns per output."""

    rhs: Array  # (size, outputs)
    mean: Array  # of the targets, or 0 if there is no intercept
    leverage: float  # the intercept's, on a row of weight 1
    weight: float  # of all its rows

    def __init__(
        self, design: Design, gram: Triangle | Array, scale: Array, u: Array, v: Array
    ) -> None:
        """Define A as what `Backend.assemble` makes of the last four arguments.

        That is ``gram ∘ scale scaleᵀ − u vᵀ − v uᵀ``. A system that is never factored may give the
        diagonal of `gram` alone.
        """
        self.design, self.backend = design, design.backend
        self.size = len(scale)
        diagonal = self.backend.diagonal(gram) if isinstance(gram, Triangle) else gram
        self._terms = gram, scale, u, v
        self._uncentred = scale * scale * diagonal
        trace = float(self._uncentred.sum())
        if not np.isfinite(trace):
            raise ValueError("the features' squares overflow: scale the input or the weights")
        self._accuracy = SINGLE if design.features.precision == "float32" else DOUBLE
        self.noise = self._accuracy.epsilon * trace / self.size  # how far rounding moves A

    @property
    def diagonal(self) -> Array:
        """Return the diagonal of A."""
        _, _, u, v = self._terms
        return self._uncentred - 2 * u * v

    @property
    def min_alpha(self) -> float:
        """Return the alpha below which rounding may spoil the solution.

        Cholesky's method does not mind a few columns in larger units, hence the median.
        """
        noise = self._accuracy.epsilon * median_above_zero(self._uncentred) * self.size**0.5
        return max(noise / self._accuracy.tolerance, 1e-200)

    def matrix(self, alpha: float | Array, out: Triangle | None = None) -> Triangle:
        """Return ``A + alpha I``, in `out` if that is given."""
        gram, scale, u, v = self._terms
        assert isinstance(gram, Triangle)
        if not isinstance(alpha, np.ndarray):
            return self.backend.assemble(gram, scale, u, v, alpha, out)
        matrix = self.backend.assemble(gram, scale, u, v, 0, out)
        matrix.add_diagonal(self.backend.to_device(alpha))
        return matrix

    def factorise(self, alpha: float | Array) -> Factor | None:
        """Return the Cholesky factor of ``A + alpha I``, or None if it is not positive definite."""
        matrix = self.matrix(alpha)
        return Factor(self.backend, matrix) if self.backend.factorise(matrix) else None

    def spectrum(self, margin: float) -> tuple[Array, Array]:
        """Return the eigenvalues of A that are over `margin` times its noise, and their vectors."""
        eigenvalues, vectors = np.linalg.eigh(self.backend.to_square(self.matrix(0)))
        kept = eigenvalues > margin * self.noise
        return eigenvalues[kept], np.ascontiguousarray(vectors[:, kept])

    def is_accurate(self, factor: Factor, alpha: float) -> bool:
        """Return whether the rounding noise in A moves the solution by no more than is tolerated.

        That is estimated by solving for noise.
        """
        if alpha >= self.noise * self.size**0.5 / self._accuracy.tolerance:
            return True
        roots = np.sqrt(self._uncentred)[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            moved = roots * factor.solve(roots * self.backend.probes(self.size, 4))
            error = self._accuracy.epsilon * np.sqrt((moved * moved).sum(axis=0).mean())
        return bool(error <= self._accuracy.tolerance)

    @abstractmethod
    def network(self, solution: Array) -> Network:
        """Return the network that a solution of this system stands for."""

    @abstractmethod
    def scores(self, index: Index, solutions: Array) -> Array:
        """Return some rows' scores, less `mean`, for each column of `solutions`."""

    @abstractmethod
    def rotated(self, index: Index, eigenvalues: Array, vectors: Array) -> tuple[Array, Array]:
        """Return some centred rows of H, and HᵀY, in the basis of the eigenvectors of HᵀH."""

    @abstractmethod
    def leverage_vectors(self, index: Index) -> Array:
        """Return a column v for each row, such that ``vᵀ inv(A + alpha I) v`` gives its
        leverage."""

    @abstractmethod
    def leverages(self, index: Index, forms: Array, alphas: Array) -> Array:
        """Return each row's leverage at a weight of 1, from those forms. Both are (rows,
        alphas)."""

    @abstractmethod
    def leave_one_out(self, factor: Factor, alpha: float, solution: Array) -> OutOfSample:
        """Return the scores that a sample of rows would get if each were left out of the fit."""


def median_above_zero(values: Array) -> float:
    """Return the upper median of the positive values, or 0 if there are none."""
    ordered = np.sort(values[values > 0])
    return float(ordered[len(ordered) // 2]) if len(ordered) else 0.0
