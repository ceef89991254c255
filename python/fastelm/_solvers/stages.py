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
        self._link_rows = system.rows(self._neurons, system.size)
        self._among_links = np.ascontiguousarray(self._link_rows[:, self._neurons :])

    def solve(self, alpha: float, kept: Array | None = None) -> Array:
        """The B of every stage, (stages, features, outputs), after any that are `kept` as given."""
        rhs, size = self.system.rhs / self.units, self._size
        links = slice(self._neurons, None)
        n_kept, k = 0 if kept is None else len(kept), rhs.shape[1]
        n_stages = self._neurons // size

        coef = np.zeros((len(rhs), n_stages * k))  # all the Bs, side by side
        among = np.zeros((n_stages * k, n_stages * k))  # outputs · outputs
        if kept is not None:
            known = coef[:, : n_kept * k] = np.hstack(list(kept / self.units))
            square = self.system.rows(0, self.system.size)
            among[: n_kept * k, : n_kept * k] = known.T @ (square @ known)
        with_links, with_targets = self._link_rows @ coef, coef.T @ rhs

        link_factor = self._link_factor(alpha)
        for stage in range(n_kept, n_stages):
            start, stop = stage * size, (stage + 1) * size
            fed = slice(0 if self._full else max(stage - 1, 0) * k, stage * k)
            rows, to_links = self.system.rows(start, stop), self._link_rows[:, start:stop]

            # With Z for [this stage's neurons, the outputs fed in]: ZᵀZ, and links by Z.
            with_own = rows[:, :start] @ coef[:start, fed] + to_links.T @ coef[links, fed]
            inner = np.block([[rows[:, start:], with_own], [with_own.T, among[fed, fed]]])
            border = np.hstack([to_links, with_links[:, fed]])
            targets = np.vstack([rhs[start:stop], with_targets[fed]])
            on_links, on_z = self._ridge(link_factor, border, inner, rhs[links], targets, alpha)

            new = slice(stage * k, (stage + 1) * k)
            coef[:start, new] = coef[:start, fed] @ on_z[size:]
            coef[start:stop, new] = on_z[:size]
            coef[links, new] = coef[links, fed] @ on_z[size:] + on_links
            with_links[:, new] = self._among_links @ on_links + border @ on_z
            with_targets[new] = on_links.T @ rhs[links] + on_z.T @ targets
            with_z = border.T @ on_links + inner @ on_z
            among[fed, new], among[new, fed] = with_z[size:], with_z[size:].T
            among[new, new] = on_links.T @ with_links[:, new] + on_z.T @ with_z
        by_stage = coef.reshape(len(rhs), n_stages, k).transpose(1, 0, 2)
        return np.ascontiguousarray(by_stage * self.units)

    def _link_factor(self, alpha: float) -> Array | None:
        """The links are the same in every stage, so they are factored once."""
        factor, failed = lapack.dpotrf(_penalised(self._among_links, alpha), lower=True)
        return None if failed or self._always_svd else factor

    def _ridge(
        self,
        link_factor: Array | None,
        border: Array,
        inner: Array,
        link_targets: Array,
        targets: Array,
        alpha: float,
    ) -> tuple[Array, Array]:
        """The weights on the links and on Z.

        Stage outputs are close to collinear, and for several classes exactly so. A penalty above
        the rounding noise hides that; without one, directions within the noise are dropped.
        """
        # Each entry has been through some ten products, and Cholesky's method keeps two digits
        # only with a penalty of a hundred times the noise.
        largest = max(inner.diagonal().max(), self._among_links.diagonal().max())
        noise = max(self.system.noise, DOUBLE.epsilon * largest) * 10 * sum(border.shape)
        if link_factor is not None and alpha > 100 * noise:
            half = blas.dtrsm(1, link_factor, np.hstack([border, link_targets]), lower=True)
            taken, explained = np.hsplit(half, [len(inner)])
            rest = _penalised(inner - taken.T @ taken, alpha)
            _, on_z, failed = lapack.dposv(rest, targets - taken.T @ explained)
            if not failed:
                return blas.dtrsm(
                    1, link_factor, explained - taken @ on_z, lower=True, trans_a=True
                ), on_z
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
