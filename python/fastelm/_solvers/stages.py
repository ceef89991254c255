"""A cascade's stages, solved from the statistics without going back to the rows.

A stage is a ridge regression on its own neurons, the inputs, and earlier stages' outputs. Each of
those outputs is ``H @ B`` for a known B, so every inner product that the stage needs follows from
HᵀH, and its own output is again of that form.
"""

import numpy as np
from scipy.linalg import blas, lapack

from .._types import Array
from .primal import Primal
from .system import DOUBLE


class StageSolver:
    """For features that are `stage_size` neurons for each stage in turn, and then the links."""

    def __init__(
        self, system: Primal, units: Array, stage_size: int, *, full: bool, by_svd: bool
    ) -> None:
        self.system, self._size, self._full = system, stage_size, full
        self.units = units  # of each output
        self._always_svd = self.used_svd = by_svd
        self._neurons = system.design.features.blocks[0].extent.width
        self._matrix = system.matrix(0)
        self._link_rows = system.backend.rows_of(self._matrix, self._neurons, system.size)

    def solve(self, alpha: float, kept: Array | None = None) -> Array:
        """The B of every stage, (stages, features, outputs), after any that are `kept` as given."""
        backend, rhs, size = self.system.backend, self.system.rhs / self.units, self._size
        links = slice(self._neurons, None)
        n_kept, k = 0 if kept is None else len(kept), rhs.shape[1]
        n_stages, own = self._neurons // size, size + len(self._link_rows)

        coef = np.zeros((len(rhs), n_stages * k))  # all the Bs, side by side
        among = np.zeros((n_stages * k, n_stages * k))  # outputs · outputs
        if kept is not None:
            known = coef[:, : n_kept * k] = np.hstack(list(kept / self.units))
            square = backend.to_square(self._matrix)
            among[: n_kept * k, : n_kept * k] = known.T @ (square @ known)
        with_links, with_targets = self._link_rows @ coef, coef.T @ rhs

        for stage in range(n_kept, n_stages):
            start, stop = stage * size, (stage + 1) * size
            fed = slice(0 if self._full else max(stage - 1, 0) * k, stage * k)
            rows, to_links = (
                backend.rows_of(self._matrix, start, stop),
                self._link_rows[:, start:stop],
            )

            # The lower triangle of ZᵀZ, where Z is [this stage's neurons, links, outputs fed in].
            inner = np.zeros((own + fed.stop - fed.start,) * 2)
            inner[:size, :size] = rows[:, start:]
            inner[size:own, :size] = to_links
            inner[size:own, size:own] = self._link_rows[:, links]
            inner[own:, :size] = (rows[:, :start] @ coef[:start, fed]).T
            inner[own:, :size] += coef[links, fed].T @ to_links
            inner[own:, size:own] = with_links[:, fed].T
            inner[own:, own:] = among[fed, fed]
            targets = np.vstack([rhs[start:stop], rhs[links], with_targets[fed]])
            weights = self._ridge(inner, targets, alpha)

            new = slice(stage * k, (stage + 1) * k)
            coef[:start, new] = coef[:start, fed] @ weights[own:]
            coef[start:stop, new] = weights[:size]
            coef[links, new] = coef[links, fed] @ weights[own:] + weights[size:own]
            with_links[:, new] = self._link_rows @ coef[:, new]
            with_targets[new] = coef[:, new].T @ rhs
            with_output = blas.dsymm(1, inner.T, weights)
            among[fed, new], among[new, fed] = with_output[own:], with_output[own:].T
            among[new, new] = weights.T @ with_output
        return np.ascontiguousarray(
            coef.reshape(len(rhs), n_stages, k).transpose(1, 0, 2) * self.units
        )

    def _ridge(self, inner: Array, targets: Array, alpha: float) -> Array:
        """Stage outputs are close to collinear, and for several classes exactly so. A penalty above
        the rounding noise hides that; without one, directions within the noise are dropped."""
        # Each entry has been through some ten products, and Cholesky's method keeps two digits
        # only with a penalty of a hundred times the noise.
        noise = max(self.system.noise, DOUBLE.epsilon * inner.diagonal().max()) * 10 * len(inner)
        if not self._always_svd and alpha > 100 * noise:
            penalised = inner.copy()
            penalised.flat[:: len(inner) + 1] += alpha
            _, weights, failed = lapack.dposv(penalised.T, targets, overwrite_a=True)
            if not failed:
                return weights
        self.used_svd = True
        eigenvalues, vectors = np.linalg.eigh(inner)
        vectors = vectors[:, eigenvalues > noise]
        return vectors @ (vectors.T @ targets / (eigenvalues[eigenvalues > noise, None] + alpha))
