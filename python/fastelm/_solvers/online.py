"""Online learning (OS-ELM): a Cholesky factor that follows the rows, at O(L²) each.

A forgetting factor fades the factor's penalty with its rows, while the model's stays. A few steps
of refinement make up the difference, and the factor is made anew before that grows large.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.blas import dtpsv

from .. import _cpu
from .._design.design import Design
from .._features.network import Network
from .._types import Array
from .primal import Primal
from .system import Centring

_DRIFT = 1.04  # of the factor's penalty from alpha, either way: a refinement leaves 4% of the error
_TOLERANCE = 1e-7  # of the coefficients


@dataclass(frozen=True, eq=False)
class OnlineFactor:
    """Of the system in [1, features − their first mean]. Each update returns another."""

    centring: Centring
    alpha: float
    penalty: float  # that the factor has
    factor: Array  # the rows of R, end to end
    rhs: Array
    coef: Array  # of the last solve; the first row is the intercept

    @classmethod
    def of(
        cls, design: Design, fit_intercept: bool, alpha: float, fades: bool
    ) -> "OnlineFactor | None":
        system, penalty = Primal(design, fit_intercept), alpha * (_DRIFT if fades else 1)
        if alpha < system.least_alpha or (lower := system.factorise(penalty)) is None:
            return None
        upper = design.backend.to_square(lower.lower)
        rows: list[Array] = [
            np.sqrt([system.weight]),
            np.zeros(system.size),
            *(row[i:] for i, row in enumerate(upper)),
        ]
        rhs = np.vstack([0 * system.mean, system.rhs])
        coef = np.vstack([0 * system.mean, lower.solve(system.rhs)])
        return cls(system.centring, alpha, penalty, np.concatenate(rows), rhs, coef)

    def updated(
        self, codes: Array, targets: Array, weights: Array, fading: float
    ) -> "OnlineFactor | None":
        """A negative weight takes a row out. None if the factor must be made anew."""
        features, origin, mean, leverage = self.centring
        if (penalty := self.penalty * fading ** len(codes)) < self.alpha / _DRIFT:
            return None
        factor, rhs, row = self.factor, self.rhs, np.empty(len(self.rhs))
        for own, target, weight in zip(codes, targets, weights.tolist(), strict=True):
            row[0], row[1:] = leverage > 0, own * features.step - origin
            rhs = fading * rhs + row[:, None] * (weight * (target - mean))
            row *= abs(weight) ** 0.5
            earlier, factor = factor, np.empty_like(factor)
            if not _cpu.rotate_in(earlier, fading**0.5, row, np.sign(weight), factor):
                return None
        return OnlineFactor(self.centring, self.alpha, penalty, factor, rhs, self.coef)

    def solved(self) -> "OnlineFactor":
        coef, excess = self.coef.copy(), self.penalty - self.alpha
        for rhs, own in zip(self.rhs.T, coef.T, strict=True):
            for _ in range(20):
                side = rhs + excess * own
                side[0] = rhs[0]
                # To BLAS, R's rows are the columns of a lower triangle.
                half = dtpsv(len(side), self.factor, side, lower=1, overwrite_x=1)
                found = dtpsv(len(side), self.factor, half, lower=1, trans=1, overwrite_x=1)
                change, own[:] = found - own, found
                if (excess / self.alpha) ** 2 * (change @ change) <= _TOLERANCE**2 * (
                    found @ found
                ):
                    break
        return replace(self, coef=coef)

    @property
    def network(self) -> Network:
        return self.centring._replace(targets=self.centring.targets + self.coef[0]).network(
            self.coef[1:]
        )
