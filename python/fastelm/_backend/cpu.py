"""The C++ kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _cpu
from .._types import Array, DeviceArray
from .arrays import on_host
from .base import Backend, NotFiniteError
from .layers import ACTIVATIONS, DenseLayer, Geometry, ImageLayer, Layer
from .threads import thread_count
from .triangle import Triangle

BLOCK = 256  # rows in a panel of a triangle; saved statistics have this layout


class CpuBackend(Backend):
    device, xp = "cpu", np

    def __init__(self, n_jobs: int | None = None) -> None:
        self.threads = thread_count(n_jobs)
        self._context = _cpu.Context(self.threads)

    @property
    def host(self) -> "CpuBackend":
        return self

    def to_device(self, array: DeviceArray) -> Array:
        return on_host(array)

    def draw(self, rows: int, cols: int, seed: int, *, uniform: bool = False) -> Array:
        draws = np.empty((rows, cols), np.float32)
        _cpu.draw_rows(self._context, uniform, seed, draws)
        return draws

    def orthonormalise(self, rows: Array) -> None:
        """Make each run of as many rows as there are columns orthonormal."""
        _cpu.orthonormalise_rows(self._context, rows)

    def orthogonalise(self, matrix: Array) -> None:
        """Set every singular value to 1."""
        _cpu.orthogonalise(matrix)

    def summarise_columns(self, x: Array, weights: Array) -> Array:
        """Mean, deviation, low, high and share at an extreme: see csrc/features/columns.h."""
        summary = np.empty((5, x.shape[1]))
        _cpu.summarise_columns(self._context, x, weights, summary)
        return summary

    def survey_rows(self, x: Array, centre: Array, gain: Array, ends: Array) -> Array:
        """Each row's squared distance from the centre. Widens `ends`, the columns' ranges."""
        distances = np.empty(len(x))
        _cpu.survey_rows(self._context, x, centre, gain, ends, distances)
        return distances

    def encode(self, layer: Layer, x: Array, out: Array | None = None) -> Array:
        kernels = _cpu.active_kernels()
        if kernels not in layer.compiled:
            layer.compiled[kernels] = _COMPILERS[type(layer)](self._context, layer)
        if out is None:
            out = np.empty((len(x), len(layer.step)), layer.precision)
        if not layer.compiled[kernels].encode(self._context, x, out):
            raise NotFiniteError
        return out

    def sqrt_pool(self, maps: Array, geometry: Geometry, out: Array) -> None:
        _cpu.sqrt_pool(self._context, maps, geometry, out)

    def triangle(self, size: int) -> Triangle:
        return Triangle(np.zeros(Triangle.elements(size, BLOCK)), size, BLOCK)

    def add_sums(
        self, codes: Array, side: Array, weight: float, gram: Triangle, cross: Array
    ) -> None:
        _cpu.add_gram(self._context, codes, side, weight, gram, cross)

    def add_product(self, codes: Array, factors: Array, total: Array) -> None:
        _cpu.add_product(self._context, codes, np.ascontiguousarray(factors), total)

    def assemble(self, gram: Triangle, scale: Array, u: Array, v: Array, ridge: float) -> Triangle:
        matrix = self.triangle(gram.size)
        _cpu.assemble(self._context, gram, scale, u, v, ridge, matrix)
        return matrix

    def factorise(self, matrix: Triangle) -> bool:
        return _cpu.factorise(self._context, matrix)

    def substitute(self, factor: Triangle, b: Array, *, transposed: bool = False) -> Array:
        solution = np.array(b, np.float64, order="C")
        _cpu.substitute(self._context, factor, solution, transposed)
        return solution

    def update_qr(self, r: Array, rows: Array) -> Array:
        r = np.asfortranarray(r)
        _cpu.update_qr(self._context, r, np.asfortranarray(rows))
        return r


def _compile_dense(context: _cpu.Context, layer: DenseLayer) -> _cpu.Layer:
    return _cpu.dense_layer(
        context,
        np.dtype(layer.precision).itemsize,
        layer.weights,
        layer.centre,
        1 / layer.scale,
        layer.bias,
        layer.offset,
        1 / layer.step,
        list(ACTIVATIONS).index(layer.activation),
        layer.input_digits,
    )


def _compile_image(context: _cpu.Context, layer: ImageLayer) -> _cpu.Layer:
    return _cpu.image_layer(
        context,
        np.dtype(layer.precision).itemsize,
        layer.filters.reshape(len(layer.filters), -1),
        layer.geometry,
        layer.receptor,
        layer.centre,
        1 / layer.scale,
        layer.offset,
        1 / layer.step,
    )


_COMPILERS: dict[type[Layer], Callable[[_cpu.Context, Any], _cpu.Layer]] = {
    DenseLayer: _compile_dense,
    ImageLayer: _compile_image,
}
