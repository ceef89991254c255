"""Running a kernel on pieces of the rows, into a new array or one that the caller gave."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend import Backend, NotFiniteError
from .._backend.arrays import as_cupy, is_on_gpu, like, moved_to
from .._input.rows import Rows
from .._input.sampling import runs
from .._types import DeviceArray


def fill(
    out: Any,
    shape: tuple[int, ...],
    dtype: str,
    source: Any,
    rows: Rows,
    backend: Backend,
    kernel: Callable[[DeviceArray, DeviceArray], object],
) -> Any:
    """Run ``kernel(x, result)`` on each piece of the rows, and return the whole result.

    That is `out` if given, and otherwise a new array of the same kind as `source`.
    """
    xp = rows.xp
    result = xp.empty(shape, dtype) if out is None else _checked_out(out, shape, dtype, source, xp)
    flat = result.reshape(rows.count, -1)
    for index in runs(rows.count, backend.piece_bytes // rows.row_bytes):
        piece = flat[index] if backend.xp is xp else backend.xp.empty(flat[index].shape, dtype)
        try:
            kernel(backend.to_device(rows.take(index)), piece)
        except NotFiniteError:
            raise rows.non_finite_error(index) from None
        if backend.xp is not xp:
            flat[index] = moved_to(xp, piece)
    return like(source, result) if out is None else out


def _checked_out(out: Any, shape: tuple[int, ...], dtype: str, source: Any, xp: Any) -> DeviceArray:
    """Return `out` as an array of `xp`. Raise a ValueError if the result cannot be written to
    it."""
    out = as_cupy(out) if is_on_gpu(out) else out
    source = as_cupy(source) if is_on_gpu(source) else source
    is_usable = False
    if isinstance(out, xp.ndarray):
        is_usable = out.flags.carray if xp is np else out.flags.c_contiguous
    if not is_usable or out.shape != shape or out.dtype != dtype:
        raise ValueError(
            f"out must be a writable, C-ordered {dtype} array of shape {shape}, "
            "on the input's device"
        )
    if isinstance(source, xp.ndarray) and xp.may_share_memory(out, source):
        raise ValueError("out must not overlap the input")
    return out
