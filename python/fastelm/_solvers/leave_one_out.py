"""Chooses alpha by exact leave-one-out error, from one eigendecomposition."""

from collections.abc import Iterator

import numpy as np

from .._statistics.batch import Targets
from .._statistics.training import Training
from .._types import Array
from .dual import Dual
from .system import System

_MOST_SIZE = 1024  # eigh costs about 18 Cholesky factorisations
_MOST_WORK = 4e9  # multiplications
_ALPHAS_A_DECADE = 4
_WORST_MISS = 2  # in ranges of the targets
_MOST_COLUMNS = 512  # of residuals held at once


def is_cheap(training: Training, size: int) -> bool:
    n_rows = training.rows.count
    if size > _MOST_SIZE or n_rows * size * (size + 16 * training.coding.width) > _MOST_WORK:
        return False
    # The eigenvectors with their workspace, and a tile of rows in that basis with its residuals.
    tile = min(n_rows, max(training.features.tile_rows(training.backend, training.rows), size))
    needed = 8 * (6 * size * size + tile * (3 * size + 3 * _MOST_COLUMNS))
    return training.has_all_rows and training.memory.allows(2 * needed)


def choose_alpha(system: System, training: Training, alphas: list[float] | None) -> float:
    host = system.backend.host
    eigenvalues, vectors = np.linalg.eigh(system.backend.to_square(system.matrix(0)))
    kept = eigenvalues > system.noise * system.size**0.5
    eigenvalues, vectors = eigenvalues[kept], np.ascontiguousarray(vectors[:, kept])
    if not kept.any():
        return alphas[-1] if alphas else 1.0
    grid = np.array(alphas) if alphas else _grid(system.least_alpha, 100 * eigenvalues[-1])
    # The rows of `basis` below are the weighted, centred features in the basis of the eigenvectors.
    projected = host.product(vectors.T, system.rhs)
    if isinstance(system, Dual):
        projected *= np.sqrt(eigenvalues)[:, None]
    shrinkage = 1 / (eigenvalues[:, None] + grid)

    # A wild row is predicted wildly at any alpha, and must not choose it for the rest.
    sample = training.coding.encode(training.y[training.sample_index(4096)])
    worst = (
        np.ptp(np.vstack([sample, system.centring.targets]), axis=0) ** 2
    ).sum() * _WORST_MISS**2
    errors = np.zeros(len(grid))
    for batch, basis in _bases(system, training, eigenvalues, vectors):
        weights = batch.row_weights[:, None]
        targets = np.sqrt(weights) * (batch.targets - system.centring.targets)
        leverage = weights * system.centring.leverage + host.product(basis * basis, shrinkage)
        slack = 1 - (leverage if batch.copies is None else leverage * batch.copies[:, None])
        # A row that is interpolated says nothing: its residual and its slack are both rounding.
        slack[slack < 1e-9] = np.nan
        step = max(_MOST_COLUMNS // targets.shape[1], 1)
        for start in range(0, len(grid), step):
            some = slice(start, start + step)
            coef = shrinkage[:, some, None] * projected[:, None]
            fitted = host.product(basis, coef.reshape(len(coef), -1))
            residuals = fitted.reshape(len(batch), -1, targets.shape[1]) - targets[:, None]
            squares = np.einsum("iak,iak->ia", residuals, residuals)
            errors[some] += np.minimum(squares / slack[:, some] ** 2, weights * worst).sum(axis=0)
    return float(grid[-1] if np.isnan(errors).all() else grid[np.nanargmin(errors)])


def _grid(least: float, most: float) -> Array:
    exponents = np.ceil(_ALPHAS_A_DECADE * np.log10([least, max(most, least)]))
    return 10 ** (np.arange(exponents[0], exponents[1] + 1) / _ALPHAS_A_DECADE)


def _bases(
    system: System, training: Training, eigenvalues: Array, vectors: Array
) -> Iterator[tuple[Targets, Array]]:
    if isinstance(system, Dual):
        yield system.rows, vectors * np.sqrt(eigenvalues)
        return
    for batch in training.batches("choosing alpha"):
        basis = system.centring.times(system.backend, batch.tile, vectors)
        yield batch, basis if batch.weights is None else basis * np.sqrt(batch.weights)[:, None]
