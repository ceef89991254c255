"""HᵀH, HᵀY and the other sums over rows. They add, so H never has to exist whole."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._backend import Backend, Triangle
from .._types import Array, DeviceArray
from .batch import Batch

_ROWS_A_LEVEL = 256  # with fewer, a pass over the Gram matrix for each weight does not pay


@dataclass(eq=False)
class Statistics:
    """Weighted sums over rows, of their codes c (links included) and coded targets y."""

    gram: Triangle  # Σ w c cᵀ
    cross: DeviceArray  # Σ w c [y, 1]ᵀ
    totals: Array  # Σ w [y, 1]
    squares: Array  # Σ w y²
    count: float = 0  # of different rows

    @classmethod
    def zeros(cls, backend: Backend, width: int, outputs: int) -> "Statistics":
        cross = backend.xp.zeros((width, outputs + 1))
        return cls(backend.triangle(width), cross, np.zeros(outputs + 1), np.zeros(outputs))

    def on(self, backend: Backend) -> "Statistics":
        """Itself, if it is on the backend's device already."""
        if isinstance(self.cross, backend.xp.ndarray):
            return self
        gram = backend.from_square(backend.to_square(self.gram))
        return replace(self, gram=gram, cross=backend.to_device(self.cross))

    def recoded(self, columns: Array, signs: Array, constants: Array) -> "Statistics":
        """For new targets, ``signs * targets[:, columns] + constants``. On the host."""
        cross = signs * self.cross[:, columns] + constants * self.cross[:, -1:]
        totals, weight = signs * self.totals[columns], self.totals[-1]
        return replace(
            self,
            cross=np.hstack([cross, self.cross[:, -1:]]),
            totals=np.append(totals + constants * weight, weight),
            squares=signs**2 * self.squares[columns]
            + constants * (2 * totals + constants * weight),
        )

    def __iadd__(self, other: "Statistics") -> Self:
        for ours, theirs in zip(self._sums(), other._sums(), strict=True):
            ours += theirs
        self.count += other.count
        return self

    def __imul__(self, factor: float) -> Self:
        for sums in self._sums():
            sums *= factor
        self.count *= factor
        return self

    def _sums(self) -> tuple[DeviceArray, ...]:
        return self.gram.data, self.cross, self.totals, self.squares

    def copy(self) -> "Statistics":
        gram = replace(self.gram, data=self.gram.data.copy())
        return Statistics(
            gram, self.cross.copy(), self.totals.copy(), self.squares.copy(), self.count
        )

    def add(self, backend: Backend, batch: Batch, sign: int = 1) -> None:
        """Add rows, or with a sign of -1 take them out again."""
        codes, links, weights = batch.tile.codes, batch.tile.links, batch.weights
        side = np.ones((len(batch), len(self.totals)))
        side[:, :-1] = batch.targets
        weighted = side if weights is None else side * weights[:, None]
        self.count += sign * batch.distinct
        self.totals += sign * np.einsum("ij->j", weighted)
        self.squares += sign * np.einsum("ij,ij->j", weighted[:, :-1], batch.targets)

        side = backend.to_device(side)
        if links is None:
            _add_weighted(backend, codes, side, weights, sign, self.gram, self.cross)
            return
        # Links are never held in 8 bits: they go through the same product as the targets.
        side = backend.xp.concatenate([side, links], axis=1)
        sums = backend.xp.zeros((self.gram.size, side.shape[1]))
        _add_weighted(backend, codes, side, weights, sign, self.gram, sums[: codes.shape[1]])
        weighted = links * backend.to_device(sign * batch.row_weights)[:, None]
        backend.add_product(weighted.T, side, sums[codes.shape[1] :])
        self.cross += sums[:, : len(self.totals)]
        self.gram.add_last_rows(sums[:, len(self.totals) :].T)


def has_few_levels(weights: Array | None) -> bool:
    """Whether rows with these weights can be summed in integers, a weight at a time."""
    if weights is None:
        return True
    return len(np.unique(weights)) <= max(min(len(weights), 4096) // _ROWS_A_LEVEL, 1)


def _add_weighted(
    backend: Backend,
    codes: DeviceArray,
    side: DeviceArray,
    weights: Array | None,
    sign: int,
    gram: Triangle,
    cross: DeviceArray,
) -> None:
    """Backend.add_sums with a weight for each row."""
    if weights is None:
        backend.add_sums(codes, side, sign, gram, cross)
    elif codes.dtype == np.int8 and has_few_levels(weights):
        for level in np.unique(weights[weights != 0]):
            rows = backend.to_device(np.flatnonzero(weights == level))
            backend.add_sums(codes[rows], side[rows], sign * level, gram, cross)
    elif heaviest := weights.max():
        real = np.float32 if codes.dtype == np.float32 else np.float64
        roots = backend.to_device(np.sqrt(weights / heaviest).astype(real)[:, None])
        for start in range(0, len(codes), 1024):
            run = slice(start, start + 1024)
            backend.add_sums(
                codes[run] * roots[run], side[run] * roots[run], sign * heaviest, gram, cross
            )
