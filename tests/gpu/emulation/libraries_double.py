"""The cuBLAS and cuSOLVER calls that fastelm makes, with CuPy's signatures: column-major, on raw
pointers, and checking the libraries' documented requirements and every buffer's bounds."""

import ctypes
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .cupy_double import live_arrays

N, T = LEFT, RIGHT = LOWER, UPPER = 0, 1
most_indexed = 2**31 - 1
CUDA_TYPES = {0: np.float32, 1: np.float64, 3: np.int8, 10: np.int32}
# By compute type: the operands' and the result's cudaDataType.
GEMM_TYPES = {72: (3, 10), 68: (0, 0), 70: (1, 1)}


def at(pointer, dtype, count):
    return np.frombuffer(
        (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(pointer), dtype
    )


def on_device(pointer, end):
    whole = (each for each in list(live_arrays.values()) if each.flags.c_contiguous)
    return any(each.data.ptr <= pointer and end <= each.data.ptr + each.nbytes for each in whole)


def scalar(pointer, dtype):
    assert not on_device(pointer, pointer + 1), "CuPy's handle takes scalars from the host"
    return at(pointer, dtype, 1)[0]


def matrix(pointer, dtype, rows, cols, stride):
    assert 0 < rows <= stride < 2**31
    assert 0 < cols < 2**31
    count, size = stride * (cols - 1) + rows, np.dtype(dtype).itemsize
    assert on_device(pointer, pointer + count * size), "outside every array on the device"
    return np.lib.stride_tricks.as_strided(
        at(pointer, dtype, count), (rows, cols), (size, stride * size)
    )


def operand(pointer, dtype, operation, rows, cols, stride):
    if operation == N:
        return matrix(pointer, dtype, rows, cols, stride)
    return matrix(pointer, dtype, cols, rows, stride).T


def gemm_ex(
    handle,
    op_a,
    op_b,
    m,
    n,
    k,
    alpha,
    a,
    a_type,
    lda,
    b,
    b_type,
    ldb,
    beta,
    c,
    c_type,
    ldc,
    compute,
    algo,
):
    assert (handle, algo) == ("cublas", -1)
    assert (a_type, c_type) == (b_type, c_type) == GEMM_TYPES[compute]
    given, summed = CUDA_TYPES[a_type], CUDA_TYPES[c_type]
    if given is np.int8:
        assert (op_a, op_b) == (T, N)
        assert not any(each % 4 for each in (m, k, lda, ldb, ldc))
        assert not any(each % 16 for each in (a, b, c))
    assert (scalar(alpha, summed), scalar(beta, summed)) == (1, 0)
    real = np.float32 if given is np.float32 else np.float64
    left, right = operand(a, given, op_a, m, k, lda), operand(b, given, op_b, k, n, ldb)
    with np.errstate(all="ignore"):
        product = left.astype(real) @ right.astype(real)
    assert given is not np.int8 or np.abs(product).max() < 2**31
    matrix(c, summed, m, n, ldc)[...] = product


def syrk(dtype, handle, fill, operation, n, k, alpha, a, lda, beta, c, ldc):
    assert handle == "cublas"
    lines, total = operand(a, dtype, operation, n, k, lda), matrix(c, dtype, n, n, ldc)
    new = scalar(alpha, dtype) * (lines @ lines.T) + scalar(beta, dtype) * total
    np.copyto(total, new, where=np.tri(n, dtype=bool).T if fill == UPPER else np.tri(n, dtype=bool))


def dtrsm(handle, side, fill, operation, unit, m, n, alpha, a, lda, b, ldb):
    assert (handle, side, unit) == ("cublas", RIGHT, 0)
    factor, right = matrix(a, float, n, n, lda), matrix(b, float, m, n, ldb)
    # X op(A) = B is op(A)ᵀ Xᵀ = Bᵀ.
    solved = solve_triangular(
        factor, right.T, trans=int(operation == N), lower=fill == LOWER, check_finite=False
    )
    right[...] = scalar(alpha, float) * solved.T


def dpotrf_buffer_size(handle, fill, n, a, lda):
    return 3 * n


def dpotrf(handle, fill, n, a, lda, work, work_size, status):
    assert (handle, work_size) == ("cusolver", 3 * n)
    assert n * lda <= most_indexed
    matrix(work, float, work_size, 1, work_size).fill(np.nan)
    square = matrix(a, float, n, n, lda)
    square[...], matrix(status, np.int32, 1, 1, 1)[0] = lapack.dpotrf(
        square, lower=fill == LOWER, clean=False
    )
    if np.isnan(square.diagonal()).any():  # which cuSOLVER may not report
        matrix(status, np.int32, 1, 1, 1)[0] = 0


cublas = SimpleNamespace(
    CUBLAS_OP_N=N,
    CUBLAS_OP_T=T,
    CUBLAS_SIDE_RIGHT=RIGHT,
    CUBLAS_FILL_MODE_UPPER=UPPER,
    CUBLAS_FILL_MODE_LOWER=LOWER,
    CUBLAS_DIAG_NON_UNIT=0,
    CUBLAS_GEMM_DEFAULT=-1,
    gemmEx=gemm_ex,
    ssyrk=partial(syrk, np.float32),
    dsyrk=partial(syrk, np.float64),
    dtrsm=dtrsm,
)
cusolver = SimpleNamespace(dpotrf=dpotrf, dpotrf_bufferSize=dpotrf_buffer_size)
nvrtc = SimpleNamespace(getVersion=lambda: (13, 0))
