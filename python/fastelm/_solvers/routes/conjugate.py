"""Preconditioned conjugate gradients on a design, for each output apart."""

import numpy as np

from ..._backend.base import round_to_16_bits
from ..._design.design import Design
from ..._types import Array
from ..systems.sketch import Preconditioner
from ..systems.system import Centring

_MAX_RATE = 0.95  # the share of the error that a step leaves, for estimating how much is left
_ROUNDING_FLOOR = 1e-12  # of the targets' squares: an objective below this is rounding


class Descent:
    """Conjugate gradients on the ridge objective of the rows that have been taken so far.

    `coef` is (features, outputs). The objective and its residual are kept in step with it.
    """

    def __init__(self, centring: Centring, alpha: float, preconditioner: Preconditioner) -> None:
        self._centring = centring
        self._alpha = alpha
        self._precondition = preconditioner.solve
        self.coef = self._rounded(preconditioner.start)
        self._residual = -alpha * self.coef
        self._objective = alpha * _column_dots(self.coef, self.coef)
        self.passes = 0

    def take(self, design: Design, rows: Array | None = None) -> None:
        """Add the given rows of the design to the objective, or if None, all of them."""
        factors = -self._for_codes(self.coef)
        factors[-1] -= self._centring.targets
        total = design.sweep(factors, rows, with_targets=True)
        self._residual += self._centred(total)
        self._objective += total[-1]
        if rows is None:
            self.passes += 1

    def seems_within(self, tolerance: float) -> bool:
        """Return whether the preconditioner alone puts the objective so near to its least."""
        gaps = _column_dots(self._residual, self._precondition(self._residual))
        return bool((gaps <= tolerance * self._objective).all())

    def run(self, design: Design, tolerance: float, max_passes: float) -> bool:
        """Take at least one step. Return whether every output's objective is within `tolerance` of
        its least, as estimated from the preconditioned slope and from how fast that is falling."""
        floor = _ROUNDING_FLOOR * design.moments().squares
        direction = self._precondition(self._residual)
        norm = _column_dots(self._residual, direction)
        while self.passes < max_passes:
            direction = self._rounded(direction)
            total = design.sweep(self._for_codes(direction), with_targets=False)
            product = self._centred(total) + self._alpha * direction
            slope = _column_dots(self._residual, direction)
            length = _ratio(slope, total[-1] + self._alpha * _column_dots(direction, direction))
            self.coef += length * direction
            self._residual -= length * product
            self._objective -= length * slope
            self.passes += 1

            preconditioned = self._precondition(self._residual)
            previous_norm = norm
            norm = _column_dots(self._residual, preconditioned)
            rate = _ratio(norm, previous_norm).clip(0, _MAX_RATE)
            gap = length * np.maximum(norm, rate * slope) / (1 - rate)
            if (gap <= tolerance * np.maximum(self._objective, floor)).all():
                return True
            # Polak and Ribière's form, which tolerates rounding.
            momentum = _ratio(length * _column_dots(preconditioned, product), previous_norm)
            direction = preconditioned - momentum.clip(max=0) * direction
        return False

    def _for_codes(self, coef: Array) -> Array:
        """Return the factors of ``[codes, 1]`` that equal these coefficients of centred
        features."""
        return np.vstack(
            [self._centring.features.step[:, None] * coef, -self._centring.origin @ coef]
        )

    def _centred(self, total: Array) -> Array:
        """Return a sweep's products with the codes as products with the centred features."""
        step, origin = self._centring.features.step, self._centring.origin
        return step[:, None] * total[:-2] - origin[:, None] * total[-2]

    def _rounded(self, coef: Array) -> Array:
        """Return a copy rounded as a sweep would round it, so that the sweep's scores are exact."""
        precision, width = self._centring.features.parts[0]
        coef = coef.copy()
        if precision == "int8":
            step = self._centring.features.step[:width, None]
            whole, units = round_to_16_bits(step * coef[:width])
            coef[:width] = whole * units / step
        return coef


def _column_dots(a: Array, b: Array) -> Array:
    """Return the dot product of each column of `a` with the same column of `b`."""
    return np.einsum("ij,ij->j", a, b)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Return the quotients, with 0 where the denominator is not positive."""
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
