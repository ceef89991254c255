"""The backend's primitives on an NVIDIA GPU, all on CuPy's current stream."""

from typing import Any

import cupy
import numpy as np

from ... import _cuda
from ..._types import Array, DeviceArray
from ..base import Backend, NotFiniteError
from ..cpu import CpuBackend
from ..layers import MAX_ROUNDED_INPUTS, DenseLayer, Geometry, ImageLayer, Layer
from ..triangle import Triangle
from . import libraries
from .layers import Dense, Image, stream
from .libraries import padded
from .transfer import Uploader

_PANEL = 2048  # rows of the Gram matrix for each int8 GEMM
_DEPTH = {"int8": MAX_ROUNDED_INPUTS // 2 + 1, "float32": 4096, "float64": 4096}  # rows a product
_COMPILERS: dict[type[Layer], Any] = {DenseLayer: Dense, ImageLayer: Image}


class CudaBackend(Backend):
    device, xp = "cuda", cupy
    best_tile_bytes, most_tile_bytes, most_tile_rows = 512 << 20, 512 << 20, 32768
    piece_bytes = 256 << 20

    def __init__(self, n_jobs: int | None = None) -> None:
        self.host = CpuBackend(n_jobs)
        self._upload = Uploader()

    def to_device(self, array: Array | DeviceArray) -> DeviceArray:
        return array if isinstance(array, cupy.ndarray) else self._upload(array)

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
        refused = cupy.zeros(1, np.int32)
        layer.compiled[gpu](x, out, refused)
        if refused.get()[0]:
            raise NotFiniteError
        return out

    def sqrt_pool(self, maps: DeviceArray, geometry: Geometry, out: DeviceArray) -> None:
        _cuda.sqrt_pool(stream(), maps, geometry, out)

    def triangle(self, size: int) -> Triangle:
        """Of one panel, because cuSOLVER takes only squares."""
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
        total, width, depth = _square(gram), codes.shape[1], _DEPTH[codes.dtype.name]
        for start in range(0, len(codes), depth):
            some = codes[start : start + depth]
            lines = cupy.empty((padded(width), padded(len(some))), codes.dtype)
            _cuda.pack(stream(), some.T, lines)
            if codes.dtype == np.float64:
                libraries.syrk(lines[:width], weight, total)
            elif codes.dtype == np.float32:
                sums = cupy.zeros((width, width), np.float32)
                libraries.syrk(lines[:width], 1, sums)
                _cuda.accumulate(stream(), sums, weight, total[:width, :width])
            else:
                for top in range(0, width, _PANEL):
                    bottom = min(top + _PANEL, width)
                    sums = libraries.gemm(lines[top : top + _PANEL], lines[: top + _PANEL])
                    _cuda.accumulate(
                        stream(), sums[: bottom - top, :bottom], weight, total[top:bottom, :bottom]
                    )
        _cuda.add_product(stream(), codes.T, cupy.ascontiguousarray(side), weight, cross)

    def add_product(self, codes: DeviceArray, factors: DeviceArray, total: DeviceArray) -> None:
        _cuda.add_product(stream(), codes, cupy.ascontiguousarray(factors), 1.0, total)

    def assemble(self, gram: Triangle, scale: Array, u: Array, v: Array, ridge: float) -> Triangle:
        matrix, terms = self.triangle(gram.size), self.to_device(np.stack([scale, u, v]))
        _cuda.assemble(stream(), _square(gram), terms, ridge, _square(matrix))
        return matrix

    def factorise(self, matrix: Triangle, *, rough: bool = False) -> bool:
        return libraries.potrf(_square(matrix))

    def substitute(self, factor: Triangle, b: Array, *, transposed: bool = False) -> Array:
        solution = self.to_device(np.asarray(b, np.float64))
        libraries.trsm(_square(factor), solution, transposed)
        return solution.get()

    def update_qr(self, r: DeviceArray, rows: DeviceArray) -> DeviceArray:
        return cupy.linalg.qr(cupy.concatenate([r, rows]), mode="r")


def _square(matrix: Triangle) -> DeviceArray:
    return matrix.data.reshape(matrix.size, matrix.size)
