"""HᵀH, HᵀY and the other sums over rows. They add, so H never has to exist whole."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._backend import Backend, CpuBackend, Triangle
from .._features.concat import Tile
from .._input.sampling import runs
from .._types import Array, DeviceArray

QR_ROWS = 2048  # for each update of R, which reads and writes all of it
_ROWS_PER_LEVEL = 256  # with fewer, a pass over the Gram matrix for each weight does not pay
_MAX_LEVELS = 16  # so many of those make up the 4,096 rows that the kernels sum at once
_WIDENED_ROWS = 1024  # that the float32 kernels sum at once


class Batch(NamedTuple):
    """The codes, coded targets and weights of some rows that are summed at once."""

    tile: Tile
    targets: DeviceArray  # (rows, outputs)
    weights: Array | None

    def weighed(self) -> "Batch":
        """Return the batch without the rows of no weight."""
        if self.weights is None or self.weights.all():
            return self
        kept = np.flatnonzero(self.weights)
        return Batch(self.tile[kept], self.targets[kept], self.weights[kept])


class Moments(NamedTuple):
    """The weighted sums that take no products of different columns."""

    codes: Array  # Σ w c
    code_squares: Array  # Σ w c²
    totals: Array  # Σ w [y, 1]
    squares: Array  # Σ w y²


@dataclass(eq=False)
class Statistics:
    """Weighted sums over rows, of their codes c and coded targets y."""

    gram: Triangle  # Σ w c cᵀ
    cross: DeviceArray  # Σ w c [y, 1]ᵀ
    totals: Array  # Σ w [y, 1]
    squares: Array  # Σ w y²
    count: float = 0  # of the rows that have weight

    @classmethod
    def zeros(
        cls, backend: Backend, width: int, outputs: int, *, rough: bool = False
    ) -> "Statistics":
        """Return the sums of no rows, for `width` features and so many outputs."""
        gram = backend.triangle(width, rough=rough)
        cross = backend.xp.zeros((width, outputs + 1))
        return cls(gram, cross, np.zeros(outputs + 1), np.zeros(outputs))

    @classmethod
    def of_root(cls, backend: Backend, root: Array, width: int, count: float) -> "Statistics":
        """Return the sums that the matrix of a `Root` stands for."""
        total = cls.zeros(backend, width, root.shape[1] - width - 1)
        root = np.ascontiguousarray(root)
        codes = root[:, 1 : width + 1]
        side = np.hstack([root[:, width + 1 :], root[:, :1]])  # [y, 1]
        move = backend.to_device
        backend.add_sums(move(codes), move(side), 1, total.gram, total.cross)
        total.totals = side[:, -1] @ side
        total.squares = (side[:, :-1] ** 2).sum(axis=0)
        return replace(total, count=count)

    def on(self, backend: Backend) -> "Statistics":
        """Return the sums on a backend's device, with no copy if they are there already."""
        if isinstance(self.cross, backend.xp.ndarray):
            return self
        return replace(self, gram=backend.moved(self.gram), cross=backend.to_device(self.cross))

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields in host memory, so that a pickle needs no device."""
        return vars(self.on(CpuBackend(1)))

    def recoded(self, columns: Array, signs: Array, constants: Array) -> "Statistics":
        """Return the sums for the targets ``signs * targets[:, columns] + constants``.

        The sums must be on the host.
        """
        cross = signs * self.cross[:, columns] + constants * self.cross[:, -1:]
        totals = signs * self.totals[columns]
        weight = self.totals[-1]
        squares = signs**2 * self.squares[columns] + constants * (2 * totals + constants * weight)
        return replace(
            self,
            cross=np.hstack([cross, self.cross[:, -1:]]),
            totals=np.append(totals + constants * weight, weight),
            squares=squares,
        )

    def __iadd__(self, other: "Statistics") -> Self:
        for sums, other_sums in zip(self._sums(), other._sums(), strict=True):
            sums += other_sums
        self.count += other.count
        return self

    def __imul__(self, factor: float) -> Self:
        for sums in self._sums():
            sums *= factor
        self.count *= factor
        return self

    def _sums(self) -> tuple[DeviceArray, ...]:
        """Return the four arrays of sums, to be updated in place."""
        return self.gram.data, self.cross, self.totals, self.squares

    def copy(self) -> "Statistics":
        """Return a copy that shares no array with these sums."""
        gram = replace(self.gram, data=self.gram.data.copy())
        return Statistics(
            gram, self.cross.copy(), self.totals.copy(), self.squares.copy(), self.count
        )

    def add(self, backend: Backend, batches: Iterable[Batch], sign: int = 1) -> Self:
        """Add rows in place, or with a sign of -1 take them out again, and return the sums."""
        moments = backend.xp.zeros((2, len(self.totals)))
        for tile, targets, weights in map(Batch.weighed, batches):
            if len(targets):
                side = backend.xp.ones((len(targets), len(self.totals)))
                side[:, :-1] = targets
                if weights is not None and (weights == 1).all():
                    weights = None
                self._add_products(backend, tile, side, weights, sign)
                moments += backend.moments(side, weights)
                self.count += sign * len(targets)
            del tile  # before the next is made
        totals, squares = sign * backend.to_host(moments)
        self.totals += totals
        self.squares += squares[:-1]
        return self

    def _add_products(
        self, backend: Backend, tile: Tile, side: DeviceArray, weights: Array | None, sign: int
    ) -> None:
        """Add a tile's products to `gram` and `cross`. `side` holds its rows' ``[y, 1]``."""
        codes, *others = tile.parts
        if not others:
            _add_weighted(backend, codes, side, weights, sign, self.gram, self.cross)
            return
        # The other blocks go through the same product as the targets, which keeps their digits.
        side = backend.xp.concatenate([side, *others], axis=1)
        sums = backend.xp.zeros((self.gram.size, side.shape[1]))
        _add_weighted(backend, codes, side, weights, sign, self.gram, sums[: codes.shape[1]])
        shares = sign if weights is None else backend.to_device(sign * weights[:, None])
        rest = side[:, len(self.totals) :] * shares
        backend.add_product(rest.T, side, sums[codes.shape[1] :])
        self.cross += sums[:, : len(self.totals)]
        self.gram.add_last_rows(sums[:, len(self.totals) :].T)


@dataclass(eq=False)
class Root:
    """A matrix with the Gram matrix of the rows √w [1, c, y], and the digits that forming it loses.

    It is those rows while they are fewer than their columns, and from then on their R factor.
    """

    size: int
    count: float = 0
    _rows: list[Array] = field(default_factory=list)
    _r: DeviceArray | None = None

    @classmethod
    def zeros(cls, backend: Backend, width: int, outputs: int) -> "Root":
        """Return the root of no rows, for `width` features and so many outputs."""
        return cls(1 + width + outputs)

    def add(self, backend: Backend, batches: Iterable[Batch]) -> Self:
        """Add rows in place, and return the root."""
        for tile, targets, weights in map(Batch.weighed, batches):
            self._add_rows(backend, tile, backend.to_host(targets), weights)
            del tile  # before the next is made
        return self

    def _add_rows(
        self, backend: Backend, tile: Tile, targets: Array, weights: Array | None
    ) -> None:
        """Append a tile's weighted rows, or once there is an R factor, update that with them."""
        self.count += len(targets)
        for run in runs(len(tile), QR_ROWS):
            codes = backend.to_host(tile[run].joined(backend))
            rows = np.hstack([np.ones((len(codes), 1)), codes, targets[run]])
            self._rows.append(rows if weights is None else rows * np.sqrt(weights[run, None]))
            if self._r is None and sum(map(len, self._rows)) > self.size:
                self._r = backend.xp.zeros((self.size, self.size), order="F")
            while self._r is not None and self._rows:
                self._r = backend.update_qr(self._r, backend.to_device(self._rows.pop()))

    def matrix(self, backend: Backend) -> Array:
        """Return the root as an array on the host: the R factor, or else the rows themselves."""
        if self._r is not None:
            return backend.to_host(self._r)
        return self._rows[0] if len(self._rows) == 1 else np.vstack(self._rows)


def has_few_levels(weights: Array | None) -> bool:
    """Return whether rows with these weights can be summed in integers, a weight at a time."""
    if weights is None:
        return True
    max_levels = min(max(len(weights) // _ROWS_PER_LEVEL, 1), _MAX_LEVELS)
    return len(np.unique(weights)) <= max_levels


def _add_weighted(
    backend: Backend,
    codes: DeviceArray,
    side: DeviceArray,
    weights: Array | None,
    sign: int,
    gram: Triangle,
    cross: DeviceArray,
) -> None:
    """Add to `gram` and `cross` as `Backend.add_sums` does, but with a weight for each row."""
    if weights is None:
        backend.add_sums(codes, side, sign, gram, cross)
    elif codes.dtype == np.int8 and has_few_levels(weights):
        for level in np.unique(weights):
            rows = backend.to_device(np.flatnonzero(weights == level))
            backend.add_sums(codes[rows], side[rows], sign * level, gram, cross)
    else:
        heaviest = weights.max()
        real = np.float32 if codes.dtype == np.float32 else np.float64
        roots = backend.to_device(np.sqrt(weights / heaviest).astype(real)[:, None])
        for run in runs(len(codes), _WIDENED_ROWS):
            backend.add_sums(
                codes[run] * roots[run], side[run] * roots[run], sign * heaviest, gram, cross
            )
