"""Preconditioned conjugate gradients on a design, for each output apart."""

import numpy as np

from ..._backend.base import in_16_bits
from ..._design.design import Design
from ..._types import Array
from ..systems.sketch import Preconditioner
from ..systems.system import Centring

_SLOWEST = 0.95  # of the error that a step leaves, for estimating how much is left
_EXACT = 1e-12  # of the targets' squares: an objective below this is rounding


class Descent:
    """Coefficients, with the objective of the rows taken so far and its slope."""

    def __init__(self, centring: Centring, alpha: float, preconditioner: Preconditioner) -> None:
        self._centring, self._alpha, self._precondition = centring, alpha, preconditioner.solve
        self.coef = self._rounded(preconditioner.start)
        self._residual, self._objective = -alpha * self.coef, alpha * _dots(self.coef, self.coef)
        self.passes = 0

    def take(self, design: Design, rows: Array | None = None) -> None:
        """Adds all the design's rows to the objective, or some."""
        factors = -self._for_codes(self.coef)
        factors[-1] -= self._centring.targets
        total = design.sweep(factors, rows, with_targets=True)
        self._residual += self._centred(total)
        self._objective += total[-1]
        self.passes += rows is None

    def seems_within(self, tolerance: float) -> bool:
        """Return whether the preconditioner alone puts the objective so near to its least."""
        gaps = _dots(self._residual, self._precondition(self._residual))
        return bool((gaps <= tolerance * self._objective).all())

    def run(self, design: Design, tolerance: float, most_passes: float) -> bool:
        """Take at least one step. Return whether every output's objective is within `tolerance` of
        its least, as estimated from the preconditioned slope and from how fast that is falling."""
        floor = _EXACT * design.moments().squares
        direction = self._precondition(self._residual)
        size = _dots(self._residual, direction)
        while self.passes < most_passes:
            direction = self._rounded(direction)
            total = design.sweep(self._for_codes(direction), with_targets=False)
            pushed = self._centred(total) + self._alpha * direction
            slope = _dots(self._residual, direction)
            length = _ratio(slope, total[-1] + self._alpha * _dots(direction, direction))
            self.coef += length * direction
            self._residual -= length * pushed
            self._objective -= length * slope
            self.passes += 1
            turned = self._precondition(self._residual)
            earlier, size = size, _dots(self._residual, turned)
            rate = _ratio(size, earlier).clip(0, _SLOWEST)
            left = length * np.maximum(size, rate * slope) / (1 - rate)
            if (left <= tolerance * np.maximum(self._objective, floor)).all():
                return True
            # Polak and Ribière's form, which tolerates rounding.
            direction = (
                turned - _ratio(length * _dots(turned, pushed), earlier).clip(max=0) * direction
            )
        return False

    def _for_codes(self, coef: Array) -> Array:
        return np.vstack(
            [self._centring.features.step[:, None] * coef, -self._centring.origin @ coef]
        )

    def _centred(self, total: Array) -> Array:
        step, origin = self._centring.features.step, self._centring.origin
        return step[:, None] * total[:-2] - origin[:, None] * total[-2]

    def _rounded(self, coef: Array) -> Array:
        """As a sweep would round it, so that its scores are exactly those of what is taken."""
        (precision, width), coef = self._centring.features.parts[0], coef.copy()
        if precision == "int8":
            step = self._centring.features.step[:width, None]
            whole, units = in_16_bits(step * coef[:width])
            coef[:width] = whole * units / step
        return coef


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
