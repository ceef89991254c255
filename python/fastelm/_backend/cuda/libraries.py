"""Every low-level call to cuBLAS and cuSOLVER. CuPy points its handles at the current stream, and
raises if a call returns an error.

The libraries are column-major, so they see each row-major matrix here transposed, and its lower
triangle as an upper one.
"""

import cupy
import numpy as np
from cupy_backends.cuda.libs import cublas, cusolver

from ..._types import DeviceArray

# The int8 GEMM needs strides that are multiples of 4, and tensor cores want multiples of 16.
ALIGNMENT = 16

# By the operands' type: their cudaDataType, the sums' type and cudaDataType, cublasComputeType_t.
_GEMM_TYPES = {
    "int8": (3, "int32", 10, 72),
    "float32": (0, "float32", 0, 68),
    "float64": (1, "float64", 1, 70),
}
_UPPER, _PLAIN, _TRANSPOSED = cublas.CUBLAS_FILL_MODE_UPPER, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_T


def padded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def gemm(left: DeviceArray, right: DeviceArray) -> DeviceArray:
    """``left @ right.T``, in int32 for int8; CuPy's own matmul would wrap it to int8.

    Both are C-ordered, with padded sizes. That is the "TN" layout that int8 tensor cores take.
    """
    operand_type, sum_dtype, sum_type, compute_type = _GEMM_TYPES[left.dtype.name]
    (m, k), n = left.shape, len(right)
    sums = cupy.empty((m, n), sum_dtype)
    one, zero = np.array(1, sum_dtype), np.array(0, sum_dtype)
    cublas.gemmEx(
        *(cupy.cuda.device.get_cublas_handle(), _TRANSPOSED, _PLAIN, n, m, k, one.ctypes.data),
        *(right.data.ptr, operand_type, k, left.data.ptr, operand_type, k, zero.ctypes.data),
        *(sums.data.ptr, sum_type, n, compute_type, cublas.CUBLAS_GEMM_DEFAULT),
    )
    return sums


def syrk(lines: DeviceArray, weight: float, total: DeviceArray) -> None:
    """Add ``weight * lines @ lines.T`` to the top left of the lower triangle of `total`."""
    routine = cublas.ssyrk if lines.dtype == np.float32 else cublas.dsyrk
    (n, k), alpha, one = lines.shape, np.array(weight, lines.dtype), np.array(1, lines.dtype)
    routine(
        *(cupy.cuda.device.get_cublas_handle(), _UPPER, _TRANSPOSED, n, k, alpha.ctypes.data),
        *(lines.data.ptr, k, one.ctypes.data, total.data.ptr, total.shape[1]),
    )


def potrf(square: DeviceArray) -> bool:
    """Cholesky in place. cupy.linalg.cholesky would copy, and by default ignores failure."""
    matrix = (
        cupy.cuda.device.get_cusolver_handle(),
        _UPPER,
        len(square),
        square.data.ptr,
        len(square),
    )
    size = cusolver.dpotrf_bufferSize(*matrix)
    work, status = cupy.empty(max(size, 1)), cupy.empty(1, np.int32)
    cusolver.dpotrf(*matrix, work.data.ptr, size, status.data.ptr)
    return bool(status.get()[0] == 0)


def trsm(factor: DeviceArray, b: DeviceArray, transposed: bool) -> None:
    """Replace b with ``inv(factor) @ b``, or with ``inv(factor.T) @ b``."""
    (n, count), one = b.shape, np.array(1.0)
    cublas.dtrsm(
        *(cupy.cuda.device.get_cublas_handle(), cublas.CUBLAS_SIDE_RIGHT, _UPPER),
        *(_TRANSPOSED if transposed else _PLAIN, cublas.CUBLAS_DIAG_NON_UNIT, count, n),
        *(one.ctypes.data, factor.data.ptr, n, b.data.ptr, count),
    )
