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
    """Return the CuPy module, or raise an ImportError that says how to install it."""
    try:
        import cupy
    except ImportError as error:
        raise ImportError(NO_CUPY) from error
    return cupy


def is_on_gpu(array: Any) -> bool:
    """Return whether this is any library's array in CUDA memory."""
    if type(array) is np.ndarray or not hasattr(type(array), "__dlpack_device__"):
        return False
    return array.__dlpack_device__()[0] in _DLPACK_CUDA


def as_cupy(array: Any) -> DeviceArray:
    """Return a CuPy view of any library's GPU array."""
    cupy = import_cupy()
    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(detached(array))


def detached(array: Any) -> Any:
    """Return a PyTorch tensor without its gradient, in a type that NumPy has.

    Anything else is returned as it is.
    """
    if not hasattr(type(array), "detach"):
        return array
    return array.detach().float() if "bfloat" in str(array.dtype) else array.detach()


def aligned(value: Any) -> Any:
    """Return a copy of an unaligned NumPy array, and any other value as it is.

    Arrays that came over a network are views of a message, at any offset.
    """
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def on_host(array: Any) -> Array:
    """Return any library's array as a NumPy array, copying it from the GPU if need be."""
    if type(array) is np.ndarray:
        return array
    return as_cupy(array).get() if is_on_gpu(array) else np.asarray(detached(array))


def moved_to(xp: Any, array: DeviceArray) -> DeviceArray:
    """Return the array as one of the module `xp`, which is NumPy or CuPy."""
    return on_host(array) if xp is np else xp.asarray(array)


def like(source: Any, result: DeviceArray) -> Any:
    """Return `result` as the kind of GPU array that `source` is.

    If `source` is on the host, or `result` is not numeric, return `result` as it is.
    """
    if not is_on_gpu(source) or result.dtype.kind not in "fiub":
        return result
    cupy = import_cupy()
    result = cupy.asarray(result, order="C")
    if isinstance(source, cupy.ndarray):
        return result
    if hasattr(source, "__array_namespace__"):
        return source.__array_namespace__().from_dlpack(result)
    # PyTorch has no array namespace, and its users subclass its tensors.
    base_class = type(source).__mro__[-2]  # the last is `object`
    library = sys.modules[base_class.__module__.partition(".")[0]]
    return library.from_dlpack(result)
