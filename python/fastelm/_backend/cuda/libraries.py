"""Every low-level call to cuBLAS and cuSOLVER. CuPy points its handles at the current stream, and
raises if a call returns an error.

The libraries are column-major, so they see each row-major matrix here transposed, and its lower
triangle as an upper one.
"""

from functools import cache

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
_UPPER = cublas.CUBLAS_FILL_MODE_UPPER
_LOWER = cublas.CUBLAS_FILL_MODE_LOWER
_PLAIN = cublas.CUBLAS_OP_N
_TRANSPOSED = cublas.CUBLAS_OP_T
_RIGHT = cublas.CUBLAS_SIDE_RIGHT
_NON_UNIT = cublas.CUBLAS_DIAG_NON_UNIT
_MAX_GEMM_ROWS = 65_536  # cuBLAS's N: release 13.0 may refuse int8 products with more
MAX_INDEXED = 2**31 - 1  # elements: CuPy binds only cuSOLVER's 32-bit interface


def padded(size: int) -> int:
    """Return `size` rounded up to a multiple of ALIGNMENT."""
    return -(-size // ALIGNMENT) * ALIGNMENT


def gemm(left: DeviceArray, right: DeviceArray) -> DeviceArray:
    """Return ``left @ right.T``, in int32 for int8, which CuPy's own matmul would wrap to int8.

    Both are C-ordered, with padded sizes. That is the "TN" layout that int8 tensor cores take.
    """
    operand_type, sum_dtype, sum_type, compute_type = _GEMM_TYPES[left.dtype.name]
    m, k = left.shape
    n = len(right)
    sums = cupy.empty((m, n), sum_dtype)
    one, zero = np.array(1, sum_dtype), np.array(0, sum_dtype)
    for top in range(0, m, _MAX_GEMM_ROWS):
        rows = min(m - top, _MAX_GEMM_ROWS)
        cublas.gemmEx(
            *(cupy.cuda.device.get_cublas_handle(), _TRANSPOSED, _PLAIN, n, rows, k),
            *(one.ctypes.data, right.data.ptr, operand_type, k, left[top:].data.ptr, operand_type),
            *(k, zero.ctypes.data, sums[top:].data.ptr, sum_type, n),
            *(compute_type, cublas.CUBLAS_GEMM_DEFAULT),
        )
    return sums


@cache
def check_int8_products(gpu: int) -> None:
    """Raise RuntimeError if a small int8 product on the current GPU differs from the CPU's.

    Some releases of cuBLAS have given wrong int8 sums. `gpu` is the current GPU's number, so that
    each is checked once.
    """
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-128, 128, (rows, 272), np.int8) for rows in (80, 48))
    gpu_product = gemm(cupy.asarray(left), cupy.asarray(right)).get()
    if not np.array_equal(gpu_product, left.astype(np.int32) @ right.T.astype(np.int32)):
        raise RuntimeError(
            f"cuBLAS gives wrong 8-bit products on GPU {gpu}. Upgrade it, or pass device='cpu'."
        )


def syrk(lines: DeviceArray, weight: float, total: DeviceArray) -> None:
    """Add ``weight * lines @ lines.T`` to the top left of the lower triangle of `total`."""
    routine = cublas.ssyrk if lines.dtype == np.float32 else cublas.dsyrk
    n, k = lines.shape
    alpha = np.array(weight, lines.dtype)
    one = np.array(1, lines.dtype)
    routine(
        *(cupy.cuda.device.get_cublas_handle(), _UPPER, _TRANSPOSED, n, k, alpha.ctypes.data),
        *(lines.data.ptr, k, one.ctypes.data, total.data.ptr, total.shape[1]),
    )


def potrf(square: DeviceArray) -> bool:
    """Replace the upper triangle with its Cholesky factor. Return False if it has none.

    That is the upper triangle as Python sees it. Above 46,340 rows the work goes by blocks.
    cupy.linalg.cholesky would copy, and by default ignores failure.
    """
    n = len(square)
    blas = cupy.cuda.device.get_cublas_handle()
    step = min(MAX_INDEXED // n, n)
    one, minus_one = np.array(1.0), np.array(-1.0)
    statuses = cupy.zeros(-(-n // step), np.int32)
    for first in range(0, n, step):
        last = min(first + step, n)
        corner = square[first:, first:].data.ptr
        block = cupy.cuda.device.get_cusolver_handle(), _LOWER, last - first, corner, n
        size = cusolver.dpotrf_bufferSize(*block)
        work = cupy.empty(max(size, 1))
        cusolver.dpotrf(*block, work.data.ptr, size, statuses[first // step :].data.ptr)
        if last < n:
            panel, rest = square[first:, last:].data.ptr, square[last:, last:].data.ptr
            cublas.dtrsm(
                *(blas, _RIGHT, _LOWER, _TRANSPOSED, _NON_UNIT, n - last, step),
                *(one.ctypes.data, corner, n, panel, n),
            )
            cublas.dsyrk(
                *(blas, _LOWER, _PLAIN, n - last, step, minus_one.ctypes.data),
                *(panel, n, one.ctypes.data, rest, n),
            )
    # A NaN can come back with a status of 0. It spreads to the diagonal.
    return bool((statuses == 0).all() & cupy.isfinite(square.diagonal()).all())


def trsm(factor: DeviceArray, b: DeviceArray, transposed: bool) -> None:
    """Replace b with ``inv(factor) @ b``, or with ``inv(factor.T) @ b``."""
    n, count = b.shape
    one = np.array(1.0)
    cublas.dtrsm(
        *(cupy.cuda.device.get_cublas_handle(), _RIGHT, _UPPER),
        *(_TRANSPOSED if transposed else _PLAIN, _NON_UNIT, count, n),
        *(one.ctypes.data, factor.data.ptr, n, b.data.ptr, count),
    )
