"""Online learning (OS-ELM): a Cholesky factor that follows the rows, at O(L²) each.

A forgetting factor fades the factor's penalty with its rows, while the model's stays. A few steps
of refinement make up the difference, and the factor is made anew before that grows large.
"""

from .. import _cpu
from .._design.design import Design
from .._features.network import Network
from .._types import Array
from .systems.primal import Primal
from .systems.system import Factor

_MAX_PENALTY_RATIO = 1.04  # between the factor's and alpha: a refinement leaves 4% of the error
_TOLERANCE = 1e-7  # of the coefficients


class OnlineRidge:
    """A ridge solution that is updated in place.

    Only the model's one writer may use it: readers get the networks that it returns, which never
    change.
    """

    def __init__(self, system: Primal, factor: Factor, alpha: float, penalty: float) -> None:
        """Start from the factor of the system with `penalty` on its diagonal."""
        self._features, origin, self._target_means, leverage = system.centring
        self._feature_means = self._features.offset + origin
        self._alpha, self._penalty = alpha, penalty
        self.n_rows = 0  # that it has been given, whether or not it could take them
        self._native = _cpu.OnlineRidge(
            self._features.step,
            origin,
            leverage > 0,
            system.weight,
            alpha,
            penalty,
            factor.lower,
            system.rhs,
            factor.solve(system.rhs),
        )

    @classmethod
    def of(
        cls, design: Design, fit_intercept: bool, alpha: float, fades: bool
    ) -> "OnlineRidge | None":
        """Return the solver of a design's sums, or None if they have no accurate factor."""
        system = Primal(design, fit_intercept)
        penalty = alpha * _MAX_PENALTY_RATIO if fades else alpha
        if alpha < system.min_alpha:
            return None
        factor = system.factorise(penalty)
        return cls(system, factor, alpha, penalty) if factor else None

    def learn(self, codes: Array, targets: Array, weights: Array, fading: float) -> Network | None:
        """Add some rows, or with negative weights take them out, and return the new solution.

        Return None if the factor must be made anew.
        """
        self.n_rows += len(codes)
        self._penalty *= fading ** len(codes)
        if self._penalty < self._alpha / _MAX_PENALTY_RATIO:
            return None
        solution = self._native.learn(
            codes, targets, self._target_means, self._feature_means, weights, fading, _TOLERANCE
        )
        return None if solution is None else Network(self._features, *solution)
