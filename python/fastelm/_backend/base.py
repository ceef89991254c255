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
_PROBE_SEED = 0xD1B54A32D192ED03  # seeds the vectors of `Backend.probes`
_MIN_BYTES_UNDER_LIMIT = 1 << 18  # no memory limit shrinks a tile or a piece below this


def round_to_16_bits(factors: Array) -> tuple[Array, Array]:
    """Round each column to 16-bit whole numbers. Return those, and each column's unit.

    The units are powers of two. Rounding the product of the two results again does not change it.
    """
    peaks = np.abs(factors).max(axis=0).clip(1e-290)
    _, exponents = np.frexp(peaks)
    units = np.ldexp(1.0, exponents - 15)
    return np.rint(factors / units).clip(-32767, 32767), units


class NotFiniteError(ValueError):
    """Raised when a layer meets NaN or infinity. The code that holds the rows says where."""


class Backend(ABC):
    """The numerical primitives of one device. An instance serves one fit or prediction, on one
    thread.

    Codes are a layer's outputs as they are stored, in int8 or a float type. A tile is the codes of
    a run of rows, and a piece is a run of rows of the input.
    """

    device: str
    xp: Any  # NumPy, or the module that stands in for it on this device
    host: Any  # the CPU's backend
    # A tile of codes is best about the size of a last-level cache, with its packed copies; but a
    # wide one may grow, so as to have enough rows for each pass over the Gram matrix to pay.
    best_tile_bytes = 16 << 20
    max_tile_bytes = 128 << 20
    max_tile_rows = 16384
    piece_bytes = 64 << 20  # of input in memory at once, where it has to be converted

    @abstractmethod
    def to_device(self, array: Array | DeviceArray) -> DeviceArray:
        """Return the array in this device's memory."""

    def fit_within(self, limit: int) -> None:
        """Shrink the tiles and pieces to suit a limit on host memory, in bytes.

        A fit holds about five tiles and three pieces, which then take a fifth of the limit.
        """
        self.max_tile_bytes = min(self.max_tile_bytes, max(limit // 48, _MIN_BYTES_UNDER_LIMIT))
        self.piece_bytes = min(self.piece_bytes, max(limit // 32, _MIN_BYTES_UNDER_LIMIT))

    def to_host(self, array: Array | DeviceArray) -> Array:
        """Return the array as a NumPy array in host memory."""
        return on_host(array)

    def free_bytes(self) -> int | None:
        """Return the free bytes of the device's own memory, or None if it has none."""
        return None

    def triangle_bytes(self, size: int) -> int:
        """Return the bytes that a float64 triangle with `size` rows takes on this device."""
        return 8 * Triangle.elements(size, BLOCK)

    def queued(self, work: Callable[[], Result]) -> Result:
        """Run `work`, which is a pass over many tiles, and return its result.

        A GPU looks for non-finite values only at the end of the pass. If there were any, it runs
        the pass again to raise at the first.
        """
        return work()

    def require_finite(self, x: DeviceArray) -> None:
        """Raise NotFiniteError if x holds NaN or infinity."""
        if not self.xp.isfinite(x).all():
            raise NotFiniteError

    @abstractmethod
    def survey_rows(
        self, x: DeviceArray, centre: Array, gain: Array, ends: DeviceArray
    ) -> DeviceArray:
        """Return each row's sum of ``((x - centre) * gain)²``, and update the columns' ranges.

        `ends` is (2, columns), and is widened in place to the lowest and highest values of x.
        """

    def largest(self, values: DeviceArray, count: int) -> DeviceArray:
        """Return the positions of the `count` largest values, from the largest down."""
        return self.xp.argsort(-values, kind="stable")[:count]

    @abstractmethod
    def draw(self, rows: int, cols: int, seed: int, *, uniform: bool = False) -> Array:
        """Return (rows, cols) float32 draws of variance 1, which are Gaussian unless `uniform`.

        Row j depends on the seed and j alone.
        """

    @abstractmethod
    def encode(self, layer: Layer, x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        """Return the layer's codes for each row of x, in `out` if that is given."""

    def round_columns(self, x: DeviceArray, terms: Array, out: DeviceArray) -> None:
        """Write ``((x - centre) / scale - offset) * gain`` to `out`, as saturating 8-bit codes.

        Those four vectors are the rows of `terms`.
        """
        centre, scale, offset, gain = self.to_device(terms)
        step = max(self.best_tile_bytes // (8 * x.shape[1]), 1)
        for start in range(0, len(x), step):
            scaled = (x[start : start + step] - centre) / scale
            self.require_finite(scaled)
            out[start : start + step] = self.xp.rint((scaled - offset) * gain).clip(-128, 127)

    @abstractmethod
    def sqrt_pool(self, maps: DeviceArray, geometry: Geometry, out: DeviceArray) -> None:
        """Write the ``√Σx²`` of each pooling window of `maps` to `out`.

        Each row holds the maps of one image. The geometry's filters have size 1.
        """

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
        """Add a tile's weighted Gram matrix to `gram`, and its product with `side` to `cross`.

        The leading rows of `gram` get ``weight * codes.T @ codes``, which is exact for int8, and
        `cross` gets ``weight * codes.T @ side``.
        """

    @abstractmethod
    def add_product(self, codes: DeviceArray, factors: DeviceArray, total: DeviceArray) -> None:
        """Add ``codes @ factors`` to `total`. Both `factors` and `total` are float64."""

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
        """Return ``outer(scale, scale) * gram - outer(u, v) - outer(v, u) + ridge * I``.

        The result is in `out` if that is given, which may be `gram` itself.
        """

    @abstractmethod
    def factorise(self, matrix: Triangle) -> bool:
        """Replace a matrix with its Cholesky factor. Return False if it has none."""

    @abstractmethod
    def substitute(
        self, factor: Triangle, b: DeviceArray, *, transposed: bool = False
    ) -> DeviceArray:
        """Return ``inv(factor) @ b``, or ``inv(factor.T) @ b``, on the device that b is on."""

    @abstractmethod
    def update_qr(self, r: DeviceArray, rows: DeviceArray) -> DeviceArray:
        """Return the R factor of a square, upper triangular `r` stacked on `rows`.

        Both arguments may be overwritten.
        """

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
        """Return ``Σ w [codes, 1, e]ᵀ e`` for each column of ``e = [codes, 1] @ factors +
        offsets``.

        `codes` is (rows, width), `factors` is (width + 1, outputs), and the result is (width + 2,
        outputs). The row weights w are `weights`, or 1. `weighted` receives w e. With 8-bit codes,
        that and the factors may be rounded to 16 bits.
        """
        errors = self.xp.zeros((len(codes), factors.shape[1])) + factors[-1]
        self.add_product(codes, factors[:-1], errors)
        errors += 0 if offsets is None else offsets
        if weighted is None:
            weighted = self.xp.empty(errors.shape)
        if weights is None:
            weighted[...] = errors
        else:
            weighted[...] = errors * self.to_device(weights[:, None])
        total = self.xp.zeros((codes.shape[1] + 2, factors.shape[1]))
        self.add_product(codes.T, weighted, total[:-2])
        total[-2:] = self.moments(errors, weights)
        return total

    @abstractmethod
    def moments(self, codes: DeviceArray, weights: Array | None) -> DeviceArray:
        """Return the weighted sums of each column and of its squares, as (2, columns)."""

    def add_gram(self, codes: DeviceArray, weight: float, gram: Triangle) -> None:
        """Add ``weight * codes.T @ codes`` to the leading rows of `gram`."""
        rows, cols = codes.shape
        self.add_sums(codes, self.xp.zeros((rows, 0)), weight, gram, self.xp.zeros((cols, 0)))

    def probes(self, rows: int, cols: int) -> Array:
        """Return fixed Gaussian vectors, unrelated to any weights, to estimate traces and norms."""
        return self.draw(rows, cols, _PROBE_SEED + cols).astype(np.float64)

    def product(self, codes: DeviceArray, factors: Array | DeviceArray) -> Array:
        """Return ``codes @ factors`` in float64, on the host."""
        total = self.xp.zeros((len(codes), factors.shape[1]))
        self.add_product(codes, self.to_device(factors), total)
        return self.to_host(total)

    def symmetric_product(self, matrix: Triangle, factors: Array) -> Array:
        """Return ``full @ factors`` on the host, for a symmetric matrix held as a triangle."""
        product = np.zeros_like(factors, order="C")
        for first, panel in matrix.panels():
            rows = slice(first, panel.shape[1])
            corner = np.tril(self.to_host(panel[:, rows]))
            product[rows] += self.host.product(corner + np.tril(corner, -1).T, factors[rows])
            if first:
                product[rows] += self.product(panel[:, :first], factors[:first])
                product[:first] += self.product(panel[:, :first].T, factors[rows])
        return product

    def diagonal(self, matrix: Triangle) -> Array:
        """Return the diagonal of a triangle in float64, on the host."""
        return np.concatenate(
            [self.to_host(panel.diagonal(first)) for first, panel in matrix.panels()],
            dtype=np.float64,
        )

    def rows_of(self, matrix: Triangle, start: int, stop: int) -> Array:
        """Return ``full[start:stop, :stop]`` of a symmetric matrix, on the host."""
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
        """Return a copy of any device's triangle, in this device's memory and layout.

        With `size`, only that many leading rows are copied.
        """
        moved = self.triangle(size or matrix.size)
        for first in range(0, moved.size, BLOCK):
            count = min(BLOCK, moved.size - first)
            moved.band(first, count)[...] = self.to_device(matrix.band(first, count))
        return moved

    def to_square(self, matrix: Triangle) -> Array:
        """Return the full symmetric matrix that a triangle stands for, on the host."""
        return self.rows_of(matrix, 0, matrix.size)

    def from_square(self, square: Array) -> Triangle:
        """Return a square host matrix as a triangle on this device."""
        matrix = self.triangle(len(square))
        matrix.add_last_rows(self.to_device(square))
        return matrix
