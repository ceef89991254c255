"""A linear model on sparse rows, by dual coordinate descent: a pass costs their non-zeros."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._backend import CpuBackend
from ..._input.sparse import on_used_columns
from ..._types import Array

_PANEL = 80  # outputs that one thread takes at most: their coefficients then stay in its cache
_CONSTANT = 0.3  # of a typical row's length: the intercept's column. A larger one slows the rest


class CoordinateDescent:
    """Minimises ``Σ w loss + alpha ‖β‖²``. Each run goes on from the last.

    The intercept is a column whose penalty is about its last value: the method of multipliers.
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
        self._host, self._hinged, self._width = host, hinged, x.shape[1]
        self._used, x = on_used_columns(x)
        self.row_squares = float(x.data @ x.data / x.shape[0]) or 1.0
        self._constant = fit_intercept * _CONSTANT * self.row_squares**0.5
        self._x = x = sparse.hstack([x, np.full((x.shape[0], 1), self._constant)], format="csr")
        x.sum_duplicates()
        self._arrays = x.indptr.astype(np.int64), x.indices.astype(np.int32), x.data
        self._outputs, panels = targets.shape[1], -(-targets.shape[1] // _PANEL)
        self._lanes = -(-self._outputs // panels)
        padded = np.zeros((len(targets), panels * self._lanes), real)
        padded[:, : self._outputs] = targets
        self._targets = np.ascontiguousarray(
            padded.reshape(len(targets), panels, -1).swapaxes(0, 1)
        )
        self._duals = np.zeros_like(self._targets)
        self._coef = np.zeros((panels, x.shape[1], self._lanes), real)
        if fit_intercept:
            self._coef[:, -1] = self._targets.mean(axis=1) / self._constant
        self._centre, self._random = self._coef[:, -1].copy(), np.random.default_rng(0)
        self._variance = float(targets.var(axis=0).sum()) or 1.0

    def run(self, alpha: float, weights: Array, tolerance: float, most_passes: int) -> bool:
        """Says whether a pass moved the scores by under `tolerance` of the targets' deviation."""
        rows, changes = np.flatnonzero(weights), np.empty(len(self._coef))
        slack = alpha / np.where(weights > 0, weights, 1)
        state = [each.reshape(-1) for each in (self._targets, self._duals, self._coef)]
        for _ in range(most_passes):
            order = self._random.permutation(rows).astype(np.int64)
            self._host.descend(
                *self._arrays, order, slack, self._hinged, self._lanes, *state, changes
            )
            moved = self._coef[:, -1] - self._centre
            self._centre += moved / 2
            self._coef[:, -1] += moved / 2
            if (
                changes.sum() / len(rows) + np.sum((self._constant * moved) ** 2)
                <= tolerance**2 * self._variance
            ):
                return True
        return False

    def scores(self, rows: Array) -> Array:
        return self._x[rows] @ self._by_output()

    def solution(self) -> tuple[Array, Array]:
        """The coefficients of all the columns, and the intercept."""
        coef, found = np.zeros((self._width, self._outputs)), self._by_output()
        coef[self._used] = found[:-1]
        return coef, self._constant * found[-1]

    def _by_output(self) -> Array:
        return np.hstack(list(self._coef))[:, : self._outputs].astype(np.float64)
