"""Filling a kernel's result."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._backend import CpuBackend, NotFiniteError
from .._backend.layers import Layer
from .._input.rows import Rows
from .._types import Array

_INPUT_BYTES = 64 << 20  # converted at once, when the input cannot be read in place


def result(out: Array | None, shape: tuple[int, ...], dtype: str, source: Any) -> Array:
    if out is None:
        return np.empty(shape, dtype)
    if not (
        isinstance(out, np.ndarray)
        and out.flags.carray
        and (out.shape, str(out.dtype)) == (shape, dtype)
    ):
        raise ValueError(f"out must be a writable, C-ordered {dtype} array of shape {shape}")
    if isinstance(source, np.ndarray) and np.may_share_memory(out, source):
        raise ValueError("out must not overlap the input")
    return out


def pieces(rows: Rows) -> Iterator[slice]:
    return rows.slices(max(_INPUT_BYTES // rows.row_bytes, 1))


def run_layer(backend: CpuBackend, layer: Layer, rows: Rows, out: Array) -> Array:
    for index in pieces(rows):
        try:
            backend.encode(layer, rows.take(index), out.reshape(rows.count, -1)[index])
        except NotFiniteError:
            raise rows.not_finite(index) from None
    return out
