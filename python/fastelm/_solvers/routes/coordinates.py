"""A linear model on sparse rows, by dual coordinate descent: a pass costs their non-zeros."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..._backend import CpuBackend
from ..._input.sparse import drop_empty_columns
from ..._types import Array

_MAX_PANEL_OUTPUTS = 80  # that one thread takes: their coefficients then stay in its cache
# The intercept's column, as a share of a typical row's length. A larger one slows the rest.
_INTERCEPT_SCALE = 0.3


class CoordinateDescent:
    """Minimises ``Σ w loss + alpha ‖β‖²``, for the squared loss or the squared hinge.

    `x` is sparse, (rows, columns), and `targets` is (rows, outputs). Each run goes on from the
    last. The intercept is a column whose penalty is about its last value: the method of
    multipliers.
    """

    def __init__(
        self,
        host: CpuBackend,
        x: Any,
        targets: Array,
        real: type,
        *,
        hinged: bool,
        fit_intercept: bool,
    ) -> None:
        self._host = host
        self._hinged = hinged
        self._width = x.shape[1]
        self._used, x = drop_empty_columns(x)
        self.row_squares = float(x.data @ x.data / x.shape[0]) or 1.0
        self._constant = _INTERCEPT_SCALE * self.row_squares**0.5 if fit_intercept else 0.0
        self._x = x = sparse.hstack([x, np.full((x.shape[0], 1), self._constant)], format="csr")
        x.sum_duplicates()
        self._arrays = x.indptr.astype(np.int64), x.indices.astype(np.int32), x.data

        # The outputs are split into panels of equal width, as (panels, rows, lanes).
        self._outputs = targets.shape[1]
        panels = math.ceil(self._outputs / _MAX_PANEL_OUTPUTS)
        self._lanes = math.ceil(self._outputs / panels)
        padded = np.zeros((len(targets), panels * self._lanes), real)
        padded[:, : self._outputs] = targets
        by_panel = padded.reshape(len(targets), panels, -1).swapaxes(0, 1)
        self._targets = np.ascontiguousarray(by_panel)

        self._duals = np.zeros_like(self._targets)
        self._coef = np.zeros((panels, x.shape[1], self._lanes), real)
        if fit_intercept:
            self._coef[:, -1] = self._targets.mean(axis=1) / self._constant
        self._centre = self._coef[:, -1].copy()
        self._random = np.random.default_rng(0)
        self._variance = float(targets.var(axis=0).sum()) or 1.0

    def run(self, alpha: float, weights: Array, tolerance: float, max_passes: int) -> bool:
        """Take up to `max_passes` passes over the rows, and return whether they converged.

        They have once a pass moves the scores by under `tolerance` of the targets' deviation.
        """
        rows = np.flatnonzero(weights)
        changes = np.empty(len(self._coef))
        slack = alpha / np.where(weights > 0, weights, 1)
        state = [array.reshape(-1) for array in (self._targets, self._duals, self._coef)]
        for _ in range(max_passes):
            order = self._random.permutation(rows).astype(np.int64)
            self._host.descend(
                *self._arrays, order, slack, self._hinged, self._lanes, *state, changes
            )
            moved = self._coef[:, -1] - self._centre
            self._centre += moved / 2
            self._coef[:, -1] += moved / 2
            mean_square = changes.sum() / len(rows) + np.sum((self._constant * moved) ** 2)
            if mean_square <= tolerance**2 * self._variance:
                return True
        return False

    def scores(self, rows: Array) -> Array:
        """Return the current scores of some rows, as (rows, outputs)."""
        return self._x[rows] @ self._by_output()

    def solution(self) -> tuple[Array, Array]:
        """Return the coefficients of all the columns, (columns, outputs), and the intercept."""
        coef = np.zeros((self._width, self._outputs))
        of_used_columns = self._by_output()
        coef[self._used] = of_used_columns[:-1]
        return coef, self._constant * of_used_columns[-1]

    def _by_output(self) -> Array:
        """Return the coefficients of the used columns and then the constant, with no panels."""
        return np.hstack(list(self._coef))[:, : self._outputs].astype(np.float64)
