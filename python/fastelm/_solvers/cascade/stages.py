"""A cascade's stages, solved from the statistics without going back to the rows.

A stage is a ridge regression on its own neurons, the inputs, and earlier stages' outputs. Each of
those outputs is ``H @ B`` for a known B, so every inner product that the stage needs follows from
HᵀH, and its own output is again of that form.
"""

from functools import partial

import numpy as np
from scipy.linalg import lapack

from ..._backend import Triangle
from ..._types import Array
from ..systems.primal import Primal
from ..systems.system import DOUBLE


class StageSolver:
    """For features that are `stage_size` neurons for each stage in turn, and then the links."""

    def __init__(
        self, system: Primal, units: Array, stage_size: int, *, full: bool, by_svd: bool
    ) -> None:
        self.system, self._size, self._full = system, stage_size, full
        self._host = system.backend.host
        self.units = units  # of each output
        self._always_svd = self.used_svd = by_svd
        self._neurons = system.design.features.blocks[0].extent.width
        self._link_rows = system.rows(self._neurons, system.size)
        self._among_links = np.ascontiguousarray(self._link_rows[:, self._neurons :])

    def solve(self, alpha: float, kept: Array | None = None) -> Array:
        """Return each stage's B, as (stages, features, outputs), after any that are `kept`."""
        rhs, size, times = self.system.rhs / self.units, self._size, self._host.product
        links = slice(self._neurons, None)
        n_kept, k = 0 if kept is None else len(kept), rhs.shape[1]
        n_stages = self._neurons // size

        coef = np.zeros((len(rhs), n_stages * k))  # all the Bs, side by side
        among = np.zeros((n_stages * k, n_stages * k))  # outputs · outputs
        with_links = np.zeros((len(self._link_rows), n_stages * k))  # links · outputs
        if kept is not None:
            known = coef[:, : n_kept * k] = np.hstack(list(kept / self.units))
            square = self.system.rows(0, self.system.size)
            among[: n_kept * k, : n_kept * k] = known.T @ (square @ known)
            with_links[:, : n_kept * k] = self._link_rows @ known
        with_targets = coef.T @ rhs

        # The links are the same in every stage, so they are factored, and divided out, once.
        factor = self._link_factor(alpha)
        divide = partial(self._host.substitute, factor) if factor else np.zeros_like
        neurons_divided = divide(self._link_rows[:, : self._neurons])
        outputs_divided, targets_divided = divide(with_links), divide(rhs[links])

        for stage in range(n_kept, n_stages):
            start, stop = stage * size, (stage + 1) * size
            fed = slice(0 if self._full else max(stage - 1, 0) * k, stage * k)
            rows, to_links = self.system.rows(start, stop), self._link_rows[:, start:stop]

            # With Z for [this stage's neurons, the outputs fed in]: ZᵀZ, and links by Z.
            with_own = times(rows[:, :start], coef[:start, fed]) + to_links.T @ coef[links, fed]
            inner = np.block([[rows[:, start:], with_own], [with_own.T, among[fed, fed]]])
            border = np.hstack([to_links, with_links[:, fed]])
            targets = np.vstack([rhs[start:stop], with_targets[fed]])
            noise, solution = self._noise(border, inner), None
            # Cholesky's method keeps two digits only with a penalty of a hundred times the noise.
            if factor and alpha > 100 * noise:
                divided = np.hstack([neurons_divided[:, start:stop], outputs_divided[:, fed]])
                solution = self._by_cholesky(
                    factor, divided, inner, targets_divided, targets, alpha
                )
            on_links, on_z = solution or self._by_svd(
                border, inner, rhs[links], targets, alpha, noise
            )

            new = slice(stage * k, (stage + 1) * k)
            coef[:start, new] = coef[:start, fed] @ on_z[size:]
            coef[start:stop, new] = on_z[:size]
            coef[links, new] = coef[links, fed] @ on_z[size:] + on_links
            with_links[:, new] = self._among_links @ on_links + border @ on_z
            outputs_divided[:, new] = divide(with_links[:, new])
            with_targets[new] = on_links.T @ rhs[links] + on_z.T @ targets
            with_z = border.T @ on_links + inner @ on_z
            among[fed, new], among[new, fed] = with_z[size:], with_z[size:].T
            among[new, new] = on_links.T @ with_links[:, new] + on_z.T @ with_z
        by_stage = coef.reshape(len(rhs), n_stages, k).transpose(1, 0, 2)
        return np.ascontiguousarray(by_stage * self.units)

    def _link_factor(self, alpha: float) -> Triangle | None:
        """Return the Cholesky factor of the links' penalised system, if it is to be used."""
        if self._always_svd:
            return None
        matrix = self._host.from_square(_penalised(self._among_links, alpha))
        return matrix if self._host.factorise(matrix) else None

    def _noise(self, border: Array, inner: Array) -> float:
        """Return the rounding error of a stage's system, whose entries have been through some ten
        products."""
        largest = max(inner.diagonal().max(), self._among_links.diagonal().max())
        return max(self.system.noise, DOUBLE.epsilon * largest) * 10 * sum(border.shape)

    def _by_cholesky(
        self,
        factor: Triangle,
        border: Array,
        inner: Array,
        link_targets: Array,
        targets: Array,
        alpha: float,
    ) -> tuple[Array, Array] | None:
        """Return the weights on the links and on Z, or None if the system has no factor. The border
        and the links' targets come divided by the links' factor."""
        complement = _penalised(inner - border.T @ border, alpha)
        _, on_z, failed = lapack.dposv(complement, targets - border.T @ link_targets)
        if failed:
            return None
        return self._host.substitute(factor, link_targets - border @ on_z, transposed=True), on_z

    def _by_svd(
        self,
        border: Array,
        inner: Array,
        link_targets: Array,
        targets: Array,
        alpha: float,
        noise: float,
    ) -> tuple[Array, Array]:
        """Return the weights on the links and on Z, without the directions within the noise.

        Stage outputs are close to collinear, and for several classes exactly so.
        """
        self.used_svd = True
        eigenvalues, vectors = np.linalg.eigh(
            np.block([[self._among_links, border], [border.T, inner]])
        )
        eigenvalues, vectors = (
            eigenvalues[eigenvalues > noise, None],
            vectors[:, eigenvalues > noise],
        )
        weights = vectors @ (vectors.T @ np.vstack([link_targets, targets]) / (eigenvalues + alpha))
        return weights[: len(border)], weights[len(border) :]


def _penalised(matrix: Array, alpha: float) -> Array:
    return matrix + alpha * np.eye(len(matrix))
