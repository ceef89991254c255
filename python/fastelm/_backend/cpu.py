"""The CPU backend, which calls the C++ kernels."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _cpu
from .._types import Array, DeviceArray
from .arrays import on_host
from .base import BLOCK, Backend, NotFiniteError
from .layers import KERNEL_ACTIVATIONS, DenseLayer, Geometry, ImageLayer, Layer, Shifts
from .threads import thread_count
from .triangle import Triangle

_WIDENED_ROWS = 256  # to float64 at a time, which keeps them under the size of a tile
_UNSHIFTED = Shifts(0, ((0, 0),))  # one view, which is the whole image
_TRANSPOSED_COLUMNS = 32  # of a column-major matrix, copied to row-major order at a time
_CACHE_LINE = 64  # bytes
_MIN_ALIGNED_BYTES = 1 << 18  # bytes: finding an array's address takes two microseconds
_MIN_HUGE_PAGE_BYTES = 4 << 20  # bytes: from so many, NumPy asks for huge pages

if os.environ.get("FASTELM_KERNELS"):
    _cpu.use_kernels(os.environ["FASTELM_KERNELS"])


class CpuBackend(Backend):
    """The primitives on the CPU, with up to `n_jobs` threads. Some have no GPU counterpart."""

    device = "cpu"
    xp = np

    def __init__(self, n_jobs: int | None = None) -> None:
        self.threads = thread_count(n_jobs)
        self._context = _cpu.Context(self.threads)

    @property
    def host(self) -> "CpuBackend":
        """Return the CPU's backend, which is this one."""
        return self

    def to_device(self, array: DeviceArray) -> Array:
        return on_host(array)

    def draw(self, rows: int, cols: int, seed: int, *, uniform: bool = False) -> Array:
        draws = np.empty((rows, cols), np.float32)
        _cpu.draw_rows(self._context, uniform, seed, draws)
        return draws

    def orthonormalise(self, rows: Array) -> None:
        """Make the rows orthonormal in place, in runs of as many rows as there are columns."""
        _cpu.orthonormalise_rows(self._context, rows)

    def orthogonalise(self, matrix: Array) -> None:
        """Set every singular value of the matrix to 1, in place."""
        _cpu.orthogonalise(matrix)

    def summarise_columns(self, x: Array, weights: Array) -> Array:
        """Return five weighted statistics of each column, as (5, columns).

        They are the mean, the standard deviation, the lowest value, the highest value, and the
        share of the weight at whichever of those two holds more. See csrc/features/columns.h.
        """
        summary = np.empty((5, x.shape[1]))
        _cpu.summarise_columns(self._context, x, weights, summary)
        return summary

    def survey_rows(self, x: Array, centre: Array, gain: Array, ends: Array) -> Array:
        distances = np.empty(len(x))
        _cpu.survey_rows(self._context, x, centre, gain, ends, distances)
        return distances

    def largest(self, values: Array, count: int) -> Array:
        # Only the values that can be among the largest are sorted.
        rank = -min(count, len(values))
        candidates = np.flatnonzero(values >= np.partition(values, rank)[rank])
        return candidates[super().largest(values[candidates], count)]

    def encode(self, layer: Layer, x: Array, out: Array | None = None) -> Array:
        kernels = _cpu.active_kernels()
        if kernels not in layer.compiled:
            layer.compiled[kernels] = _COMPILERS[type(layer)](self._context, layer)
        if out is None:
            out = np.empty((len(x), len(layer.step)), layer.precision)
        self.run_layer(layer.compiled[kernels], x, out)
        return out

    def run_layer(self, compiled: _cpu.Layer, x: Array, out: Array) -> None:
        """Write a compiled layer's codes for x to `out`, or raise NotFiniteError."""
        if not compiled.encode(self._context, x, out):
            raise NotFiniteError

    def round_columns(self, x: Array, terms: Array, out: Array) -> None:
        if not _cpu.round_columns(self._context, x, terms, out):
            raise NotFiniteError

    def bin_rows(self, x: Array, thresholds: Array, bins: Array) -> None:
        """Write how many of its input's thresholds lie below each value, as (inputs, rows)."""
        _cpu.bin_rows(self._context, x, thresholds, bins)

    def grow_trees(
        self, boosters: _cpu.Boosters, growth: tuple[float, ...], *arrays: Array
    ) -> None:
        """Add some trees to each of the boosters: see csrc/trees/booster.h."""
        boosters.grow(self._context, growth, *arrays)

    def explain_forest(self, *arrays: Array) -> None:
        """Add up what each input's splits do to the scores: see csrc/trees/forest.h."""
        _cpu.explain_forest(self._context, *arrays)

    def explain_series(
        self, series: Array, is_step: Array, groups: tuple[Array, Array, Array], amounts: Array
    ) -> Array:
        """Return each value's part of the filters' amounts, as (rows, channels, time, outputs).

        `groups` are the filters, layouts and mixes, and `amounts` are (rows, groups, filters,
        outputs). See csrc/features/series_parts.h.
        """

        def flat(array: Array, dtype: type) -> Array:
            return np.ascontiguousarray(array, dtype).reshape(len(array), -1)

        filters, layouts, mixes = groups
        n_rows, n_channels, length = series.shape
        parts = np.zeros((n_rows, n_channels, amounts.shape[-1], length), np.float32)
        _cpu.explain_series(
            self._context,
            flat(series, np.float32),
            flat(is_step, np.float32),
            flat(filters, np.float32),
            flat(layouts, np.int32),
            flat(mixes, np.float32),
            flat(amounts, np.float64),
            parts.reshape(n_rows, -1),
        )
        return parts.swapaxes(2, 3).astype(np.float64, order="C")

    def descend(self, *job: Any) -> None:
        """Run one pass of dual coordinate descent: see csrc/solve/coordinates.h."""
        _cpu.descend(self._context, *job)

    def encode_shifted(self, layer: ImageLayer, padded: Array, shifts: Shifts, out: Array) -> bool:
        """Write the codes of each view of each padded image. Return whether all were finite.

        Each view gets one row of `out`.
        """
        key = _cpu.active_kernels(), shifts
        if key not in layer.compiled:
            layer.compiled[key] = _compile_image(self._context, layer, shifts)
        return layer.compiled[key].encode(self._context, padded, out)

    def sqrt_pool(self, maps: Array, geometry: Geometry, out: Array) -> None:
        _cpu.sqrt_pool(self._context, maps, geometry, out)

    def triangle(self, size: int, *, rough: bool = False) -> Triangle:
        values = _aligned_zeros(Triangle.elements(size, BLOCK), "float32" if rough else "float64")
        self.map_memory(values[None])
        return Triangle(values, size, BLOCK)

    def add_sums(
        self, codes: Array, side: Array, weight: float, gram: Triangle, cross: Array
    ) -> None:
        _cpu.add_gram(self._context, codes, side, weight, gram, cross)

    def add_product(self, codes: Array, factors: Array, total: Array) -> None:
        _cpu.add_product(self._context, codes, np.ascontiguousarray(factors), total)

    def empty_codes(self, rows: int, cols: int, precision: str, *, mapped: bool = True) -> Array:
        if rows == 1:
            return np.zeros((1, cols), precision)
        # Rows that lie a multiple of 512 bytes apart compete for a few sets of the caches.
        is_conflicting = cols % 512 == 0 and precision == "int8"
        stride = cols + _CACHE_LINE if is_conflicting else cols
        codes = _aligned_zeros(rows * stride, precision).reshape(rows, stride)[:, :cols]
        if mapped:
            self.map_memory(codes)
        return codes

    def map_memory(self, fresh: Array) -> float:
        if fresh.nbytes < _MIN_HUGE_PAGE_BYTES:
            return 0.0
        start = time.perf_counter()
        _cpu.touch(self._context, fresh.view(np.uint8))
        return time.perf_counter() - start

    def sweep(
        self,
        codes: Array,
        factors: Array,
        offsets: Array | None,
        weights: Array | None,
        weighted: Array | None = None,
    ) -> Array:
        if codes.dtype != np.int8:
            return super().sweep(codes, factors, offsets, weights, weighted)
        total = np.zeros((factors.shape[1], codes.shape[1] + 2))
        no_rows = np.empty((0, factors.shape[1]))
        _cpu.sweep(
            self._context,
            codes,
            np.ascontiguousarray(factors),
            no_rows if offsets is None else offsets,
            _contiguous_weights(weights),
            no_rows if weighted is None else weighted,
            total,
        )
        return total.T

    def moments(self, codes: Array, weights: Array | None) -> Array:
        total = np.zeros((2, codes.shape[1]))
        if codes.dtype == np.int8:
            _cpu.add_moments(self._context, codes, _contiguous_weights(weights), total)
            return total
        step = max(len(codes), 1) if codes.dtype == np.float64 else _WIDENED_ROWS
        for start in range(0, len(codes), step):
            run = slice(start, start + step)
            wide = codes[run].astype(np.float64, copy=False)
            weighted = wide if weights is None else wide * weights[run, None]
            total[0] += np.einsum("ij->j", weighted)
            total[1] += np.einsum("ij,ij->j", weighted, wide)
        return total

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
        _cpu.assemble(self._context, gram, scale, u, v, ridge, matrix)
        return matrix

    def factorise(self, matrix: Triangle) -> bool:
        return _cpu.factorise(self._context, matrix)

    def substitute(self, factor: Triangle, b: Array, *, transposed: bool = False) -> Array:
        solution = np.empty(b.shape)
        # NumPy would transpose a large b at a cache miss for each value.
        step = _TRANSPOSED_COLUMNS if b.flags.f_contiguous else max(b.shape[1], 1)
        for start in range(0, b.shape[1], step):
            solution[:, start : start + step] = b[:, start : start + step]
        _cpu.substitute(self._context, factor, solution, transposed)
        return solution

    def update_qr(self, r: Array, rows: Array) -> Array:
        r = np.asfortranarray(r)
        _cpu.update_qr(self._context, r, np.asfortranarray(rows))
        return r


def _aligned_zeros(count: int, dtype: str) -> Array:
    """Return a vector of zeros. A large one starts on a cache line."""
    n_bytes = count * np.dtype(dtype).itemsize
    if n_bytes < _MIN_ALIGNED_BYTES:
        return np.zeros(count, dtype)
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + n_bytes].view(dtype)


def _contiguous_weights(weights: Array | None) -> Array | None:
    """Return the weights as a contiguous float64 vector, or None if there are none."""
    return None if weights is None else np.ascontiguousarray(weights, np.float64)


def _compile_dense(context: _cpu.Context, layer: DenseLayer) -> _cpu.Layer:
    """Return the C++ form of a dense layer, with its weights packed for the active kernels."""
    return _cpu.dense_layer(
        context,
        np.dtype(layer.precision).itemsize,
        layer.weights,
        layer.centre,
        1 / layer.scale,
        layer.bias,
        layer.offset,
        1 / layer.step,
        KERNEL_ACTIVATIONS.index(layer.activation),
        layer.input_digits,
        layer.weight_levels,
        layer.normalises,
        layer.groups,
    )


def _compile_image(
    context: _cpu.Context, layer: ImageLayer, shifts: Shifts = _UNSHIFTED
) -> _cpu.Layer:
    """Return the C++ form of an image layer, which encodes each of the views in `shifts`."""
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
        layer.weight_levels,
        *shifts,
    )


_COMPILERS: dict[type[Layer], Callable[[_cpu.Context, Any], _cpu.Layer]] = {
    DenseLayer: _compile_dense,
    ImageLayer: _compile_image,
}
