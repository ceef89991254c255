"""The backend's primitives on an NVIDIA GPU, all on CuPy's current stream."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ... import _cuda
from ..._types import Array, DeviceArray
from ..base import Backend, NotFiniteError, Result
from ..cpu import CpuBackend
from ..layers import MAX_ROUNDED_INPUTS, DenseLayer, Geometry, ImageLayer, Layer
from ..triangle import Triangle
from . import libraries
from .layers import Dense, Image, stream
from .libraries import padded
from .transfer import Uploader

_PANEL_ROWS = 2048  # rows of the Gram matrix for each int8 GEMM
# Rows of codes in one product. More in int8 could overflow its 32-bit sums.
_MAX_DEPTH = {"int8": MAX_ROUNDED_INPUTS // 2 + 1, "float32": 4096, "float64": 4096}
_MAX_BLOCKS = 1024  # thread blocks for a kernel, if it can use them: several for each of 132 SMs
# The size of a thread block's tile, as in csrc/cuda/product.cuh.
_PRODUCT_ROWS = 128
_PRODUCT_COLS = 16
_MIN_SLICE_DEPTH = (
    512  # of a product's depth: a block's partial sums are then a quarter of its codes
)
_COMPILERS: dict[type[Layer], Any] = {DenseLayer: Dense, ImageLayer: Image}


class CudaBackend(Backend):
    """The primitives on CuPy's current GPU. Work on the host uses up to `n_jobs` threads."""

    device = "cuda"
    xp = cupy
    best_tile_bytes = 512 << 20
    max_tile_bytes = 512 << 20
    max_tile_rows = 1 << 18
    piece_bytes = 256 << 20

    def __init__(self, n_jobs: int | None = None) -> None:
        self.host = CpuBackend(n_jobs)
        libraries.check_int8_products(cupy.cuda.Device().id)
        self._upload = Uploader()
        # During `queued`, the flag that kernels set if they meet NaN or infinity.
        self._refused: DeviceArray | None = None

    def to_device(self, array: Array | DeviceArray) -> DeviceArray:
        return array if isinstance(array, cupy.ndarray) else self._upload(array)

    def free_bytes(self) -> int:
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def triangle_bytes(self, size: int) -> int:
        return 8 * size * size

    def queued(self, work: Callable[[], Result]) -> Result:
        outer_flag = self._refused
        refused = cupy.zeros(1, np.int32)
        try:
            self._refused = refused
            result = work()
            if not refused.get()[0]:
                return result
            self._refused = None
            del result
            return work()
        finally:
            self._refused = outer_flag

    def require_finite(self, x: DeviceArray) -> None:
        if self._refused is None:
            super().require_finite(x)
        else:
            self._refused |= ~cupy.isfinite(x).all()

    def survey_rows(
        self, x: DeviceArray, centre: Array, gain: Array, ends: DeviceArray
    ) -> DeviceArray:
        distances = cupy.empty(len(x))
        blocks = min(-(-len(x) // 256), _MAX_BLOCKS)
        lows, highs = (cupy.zeros((blocks, x.shape[1])) + end for end in (ends[0], ends[1]))
        _cuda.survey_rows(
            stream(), x, self.to_device(np.stack([centre, gain])), lows, highs, distances
        )
        ends[0], ends[1] = lows.min(axis=0), highs.max(axis=0)
        return distances

    def draw(self, rows: int, cols: int, seed: int, *, uniform: bool = False) -> Array:
        draws = cupy.empty((rows, cols), np.float32)
        _cuda.draw_rows(stream(), uniform, seed, draws)
        return draws.get()

    def encode(self, layer: Layer, x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
        gpu = cupy.cuda.Device().id
        if gpu not in layer.compiled:
            compiled = _COMPILERS[type(layer)](layer)
            cupy.cuda.get_current_stream().synchronize()  # other streams may use it next
            layer.compiled[gpu] = compiled
        if out is None:
            out = cupy.empty((len(x), len(layer.step)), layer.precision)
        refused = cupy.zeros(1, np.int32) if self._refused is None else self._refused
        layer.compiled[gpu](x, out, refused)
        if self._refused is None and refused.get()[0]:
            raise NotFiniteError
        return out

    def sqrt_pool(self, maps: DeviceArray, geometry: Geometry, out: DeviceArray) -> None:
        _cuda.sqrt_pool(stream(), maps, geometry, out)

    def triangle(self, size: int, *, rough: bool = False) -> Triangle:
        """Return a float64 triangle of zeros, in one panel because cuSOLVER takes only squares."""
        try:
            return Triangle(cupy.zeros(size * size), size, size)
        except MemoryError as error:
            raise MemoryError(
                f"The GPU is out of memory: a system of {size:,} unknowns needs two matrices of "
                f"{8 * size * size:,} bytes each. {error}"
            ) from error

    def add_sums(
        self,
        codes: DeviceArray,
        side: DeviceArray,
        weight: float,
        gram: Triangle,
        cross: DeviceArray,
    ) -> None:
        total = _square(gram)
        width = codes.shape[1]
        depth = _MAX_DEPTH[codes.dtype.name]
        for start in range(0, len(codes), depth):
            chunk = codes[start : start + depth]
            lines = cupy.empty((padded(width), padded(len(chunk))), codes.dtype)
            _cuda.pack(stream(), chunk.T, lines)
            if codes.dtype == np.float64:
                libraries.syrk(lines[:width], weight, total)
            elif codes.dtype == np.float32:
                sums = cupy.zeros((width, width), np.float32)
                libraries.syrk(lines[:width], 1, sums)
                _cuda.accumulate(stream(), sums, weight, total[:width, :width])
            else:
                for top in range(0, width, _PANEL_ROWS):
                    bottom = min(top + _PANEL_ROWS, width)
                    sums = libraries.gemm(
                        lines[top : top + _PANEL_ROWS], lines[: top + _PANEL_ROWS]
                    )
                    _cuda.accumulate(
                        stream(), sums[: bottom - top, :bottom], weight, total[top:bottom, :bottom]
                    )
        _add_product(codes.T, side, weight, cross)

    def add_product(self, codes: DeviceArray, factors: DeviceArray, total: DeviceArray) -> None:
        _add_product(codes, factors, 1.0, total)

    def moments(self, codes: DeviceArray, weights: Array | None) -> DeviceArray:
        total = cupy.zeros((2, codes.shape[1], 1))
        row_weights = (
            cupy.ones((len(codes), 1)) if weights is None else self.to_device(weights[:, None])
        )
        _add_product(codes.T, row_weights, 1.0, total[0])
        _add_product(codes.T, row_weights, 1.0, total[1], squared=True)
        return total[..., 0]

    def assemble(
        self,
        gram: Triangle,
        scale: Array,
        u: Array,
        v: Array,
        ridge: float,
        out: Triangle | None = None,
    ) -> Triangle:
        matrix = out or self.triangle(gram.size)
        terms = self.to_device(np.stack([scale, u, v]))
        _cuda.assemble(stream(), _square(gram), terms, ridge, _square(matrix))
        return matrix

    def factorise(self, matrix: Triangle) -> bool:
        # cuSOLVER is up to twice as fast on the other triangle, which is cheap to fill.
        square = _square(matrix)
        _cuda.mirror(stream(), square)
        factored = libraries.potrf(square)
        _cuda.mirror(stream(), square.T)
        return factored

    def substitute(
        self, factor: Triangle, b: DeviceArray, *, transposed: bool = False
    ) -> DeviceArray:
        is_on_device = isinstance(b, cupy.ndarray)
        solution = b.copy(order="C") if is_on_device else self.to_device(np.asarray(b, np.float64))
        libraries.trsm(_square(factor), solution, transposed)
        return solution if is_on_device else solution.get()

    def update_qr(self, r: DeviceArray, rows: DeviceArray) -> DeviceArray:
        return cupy.linalg.qr(cupy.concatenate([r, rows]), mode="r")


def _add_product(
    codes: DeviceArray,
    factors: DeviceArray,
    weight: float,
    total: DeviceArray,
    squared: bool = False,
) -> None:
    """Add ``weight * codes @ factors`` to `total`, squaring the codes first if `squared`.

    A product of few tiles is cut into slices of its depth, so that it fills the device.
    """
    rows, cols = total.shape
    if not rows or not cols:
        return
    row_tiles = -(-rows // _PRODUCT_ROWS)
    col_tiles = -(-cols // _PRODUCT_COLS)
    tiles = row_tiles * col_tiles
    slices = max(min(_MAX_BLOCKS // tiles, codes.shape[1] // _MIN_SLICE_DEPTH), 1)
    sums = total if slices == 1 else cupy.zeros((slices * rows, cols))
    _cuda.add_product(stream(), codes, cupy.ascontiguousarray(factors), weight, squared, sums)
    if slices > 1:
        total += sums.reshape(slices, rows, cols).sum(axis=0)


def _square(matrix: Triangle) -> DeviceArray:
    """Return a view of a one-panel triangle as a square matrix."""
    return matrix.data.reshape(matrix.size, matrix.size)
