"""The interface that every device provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._types import Array, DeviceArray
from .arrays import on_host
from .layers import Geometry, Layer
from .triangle import Triangle

_PROBE_SEED = 0xD1B54A32D192ED03
_WIDENED_ROWS = 256  # to float64 at a time, which keeps them under the size of a tile


def in_16_bits(factors: Array) -> tuple[Array, Array]:
    """Whole numbers, and the unit of each column. Their product is not changed by a second call."""
    units = np.ldexp(1.0, np.frexp(np.abs(factors).max(axis=0).clip(1e-290))[1] - 15)
    return np.rint(factors / units).clip(-32767, 32767), units


class NotFiniteError(ValueError):
    """A layer met NaN or infinity. Whoever holds the rows says where."""


class Backend(ABC):
    """Serves one fit or prediction, on one thread."""

    device: str
    xp: Any  # NumPy, or the module that stands in for it on this device
    host: Any  # the CPU's backend
    # A tile of codes is best about the size of a last-level cache, with its packed copies; but a
    # wide one may grow, so as to have enough rows for each pass over the Gram matrix to pay.
    best_tile_bytes, most_tile_bytes, most_tile_rows = 16 << 20, 128 << 20, 16384
    piece_bytes = 64 << 20  # of input in memory at once, where it has to be converted

    @abstractmethod
    def to_device(self, array: Array | DeviceArray) -> DeviceArray: ...

    def fit_within(self, limit: int) -> None:
        """Keep tiles to a small share of a limit on host memory: a fit holds about five tiles and
        three pieces, so these take a fifth of it."""
        self.most_tile_bytes = min(self.most_tile_bytes, max(limit // 48, 1 << 18))
        self.piece_bytes = min(self.piece_bytes, max(limit // 32, 1 << 18))

    def to_host(self, array: Array | DeviceArray) -> Array:
        return on_host(array)

    @abstractmethod
    def draw(self, rows: int, cols: int, seed: int, *, uniform: bool = False) -> Array:
        """Float32 draws of variance 1. Row j depends on the seed and j alone."""

    @abstractmethod
    def encode(self, layer: Layer, x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        """The layer's codes for each row of x."""

    @abstractmethod
    def sqrt_pool(self, maps: DeviceArray, geometry: Geometry, out: DeviceArray) -> None:
        """Pool stored maps, one image's to a row. The geometry's filters have size 1."""

    @abstractmethod
    def triangle(self, size: int) -> Triangle:
        """A triangle of zeros."""

    @abstractmethod
    def add_sums(
        self,
        codes: DeviceArray,
        side: DeviceArray,
        weight: float,
        gram: Triangle,
        cross: DeviceArray,
    ) -> None:
        """Add ``weight * codes.T @ codes`` to the leading rows of `gram`, exactly for int8, and
        ``weight * codes.T @ side`` to `cross`."""

    @abstractmethod
    def add_product(self, codes: DeviceArray, factors: DeviceArray, total: DeviceArray) -> None:
        """``total += codes @ factors``, where `factors` and `total` are float64."""

    @abstractmethod
    def assemble(self, gram: Triangle, scale: Array, u: Array, v: Array, ridge: float) -> Triangle:
        """``outer(scale, scale) * gram - outer(u, v) - outer(v, u) + ridge * I``."""

    @abstractmethod
    def factorise(self, matrix: Triangle, *, rough: bool = False) -> bool:
        """Replace a matrix with its Cholesky factor, and say whether it has one. A `rough` one may
        have the precision and range of float32."""

    @abstractmethod
    def substitute(self, factor: Triangle, b: Array, *, transposed: bool = False) -> Array:
        """``inv(factor) @ b``, or ``inv(factor.T) @ b``."""

    @abstractmethod
    def update_qr(self, r: DeviceArray, rows: DeviceArray) -> DeviceArray:
        """The R factor of a square, upper triangular `r` stacked on `rows`. May reuse both."""

    def empty_codes(self, rows: int, cols: int, precision: str) -> DeviceArray:
        return self.xp.empty((rows, cols), precision)

    def sweep(
        self,
        codes: DeviceArray,
        factors: Array,
        offsets: Array | None,
        weights: Array | None,
        weighted: Array | None = None,
    ) -> Array:
        """``Σ w [codes, 1, e]ᵀ e`` for each column of ``e = [codes, 1] @ factors + offsets``.

        `weighted` receives w e. With 8-bit codes, that and the factors may be rounded to 16 bits.
        """
        errors = (
            self.product(codes, factors[:-1]) + factors[-1] + (0 if offsets is None else offsets)
        )
        weighted = np.multiply(errors, 1 if weights is None else weights[:, None], out=weighted)
        sums = np.einsum("ik->k", weighted), np.einsum("ik,ik->k", weighted, errors)
        return np.vstack([self.product(codes.T, weighted), *sums])

    def moments(self, codes: DeviceArray, weights: Array | None) -> Array:
        """The weighted sum of each column, and that of its squares."""
        weights, total = (
            np.ones(len(codes)) if weights is None else weights,
            np.zeros((2, codes.shape[1])),
        )
        for start in range(0, len(codes), _WIDENED_ROWS):
            run = slice(start, start + _WIDENED_ROWS)
            wide = codes[run].astype(np.float64)
            total += [
                self.product(each.T, weights[run, None])[:, 0] for each in (wide, wide * wide)
            ]
        return total

    def add_gram(self, codes: DeviceArray, weight: float, gram: Triangle) -> None:
        rows, cols = codes.shape
        self.add_sums(codes, self.xp.zeros((rows, 0)), weight, gram, self.xp.zeros((cols, 0)))

    def probes(self, rows: int, cols: int) -> Array:
        """Fixed Gaussian vectors for estimating traces and norms, unrelated to any weights."""
        return self.draw(rows, cols, _PROBE_SEED + cols).astype(np.float64)

    def product(self, codes: DeviceArray, factors: Array | DeviceArray) -> Array:
        """``codes @ factors`` in float64, on the host."""
        total = self.xp.zeros((len(codes), factors.shape[1]))
        self.add_product(codes, self.to_device(factors), total)
        return self.to_host(total)

    def symmetric_product(self, matrix: Triangle, factors: Array) -> Array:
        """``full @ factors`` for a symmetric matrix, on the host."""
        product = np.zeros_like(factors, order="C")
        for first, panel in matrix.panels():
            own = slice(first, panel.shape[1])
            corner = np.tril(self.to_host(panel[:, own]))
            product[own] += self.host.product(corner + np.tril(corner, -1).T, factors[own])
            if first:
                product[own] += self.product(panel[:, :first], factors[:first])
                product[:first] += self.product(panel[:, :first].T, factors[own])
        return product

    def diagonal(self, matrix: Triangle) -> Array:
        return np.concatenate(
            [self.to_host(panel.diagonal(first)) for first, panel in matrix.panels()]
        )

    def rows_of(self, matrix: Triangle, start: int, stop: int) -> Array:
        """``full[start:stop, :stop]`` of a symmetric matrix, on the host."""
        rows = np.zeros((stop - start, stop))
        for first, panel in matrix.panels():
            top, bottom = max(first, start), min(panel.shape[1], stop)
            if top < bottom:
                part = panel[top - first : bottom - first, :bottom]
                rows[top - start : bottom - start, :bottom] = self.to_host(part)
        corner = np.tril(rows[:, start:])
        rows[:, start:] = corner + np.tril(corner, -1).T
        return rows

    def to_square(self, matrix: Triangle) -> Array:
        return self.rows_of(matrix, 0, matrix.size)

    def from_square(self, square: Array) -> Triangle:
        matrix = self.triangle(len(square))
        matrix.add_last_rows(self.to_device(square))
        return matrix
