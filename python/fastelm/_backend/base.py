"""The interface that every device provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .._types import Array, DeviceArray
from .arrays import on_host
from .layers import Geometry, Layer
from .triangle import Triangle

Result = TypeVar("Result")

BLOCK = 256  # rows in a panel of a triangle on the host; saved statistics have this layout
_PROBE_SEED = 0xD1B54A32D192ED03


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

    def free_bytes(self) -> int | None:
        """Of the device's own memory, if it has any."""
        return None

    def triangle_bytes(self, size: int) -> int:
        return 8 * Triangle.elements(size, BLOCK)

    def queued(self, work: Callable[[], Result]) -> Result:
        """Runs a pass over many tiles. A device looks for refused values only at its end, and if
        there were any, runs it again to raise at the first."""
        return work()

    def require_finite(self, x: DeviceArray) -> None:
        if not self.xp.isfinite(x).all():
            raise NotFiniteError

    @abstractmethod
    def survey_rows(
        self, x: DeviceArray, centre: Array, gain: Array, ends: DeviceArray
    ) -> DeviceArray:
        """Each row's squared distance from the centre. Widens `ends`, the columns' ranges."""

    def largest(self, values: DeviceArray, count: int) -> DeviceArray:
        """The positions of so many, in falling order of value."""
        return self.xp.argsort(-values, kind="stable")[:count]

    @abstractmethod
    def draw(self, rows: int, cols: int, seed: int, *, uniform: bool = False) -> Array:
        """Float32 draws of variance 1. Row j depends on the seed and j alone."""

    @abstractmethod
    def encode(self, layer: Layer, x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        """The layer's codes for each row of x."""

    def round_columns(self, x: DeviceArray, terms: Array, out: DeviceArray) -> None:
        """Write ``((x - centre) / scale - offset) * gain`` as 8-bit codes, which saturate. Those
        four vectors are the rows of `terms`."""
        centre, scale, offset, gain = self.to_device(terms)
        step = max(self.best_tile_bytes // (8 * x.shape[1]), 1)
        for start in range(0, len(x), step):
            scaled = (x[start : start + step] - centre) / scale
            self.require_finite(scaled)
            out[start : start + step] = self.xp.rint((scaled - offset) * gain).clip(-128, 127)

    @abstractmethod
    def sqrt_pool(self, maps: DeviceArray, geometry: Geometry, out: DeviceArray) -> None:
        """Pool stored maps, one image's to a row. The geometry's filters have size 1."""

    @abstractmethod
    def triangle(self, size: int, *, rough: bool = False) -> Triangle:
        """Return a triangle of zeros. A `rough` one may have the precision and range of float32."""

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
    def assemble(
        self,
        gram: Triangle,
        scale: Array,
        u: Array,
        v: Array,
        ridge: float,
        out: Triangle | None = None,
    ) -> Triangle:
        """Return ``outer(scale, scale) * gram - outer(u, v) - outer(v, u) + ridge * I``, in `out`
        if that is given. It may be `gram` itself."""

    @abstractmethod
    def factorise(self, matrix: Triangle) -> bool:
        """Replace a matrix with its Cholesky factor, and say whether it has one."""

    @abstractmethod
    def substitute(
        self, factor: Triangle, b: DeviceArray, *, transposed: bool = False
    ) -> DeviceArray:
        """``inv(factor) @ b``, or ``inv(factor.T) @ b``, on the device that b is on."""

    @abstractmethod
    def update_qr(self, r: DeviceArray, rows: DeviceArray) -> DeviceArray:
        """The R factor of a square, upper triangular `r` stacked on `rows`. May reuse both."""

    def empty_codes(
        self, rows: int, cols: int, precision: str, *, mapped: bool = True
    ) -> DeviceArray:
        """Return room for codes. Unless `mapped`, it may take no memory until `map_memory`."""
        return self.xp.empty((rows, cols), precision)

    def map_memory(self, fresh: DeviceArray) -> float:
        """Have the system map rows that are not yet written, and return the seconds taken."""
        return 0.0

    def sweep(
        self,
        codes: DeviceArray,
        factors: DeviceArray,
        offsets: DeviceArray | None,
        weights: Array | None,
        weighted: DeviceArray | None = None,
    ) -> DeviceArray:
        """``Σ w [codes, 1, e]ᵀ e`` for each column of ``e = [codes, 1] @ factors + offsets``.

        `weighted` receives w e. With 8-bit codes, that and the factors may be rounded to 16 bits.
        """
        errors = self.xp.zeros((len(codes), factors.shape[1])) + factors[-1]
        self.add_product(codes, factors[:-1], errors)
        errors += 0 if offsets is None else offsets
        weighted = self.xp.empty(errors.shape) if weighted is None else weighted
        weighted[...] = errors * (1 if weights is None else self.to_device(weights[:, None]))
        total = self.xp.zeros((codes.shape[1] + 2, factors.shape[1]))
        self.add_product(codes.T, weighted, total[:-2])
        total[-2:] = self.moments(errors, weights)
        return total

    @abstractmethod
    def moments(self, codes: DeviceArray, weights: Array | None) -> DeviceArray:
        """The weighted sum of each column, and that of its squares."""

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
            [self.to_host(panel.diagonal(first)) for first, panel in matrix.panels()],
            dtype=np.float64,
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

    def moved(self, matrix: Triangle, size: int | None = None) -> Triangle:
        """Return a copy of any device's triangle, or of its first `size` rows, in this one's
        memory and layout."""
        moved = self.triangle(size or matrix.size)
        for first in range(0, moved.size, BLOCK):
            count = min(BLOCK, moved.size - first)
            moved.band(first, count)[...] = self.to_device(matrix.band(first, count))
        return moved

    def to_square(self, matrix: Triangle) -> Array:
        return self.rows_of(matrix, 0, matrix.size)

    def from_square(self, square: Array) -> Triangle:
        matrix = self.triangle(len(square))
        matrix.add_last_rows(self.to_device(square))
        return matrix
