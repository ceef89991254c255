"""The Lanczos process, on several vectors side by side."""

from collections.abc import Callable

import numpy as np

from .._types import Array


def lanczos(
    multiply: Callable[[Array], Array], starts: Array, steps: int
) -> tuple[Array, Array, Array]:
    """A basis (steps, size, columns), the operator in it (columns, steps, steps), and the norms."""
    norms = np.linalg.norm(starts, axis=0)
    current, previous = starts / np.maximum(norms, 1e-300), 0 * starts
    coupling = np.zeros(len(norms))
    basis, tridiagonal = np.empty((steps, *starts.shape)), np.zeros((len(norms), steps, steps))
    for step in range(steps):
        basis[step] = current
        following = multiply(current) - coupling * previous
        tridiagonal[:, step, step] = np.einsum("ij,ij->j", following, current)
        if step:
            tridiagonal[:, step, step - 1] = tridiagonal[:, step - 1, step] = coupling
        following -= tridiagonal[:, step, step] * current
        coupling = np.linalg.norm(following, axis=0)
        previous, current = current, following / np.maximum(coupling, 1e-300)
    return basis, tridiagonal, norms
