"""A cascade's stages, solved from the statistics without going back to the rows.

A stage is a ridge regression on its own neurons, the inputs, and earlier stages' outputs. Each of
those outputs is ``H @ B`` for a known B, so every inner product that the stage needs follows from
HᵀH, and its own output is again of that form.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._backend import Triangle
from ..._types import Array
from ..systems.primal import Primal
from ..systems.system import DOUBLE


class _State(NamedTuple):
    """The arrays that a solve fills in. The outputs of all the stages lie side by side in them."""

    coef: Array  # all the Bs
    among: Array  # outputs · outputs
    with_links: Array  # links · outputs
    with_targets: Array  # outputs · targets
    factor: Triangle | None  # of the links' penalised system
    # The links' products with each of these, divided by that factor.
    neurons_divided: Array
    outputs_divided: Array
    targets_divided: Array


class StageSolver:
    """Solves a cascade's stages in turn, from the primal system of all its features.

    The features are `stage_size` neurons for each stage, and then the links: the inputs, which
    every stage sees.
    """

    def __init__(
        self, system: Primal, units: Array, stage_size: int, *, full: bool, by_svd: bool
    ) -> None:
        self.system = system
        self._size = stage_size
        self._full = full
        self._host = system.backend.host
        self.units = units  # of each output
        self._always_svd = self.used_svd = by_svd
        self._n_neurons = system.design.features.blocks[0].extent.width
        self._link_rows = system.rows(self._n_neurons, system.size)
        self._among_links = np.ascontiguousarray(self._link_rows[:, self._n_neurons :])

    def solve(self, alpha: float, kept: Array | None = None) -> Array:
        """Return each stage's B, as (stages, features, outputs), after any that are `kept`."""
        rhs = self.system.rhs / self.units
        n_outputs = rhs.shape[1]
        n_stages = self._n_neurons // self._size
        state = self._start(alpha, rhs, n_stages, kept)
        for stage in range(0 if kept is None else len(kept), n_stages):
            self._add_stage(state, stage, alpha, rhs)
        by_stage = state.coef.reshape(len(rhs), n_stages, n_outputs).transpose(1, 0, 2)
        return np.ascontiguousarray(by_stage * self.units)

    def _start(self, alpha: float, rhs: Array, n_stages: int, kept: Array | None) -> _State:
        """Return the state of a solve that has only the `kept` stages so far."""
        n_columns = n_stages * rhs.shape[1]
        coef = np.zeros((len(rhs), n_columns))
        among = np.zeros((n_columns, n_columns))
        with_links = np.zeros((len(self._link_rows), n_columns))
        if kept is not None:
            old = slice(len(kept) * rhs.shape[1])
            coef[:, old] = kept_coef = np.hstack(list(kept / self.units))
            square = self.system.rows(0, self.system.size)
            among[old, old] = kept_coef.T @ (square @ kept_coef)
            with_links[:, old] = self._link_rows @ kept_coef
        with_targets = coef.T @ rhs

        # The links are the same in every stage, so they are factored, and divided out, once.
        factor = self._link_factor(alpha)
        return _State(
            coef,
            among,
            with_links,
            with_targets,
            factor,
            neurons_divided=self._divided(factor, self._link_rows[:, : self._n_neurons]),
            outputs_divided=self._divided(factor, with_links),
            targets_divided=self._divided(factor, rhs[self._n_neurons :]),
        )

    def _add_stage(self, state: _State, stage: int, alpha: float, rhs: Array) -> None:
        """Solve one stage, and fill in its columns of `state`."""
        coef, among, with_links, with_targets, factor = state[:5]
        size, n_outputs = self._size, rhs.shape[1]
        start, stop = stage * size, (stage + 1) * size
        links = slice(self._n_neurons, None)
        first_fed = 0 if self._full else max(stage - 1, 0)
        fed = slice(first_fed * n_outputs, stage * n_outputs)
        new = slice(stage * n_outputs, (stage + 1) * n_outputs)
        rows = self.system.rows(start, stop)
        to_links = self._link_rows[:, start:stop]

        # With Z for [this stage's neurons, the outputs fed in]: ZᵀZ, links by Z, and ZᵀY.
        to_fed = (
            self._host.product(rows[:, :start], coef[:start, fed]) + to_links.T @ coef[links, fed]
        )
        inner = np.block([[rows[:, start:], to_fed], [to_fed.T, among[fed, fed]]])
        border = np.hstack([to_links, with_links[:, fed]])
        targets = np.vstack([rhs[start:stop], with_targets[fed]])

        noise = self._noise(border, inner)
        solution = None
        # Cholesky's method keeps two digits only with a penalty of a hundred times the noise.
        if factor and alpha > 100 * noise:
            divided = np.hstack(
                [state.neurons_divided[:, start:stop], state.outputs_divided[:, fed]]
            )
            solution = self._by_cholesky(
                factor, divided, inner, state.targets_divided, targets, alpha
            )
        on_links, on_z = solution or self._by_svd(border, inner, rhs[links], targets, alpha, noise)

        coef[:start, new] = coef[:start, fed] @ on_z[size:]
        coef[start:stop, new] = on_z[:size]
        coef[links, new] = coef[links, fed] @ on_z[size:] + on_links
        with_links[:, new] = self._among_links @ on_links + border @ on_z
        state.outputs_divided[:, new] = self._divided(factor, with_links[:, new])
        with_targets[new] = on_links.T @ rhs[links] + on_z.T @ targets
        with_z = border.T @ on_links + inner @ on_z
        among[fed, new] = with_z[size:]
        among[new, fed] = with_z[size:].T
        among[new, new] = on_links.T @ with_links[:, new] + on_z.T @ with_z

    def _divided(self, factor: Triangle | None, values: Array) -> Array:
        """Return ``inv(factor) values``, or zeros if the links have no factor."""
        return self._host.substitute(factor, values) if factor else np.zeros_like(values)

    def _link_factor(self, alpha: float) -> Triangle | None:
        """Return the Cholesky factor of the links' penalised system, or None to use the SVD."""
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
        kept = eigenvalues > noise
        eigenvalues, vectors = eigenvalues[kept, None], vectors[:, kept]
        weights = vectors @ (vectors.T @ np.vstack([link_targets, targets]) / (eigenvalues + alpha))
        return weights[: len(border)], weights[len(border) :]


def _penalised(matrix: Array, alpha: float) -> Array:
    """Return ``matrix + alpha I``."""
    return matrix + alpha * np.eye(len(matrix))
