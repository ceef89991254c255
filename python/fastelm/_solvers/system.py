"""The ridge problem as a symmetric linear system, ``(A + alpha I) x = b``."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._backend import Backend, Triangle
from .._features.base import FeatureMap, Tile
from .._features.network import Network
from .._statistics.batch import Targets
from .._types import Array


@dataclass(frozen=True, eq=False)
class Centring:
    """The point that the fit passes through: the weighted mean, or 0 if it has no intercept."""

    features: FeatureMap
    origin: Array  # a centred feature is step * code - origin
    targets: Array
    leverage: float  # the intercept's, on a row of weight 1

    @classmethod
    def of(
        cls, features: FeatureMap, code_sums: Array, totals: Array, fit_intercept: bool
    ) -> "Centring":
        """From Σ w c and Σ w [y, 1]."""
        origin = features.step * code_sums / totals[-1] if fit_intercept else -features.offset
        return cls.at(features, origin, totals, fit_intercept)

    @classmethod
    def at(
        cls, features: FeatureMap, origin: Array, totals: Array, fit_intercept: bool
    ) -> "Centring":
        return cls(
            features, origin, fit_intercept * totals[:-1] / totals[-1], fit_intercept / totals[-1]
        )

    def dense(self, backend: Backend, tile: Tile) -> Array:
        centred = backend.to_host(tile.joined(backend)) * self.features.step
        centred -= self.origin
        return centred

    def times(self, backend: Backend, tile: Tile, factors: Array) -> Array:
        """``dense(tile) @ factors``, without widening the codes."""
        product = tile.times(backend, self.features.step[:, None] * factors)
        product -= np.einsum("j,jk->k", self.origin, factors)
        return product

    def network(self, coef: Array) -> Network:
        mean = self.features.offset + self.origin
        return Network(self.features, coef, self.targets - np.einsum("j,jk->k", mean, coef))


@dataclass(frozen=True, eq=False)
class Factor:
    """The L of ``A + alpha I = L Lᵀ``."""

    backend: Backend
    lower: Triangle

    def solve(self, b: Array) -> Array:
        half = self.backend.substitute(self.lower, b)
        return self.backend.substitute(self.lower, half, transposed=True)

    def inverse_form(self, vectors: Array) -> Array:
        """``vᵀ inv(A + alpha I) v`` for each column v."""
        half = self.backend.substitute(self.lower, vectors)
        return np.einsum("ij,ij->j", half, half)


@dataclass(frozen=True, eq=False)
class OutOfSample:
    """Scores of some training rows by models that did not see them, to calibrate on."""

    scores: Array
    targets: Array
    weights: Array

    @classmethod
    def leaving_out(cls, batch: Targets, scores: Array, leverage: Array) -> "OutOfSample":
        """From in-sample scores: leaving a row out divides its residual by 1 − leverage."""
        if batch.copies is not None:
            leverage = leverage * batch.copies
        # A row that is interpolated leaves 0/0, and says only that the model may be no good.
        slack = (1 - leverage)[:, None]
        held = np.where(
            slack > 1e-11, batch.targets - (batch.targets - scores) / slack.clip(1e-11), 0
        )
        return cls(held, batch.targets, batch.row_weights)

    def error(self, *, classes: bool) -> float:
        """Squared; but a class's score is not wrong for being sure, nor worse for being wild."""
        misses = (
            (1 - self.scores * self.targets).clip(0, 2) if classes else self.scores - self.targets
        )
        return float(np.average((misses**2).sum(axis=1), weights=self.weights))

    def mean_squares(self) -> Array:
        """The error in each output."""
        return np.average((self.scores - self.targets) ** 2, axis=0, weights=self.weights)


class Accuracy(NamedTuple):
    epsilon: float  # of the entries of a Gram matrix
    tolerance: float  # the relative error in a solution that a safer solver is not needed for

    @classmethod
    def of(cls, precision: str) -> "Accuracy":
        return cls(6e-8, 1e-2) if precision == "float32" else cls(2e-16, 1e-4)


class System(ABC):
    backend: Backend
    centring: Centring
    rhs: Array
    weight: float  # of all its rows
    freedom: float  # how many different rows there are, less one for an intercept

    def __init__(self, gram: Triangle, scale: Array, u: Array, v: Array) -> None:
        """A is what Backend.assemble makes of the arguments."""
        self.size = gram.size
        self._terms = gram, scale, u, v
        uncentred = scale * scale * self.backend.diagonal(gram)
        if not np.isfinite(uncentred).all():
            raise ValueError("the features' squares overflow: scale the input or the weights")
        self.typical_diagonal = _median_above_zero(uncentred - 2 * u * v)
        self._accuracy, self._uncentred = Accuracy.of(self.centring.features.precision), uncentred
        # Rounding moves A by about `noise`; below `least_alpha`, that may spoil the solution.
        # Cholesky's method does not mind a few columns in larger units, hence the median.
        epsilon, tolerance = self._accuracy
        self.noise = epsilon * float(uncentred.sum()) / self.size
        self.least_alpha = max(
            epsilon * _median_above_zero(uncentred) * self.size**0.5 / tolerance, 1e-200
        )

    def matrix(self, alpha: float) -> Triangle:
        return self.backend.assemble(*self._terms, alpha)

    def factorise(self, alpha: float) -> Factor | None:
        matrix = self.matrix(alpha)
        return Factor(self.backend, matrix) if self.backend.factorise(matrix) else None

    def is_accurate(self, factor: Factor, alpha: float) -> bool:
        """Estimates how far rounding noise in A moves the solution, by solving for noise."""
        epsilon, tolerance = self._accuracy
        if alpha >= self.noise * self.size**0.5 / tolerance:
            return True
        roots = np.sqrt(self._uncentred)[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            moved = roots * factor.solve(roots * self.backend.probes(self.size, 4))
            return bool(epsilon * np.sqrt((moved * moved).sum() / 4) <= tolerance)

    @abstractmethod
    def network(self, solution: Array) -> Network: ...

    @abstractmethod
    def out_of_sample(self, factor: Factor, alpha: float, solution: Array) -> OutOfSample: ...

    @abstractmethod
    def residual_squares(self, solution: Array, alpha: float) -> float:
        """The weighted sum of squared residuals, given the solution for this alpha."""

    @abstractmethod
    def residual_change(self, eigenvalues: Array, alpha: float, other: Array) -> Array:
        """What a unit of squared solution along each eigenvector adds to `residual_squares`
        when the penalty goes from alpha to `other`."""


def _median_above_zero(values: Array) -> float:
    ordered = np.sort(values[values > 0])
    return float(ordered[len(ordered) // 2]) if len(ordered) else 0.0
