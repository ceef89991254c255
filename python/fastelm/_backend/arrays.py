"""Telling GPU arrays from others, and moving between the two."""

import sys
from typing import Any

import numpy as np

from .._types import Array, DeviceArray

NO_CUPY = (
    "CuPy is not installed. Install fastelm with the extra for your driver's CUDA version: "
    "pip install '.[cuda13]' or '.[cuda12]'."
)
_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ImportError(NO_CUPY) from error
    return cupy


def is_on_gpu(array: Any) -> bool:
    if type(array) is np.ndarray or not hasattr(type(array), "__dlpack_device__"):
        return False
    return array.__dlpack_device__()[0] in _DLPACK_CUDA


def as_cupy(array: Any) -> DeviceArray:
    """A view of any library's GPU array."""
    cupy = import_cupy()
    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(detached(array))


def detached(array: Any) -> Any:
    """A PyTorch tensor without its gradient, and in a type that NumPy has."""
    if not hasattr(type(array), "detach"):
        return array
    return array.detach().float() if "bfloat" in str(array.dtype) else array.detach()


def aligned(value: Any) -> Any:
    """Arrays that came over a network are views of a message, at any offset."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def on_host(array: Any) -> Array:
    if type(array) is np.ndarray:
        return array
    return as_cupy(array).get() if is_on_gpu(array) else np.asarray(detached(array))


def moved_to(xp: Any, array: DeviceArray) -> DeviceArray:
    return on_host(array) if xp is np else xp.asarray(array)


def like(source: Any, result: DeviceArray) -> Any:
    """`result` as the kind of GPU array that `source` is, if it is one. Text stays on the host."""
    if not is_on_gpu(source) or result.dtype.kind not in "fiub":
        return result
    cupy = import_cupy()
    result = cupy.asarray(result, order="C")
    if isinstance(source, cupy.ndarray):
        return result
    if hasattr(source, "__array_namespace__"):
        return source.__array_namespace__().from_dlpack(result)
    # PyTorch has no array namespace, and its users subclass its tensors.
    return sys.modules[type(source).__mro__[-2].__module__.partition(".")[0]].from_dlpack(result)
