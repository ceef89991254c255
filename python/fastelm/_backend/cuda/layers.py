"""Layers with their weights on the GPU. Each writes the codes of x, or sets `refused`."""

import cupy
import numpy as np

from ... import _cuda
from ..._types import Array, DeviceArray
from ..layers import (
    BYTE_LEVELS,
    KERNEL_ACTIVATIONS,
    MAX_ROUNDED_INPUTS,
    DenseLayer,
    ImageLayer,
    Layer,
)
from .libraries import gemm, padded

_MAX_SCRATCH_VALUES = 128 << 20  # sums held at once, before they become codes


def stream() -> int:
    """Return the address of CuPy's current stream, which the kernels take."""
    return cupy.cuda.get_current_stream().ptr


def _real(precision: str) -> str:
    """Return the float type that a layer of this precision computes in."""
    return "float64" if precision == "float64" else "float32"


def _read_rows(
    x: DeviceArray,
    scaling: DeviceArray,
    precision: str,
    digits: int,
    refused: DeviceArray,
    levels: int = BYTE_LEVELS,
    *,
    normalises: bool = False,
) -> tuple[DeviceArray, DeviceArray]:
    """Scale and convert the rows of x. Return a padded operand for `gemm`, and each row's unit.

    `scaling` holds the centres, then the gains. Each row becomes `digits` rows of the operand.
    `refused` is set if a value is not finite.
    """
    rows, cols = x.shape
    lines = cupy.zeros((padded(rows * digits), padded(cols)), precision)
    units = cupy.empty(rows, _real(precision))
    filled = lines[: rows * digits, :cols]
    _cuda.read_rows(
        stream(), x, scaling[0], scaling[1], digits, levels, normalises, filled, units, refused
    )
    return lines, units


def _read_weights(weights: Array, layer: Layer) -> tuple[DeviceArray, DeviceArray]:
    """Return the weights on the GPU as a padded operand for `gemm`, and each row's unit."""
    if layer.precision == "int8" and weights.shape[1] > MAX_ROUNDED_INPUTS:
        raise ValueError(
            f"precision='int8' takes at most {MAX_ROUNDED_INPUTS:,} inputs to a neuron"
        )
    identity_scaling = cupy.asarray(np.repeat([[0.0], [1.0]], weights.shape[1], axis=1))
    return _read_rows(
        cupy.asarray(weights),
        identity_scaling,
        layer.precision,
        1,
        cupy.zeros(1, np.int32),
        layer.weight_levels,
    )


class Dense:
    """A `DenseLayer` with its weights on the GPU."""

    def __init__(self, layer: DenseLayer) -> None:
        self._weights, units = _read_weights(layer.neuron_weights(), layer)
        self._scaling = cupy.asarray(np.stack([layer.centre, 1 / layer.scale]))
        neurons = np.stack([units.get(), layer.bias, layer.offset, 1 / layer.step])
        self._neurons = cupy.asarray(neurons.astype(_real(layer.precision)))
        self._digits = layer.input_digits if layer.precision == "int8" else 1
        self._activation = KERNEL_ACTIVATIONS.index(layer.activation)
        self._normalises = layer.normalises

    def __call__(self, x: DeviceArray, out: DeviceArray, refused: DeviceArray) -> None:
        """Write the codes of x to `out`, and set `refused` if a value is not finite."""
        digits = self._digits
        width = out.shape[1]
        step = max(_MAX_SCRATCH_VALUES // (digits * width), 1)
        for start in range(0, len(x), step):
            codes = out[start : start + step]
            lines, units = _read_rows(
                x[start : start + step],
                self._scaling,
                out.dtype.name,
                digits,
                refused,
                normalises=self._normalises,
            )
            sums = gemm(lines, self._weights)[: len(codes) * digits, :width]
            _cuda.activate(stream(), sums, digits, units, self._neurons, self._activation, codes)


class Image:
    """An `ImageLayer` with its filters on the GPU."""

    def __init__(self, layer: ImageLayer) -> None:
        flat = layer.filters.reshape(len(layer.filters), -1)
        filters, self._units = _read_weights(flat, layer)
        # Neighbouring threads take neighbouring filters, so those lie side by side.
        self._filters = cupy.ascontiguousarray(filters[: len(flat), : flat.shape[1]].T).T
        self._real = _real(layer.precision)
        self._coding = cupy.asarray(np.stack([layer.offset, 1 / layer.step]).astype(self._real))
        self._scaling = layer.centre, 1 / layer.scale
        self._geometry = layer.geometry
        self._receptor = layer.receptor

    def __call__(self, x: DeviceArray, out: DeviceArray, refused: DeviceArray) -> None:
        """Write the codes of the images x to `out`, and set `refused` if a value is not finite."""
        geometry = self._geometry
        map_rows = geometry.height - geometry.filter_size + 1
        map_cols = geometry.width - geometry.filter_size + 1
        positions = map_rows * map_cols
        step = max(_MAX_SCRATCH_VALUES // max(out.shape[1], x.shape[1], 2 * positions), 1)
        for start in range(0, len(x), step):
            images, codes = x[start : start + step], out[start : start + step]
            pixels = cupy.empty(images.shape, out.dtype)
            scales = cupy.empty((len(codes), 2), self._real)
            _cuda.read_images(stream(), images, *self._scaling, pixels, scales, refused)
            patches = cupy.empty((len(codes), 2 * positions), self._real)
            _cuda.scale_patches(
                stream(), geometry, self._receptor.contrast_floor, pixels, scales, patches
            )
            bank = self._filters, self._units, self._coding
            pooled = cupy.empty(codes.shape, self._real)
            _cuda.convolve_and_pool(
                stream(), geometry, self._receptor, pixels, patches, *bank, pooled, codes
            )
