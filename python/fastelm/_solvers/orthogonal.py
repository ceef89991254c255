"""QR and the SVD. They work on H itself, so they keep the digits that forming HᵀH loses."""

from collections.abc import Iterator

import numpy as np

from .._statistics.training import Training
from .._types import Array
from .primal import Primal, leave_one_out, widened_rows
from .solution import Solution
from .system import Centring, Factor

_QR_ROWS = 2048


def solve_orthogonally(
    training: Training, centring: Centring, alpha: float, *, by_svd: bool
) -> Solution:
    """By QR, unless `by_svd` is set or QR finds the penalised problem singular."""
    backend, width = training.backend, training.features.width
    # Directions weaker than this, beside the strongest, are the features' own rounding.
    cutoff = np.finfo("f" if training.features.precision == "float32" else "d").eps * max(
        width**0.5, 16
    )
    height = min(training.rows.count, width) if by_svd else width
    needed = 8 * width * (6 * height + 3 * min(_QR_ROWS, training.rows.count))
    training.memory.require(needed, f"With alpha={alpha:g}, a safe solve of {width:,} features")
    sample = training.sample(widened_rows(backend, width))
    centred = centring.dense(backend, sample.tile)
    if by_svd and training.rows.count <= width:
        reduced = next(_weighted_rows(training, centring, training.rows.count))
    else:
        reduced = _r_factor(training, centring)

    if not by_svd:
        penalised = _with_penalty(training, reduced, alpha)[:width]
        factor = Factor(backend, backend.from_square(penalised[:, :width].T))
        if _has_full_rank(factor, penalised[:, :width], cutoff):
            coef = backend.substitute(factor.lower, penalised[:, width:], transposed=True)
            held = leave_one_out(backend, centring, sample, coef, factor.inverse_form(centred.T))
            return Solution(centring.network(coef), alpha, "qr", held)

    host = backend.host
    left, singular, right = np.linalg.svd(reduced[:, :width], full_matrices=False)
    # Centring leaves rounding in proportion to the features' size before it.
    mean = centring.features.offset + centring.origin
    uncentred = np.sqrt((mean * mean).sum() / centring.leverage) if centring.leverage else 0
    kept = singular > cutoff * max(singular[0], uncentred)
    left, singular, right = left[:, kept], singular[kept], right[kept]
    projected = host.product(left.T, reduced[:, width:])

    def coef_at(penalty: float) -> Array:
        return host.product(right.T, (singular / (singular**2 + penalty))[:, None] * projected)

    # Left-out residuals are 0/0 for a fit that interpolates, so take them just short of that.
    slight = alpha or 1e-3 * singular.min(initial=np.inf) ** 2
    forms = (host.product(centred, right.T) ** 2 / (singular**2 + slight)).sum(axis=1)
    held = leave_one_out(backend, centring, sample, coef_at(slight), forms)
    return Solution(centring.network(coef_at(alpha)), alpha, "svd", held)


def solve_by_eigenvalues(training: Training, system: Primal, alpha: float) -> Solution:
    """The most that HᵀH alone allows: directions within its rounding noise are dropped."""
    backend, host, centring = training.backend, training.backend.host, system.centring
    training.memory.require(
        40 * system.size**2, f"With alpha={alpha:g}, a safe solve of {system.size:,} features"
    )
    eigenvalues, vectors = np.linalg.eigh(backend.to_square(system.matrix(0)))
    kept = eigenvalues > system.noise * system.size
    vectors, shrinkage = vectors[:, kept], 1 / (eigenvalues[kept] + alpha)
    coef = host.product(vectors, shrinkage[:, None] * host.product(vectors.T, system.rhs))
    sample = training.sample(widened_rows(backend, system.size))
    forms = (centring.times(backend, sample.tile, vectors) ** 2 * shrinkage).sum(axis=1)
    return Solution(
        centring.network(coef),
        alpha,
        "eigen",
        leave_one_out(backend, centring, sample, coef, forms),
    )


def _weighted_rows(training: Training, centring: Centring, step: int) -> Iterator[Array]:
    """√w [H, Y], centred."""
    rows = training.rows
    for index in training.progress(rows.slices(step), rows.count, "QR"):
        batch = training.batch(index)
        centred = centring.dense(training.backend, batch.tile), batch.targets - centring.targets
        yield np.hstack(centred) * np.sqrt(batch.row_weights)[:, None]


def _r_factor(training: Training, centring: Centring) -> Array:
    backend, size = training.backend, training.features.width + training.coding.width
    r = backend.xp.zeros((size, size), order="F")
    step = min(_QR_ROWS, training.features.tile_rows(backend, training.rows))
    for rows in _weighted_rows(training, centring, step):
        r = backend.update_qr(r, backend.to_device(rows))
    return backend.to_host(r)


def _with_penalty(training: Training, r: Array, alpha: float) -> Array:
    """The R of [H, Y] stacked on [√alpha I, 0]."""
    if alpha == 0:
        return r
    backend, width = training.backend, training.features.width
    penalised = backend.to_device(r.copy(order="F"))
    for start in range(0, width, _QR_ROWS):
        rows = np.sqrt(alpha) * np.eye(min(_QR_ROWS, width - start), len(r), start)
        penalised = backend.update_qr(penalised, backend.to_device(rows))
    return backend.to_host(penalised)


def _has_full_rank(factor: Factor, r: Array, cutoff: float) -> bool:
    """Compares a bound on the largest singular value with an estimate of the smallest."""
    largest = np.linalg.norm(r)
    if np.abs(r.diagonal()).min() <= cutoff * largest:
        return False
    inverse_squares = factor.inverse_form(factor.backend.probes(len(r), 4)).mean()
    return bool(np.sqrt(inverse_squares) * cutoff * largest < 1)
